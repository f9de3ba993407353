//go:build parity

package parity

var ctlDifferences = []accepted{
	{"There is no Erlang, and no file of plugins", []string{
		"status (JSON): $.{crypto_lib_version,enabled_plugin_file,erlang_version,net_ticktime,processes,run_queue} is missing",
		"cluster_status (JSON): $.versions.NODE.erlang_version is missing",
		"cluster_status (JSON): $.feature_flags[].callbacks is empty",
	}},
	{"command_line_arguments shows the configuration files", []string{"status (JSON): $.config_files is missing"}},
	{"Nothing is deprecated", []string{"list_deprecated_features: output is empty, not text", "list_deprecated_features (JSON): $ is empty"}},
	{"A lone broker has no Raft log, and a cluster shows each member's lag instead of these positions", []string{
		"{metadata_store_status,quorum_status *} (JSON): $[].{Commit Index,Term} is string, not number",
		"{metadata_store_status,quorum_status *} (JSON): $[].{Last Applied,Last Log Index,Last Written,Machine Version,Snapshot Index} is missing",
	}},
	{"A success says so unless --silent is given, and RabbitMQ has nothing to say here", []string{
		"{node_health_check,await_online_quorum_plus_one,reconcile_vhosts,check_for_quorum_queues_without_an_elected_leader *}: output is text, not empty",
	}},
	{"RabbitMQ 4.2 still lists these commands, but they crash", []string{
		"{check_if_cluster_has_classic_queue_mirroring_policy,list_policies_with_classic_queue_mirroring,list_operator_policies_with_classic_queue_mirroring}{, (JSON)}: status is 0, not 69",
	}},
	{"RabbitMQ leaves these columns empty for one type of queue", []string{
		"list_queues * (JSON): $[].{consumer_capacity,consumer_utilisation,messages_persistent,messages_ready_ram,messages_unacknowledged_ram} is number, not number or string",
		"list_queues * (JSON): $[].message_bytes{,_persistent,_ready,_unacknowledged} is number, not number or string",
		"list_queues * (JSON): $[].exclusive is boolean, not boolean or string",
	}},
	{"A queue that is not replicated has no members", []string{"list_queues * (JSON): $[].members is array or string, not array"}},
	{"All queues share one log and packets are not counted, so these columns are empty", []string{
		"list_queues * (JSON): $[].{disk_reads,disk_writes} is string, not number or string",
		"list_connections * (JSON): $[].{recv_cnt,send_cnt,send_pend} is string, not number",
	}},
	{"RabbitMQ prints an Erlang tuple or list of pairs as an array", []string{
		"list_queues * (JSON): $[].effective_policy_definition is object, not array",
		"list_policies_that_match * (JSON): $.policies[].definition is object, not array",
		"list_connections* (JSON): $[].{host,peer_host,protocol} is string, not array",
		"rebalance all (JSON): $ is array, not object",
		"plugins {enable,disable} * (JSON): $ is object, not array",
	}},
	{"A message is shown as it is stored", []string{"peek * (JSON): $.message.header.x-delivery-count is missing"}},
	{"A mistyped name must not pass for a success", []string{
		"{list_queues,list_exchanges,list_bindings,list_consumers,clear_permissions,clear_topic_permissions} -p $ABSENT*: status is 69, not 0",
		"{delete_member *,shrink} absent@localhost: status is 69, not 0",
		"add_vhost $NEW --default-queue-type odd: status is 65, not 0",
	}},
	{"RabbitMQ falls back on 69, and prints an Erlang term", []string{
		"{list_user_permissions,list_user_limits --user} $ABSENT: status is 67, not 69",
		"{set_user_limits,set_vhost_limits} *: status is 64, not 69",
		"close_connection absent reason: status is 65, not 69",
	}},
	{"What was asked for is so", []string{"clear_vhost_limits -p $NEW: status is 0, not 69"}},
	{"Every list has a header, and an empty one draws no box", []string{
		"list_user_topic_permissions $USER: first line is vhost*",
		"list_policies_that_match -p $VHOST idle: output is a blank line, not text",
	}},
}

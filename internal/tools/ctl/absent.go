package ctl

import (
	"slices"
	"strings"
)

// absentCommands are those of RabbitMQ's tools that StowMQ refuses, with why and what to use instead.
var absentCommands = []struct{ names, instead string }{
	{"eval eval_file exec remote_shell", "it runs no Erlang. The HTTP API and the other commands reach all that can be changed"},
	{"erlang_version", "it runs no Erlang. 'stowmq version' prints what it was built with"},
	{"erlang_cookie_hash erlang_cookie_sources", "it has no cookie. Nodes share the file of --cluster-secret-file, and this tool needs only to open ctl.sock"},
	{"observer maybe_stuck runtime_thread_stats", "it has no Erlang processes. /debug/pprof on the HTTP port shows goroutines and profiles"},
	{"resolver_info", "it uses the system's resolver. Try resolve_hostname"},
	{"schema_info", "its definitions are in no tables. export_definitions shows them, and metadata_store_status their copies"},
	{"join_cluster", "a node is let in by the cluster. Run add_node on a member, then start the new node with --peers and an empty data directory"},
	{"reset force_reset", "a node is never wiped while it runs. Shut it down and remove its data directory, and in a cluster run replace_node or forget_cluster_node on a member"},
	{"force_boot force_standalone_khepri_boot", "nodes may start in any order, and serve once a majority runs. If a majority is lost for good, stop this node and run 'stowmq force-alone'"},
	{"change_cluster_node_type", "every node keeps its data on disk"},
	{"rename_cluster_node", "a node keeps its name. Use add_node for the new name and forget_cluster_node for the old"},
	{"update_cluster_nodes", "nodes learn of changes from each other. replace_node gives a node a new address"},
	{"rotate_logs log_tail log_tail_stream", "it logs to standard error, and writes no log file. Use 'journalctl -u stowmq', or the container's logs"},
	{"consume_event_stream", "its events are read with list_events, or from a queue that is bound to amq.rabbitmq.event"},
	{"encode decode encrypt_conf_value decrypt_conf_value list_ciphers list_hashes", "its configuration has no encrypted values. Write $(VARIABLE) there, and keep the secret in the environment"},
	{"enable_auth_attempt_source_tracking disable_auth_attempt_source_tracking", "it counts logins by protocol only. The log names the address of a failed one"},
	{"message_size_stats", "sizes are counted only for Prometheus. See rabbitmq_message_size_bytes in /metrics"},
	{"reset_stats_db", "it has no statistics database, since figures are read when they are asked for"},
	{"force_checkpoint reclaim_quorum_memory", "all queues share one log, which is checkpointed and compacted as it grows. force_gc gives memory back"},
	{"sync_queue cancel_sync_queue", "a new replica catches up by itself. quorum_status shows how far it is"},
	{"remove_classic_queue_mirroring_from_policies", "ha-mode replicates queues here, so this would take their copies away. If that is meant, use set_policy"},
	{"consistent_hash_exchange_ring_state", "its consistent-hash exchange has no ring. list_bindings shows the weights"},
	{
		`coordinator_status restart_stream add_super_stream delete_super_stream reset_offset activate_stream_consumer
		list_stream_connections list_stream_consumers list_stream_publishers list_stream_consumer_groups list_stream_group_consumers list_stream_tracking`,
		"it serves streams over AMQP, and not by the stream protocol. Use stream_status, list_queues and list_consumers",
	},
	{"list_mqtt_connections list_web_mqtt_connections list_stomp_connections", "it speaks only AMQP. Use list_connections"},
	{"add_signing_key add_uaa_key", "its signing keys are those of the provider, or of auth_oauth2.signing_keys in the configuration"},
	{"clear_auth_backend_cache", "a cached login ends by itself, after auth_cache.cache_ttl"},
	{"directories", "it loads no plugins. 'rabbitmq-plugins list' shows those that are built in"},
}

func whyAbsent(name string) (instead string, isKnown bool) {
	for _, absent := range absentCommands {
		if slices.Contains(strings.Fields(absent.names), name) {
			return absent.instead, true
		}
	}
	return "", false
}

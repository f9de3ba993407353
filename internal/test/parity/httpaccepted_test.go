//go:build parity

package parity

// acceptedOverHTTP is what "HTTP API" in docs/compatibility.md says, as the suite sees it.
var acceptedOverHTTP = []accepted{
	{"It describes Erlang, or the internals of RabbitMQ's stores", []string{
		"GET {connections,channels,queues}*.{garbage_collection,reductions,reductions_details} is missing",
		"GET vhosts/$V/{connections,channels}: *.{garbage_collection,reductions,reductions_details} is missing",
		"GET *channels*.{cached_segments,pending_raft_commands} is missing",
		"GET queues*.{open_files,storage_version} is missing",
		"GET queues/quorum/$V/quorum/status: $[].{Last Applied,Last Log Index,Last Written,Machine Version,Snapshot Index} is missing",
		"GET nodes*.{cluster_links,net_ticktime,metrics_gc_queue_length,ra_open_file_metrics,binary} is missing",
		"GET nodes/$NODE/memory/ets{,/relative}: $.ets_tables_memory is string, not object",
		"GET {overview,nodes}*.contexts[].cowboy_opts is missing",
		"GET overview: $.{contexts[].ssl_opts,listeners[].socket_opts} is missing",
		"GET feature-flags: $[].callbacks is empty",
	}},
	{"RabbitMQ 4.2 always reports it as 0", []string{
		"GET nodes*.{io_read_,io_reopen_,io_seek_,io_sync_avg_time,io_write_avg_time,io_write_count,mnesia_,msg_store_,queue_index_}* is missing",
	}},
	{"It is not counted or recorded", []string{
		"GET overview: $.message_stats.disk_reads{,_details} is missing",
		"GET nodes*.config_files is missing",
		"GET *connections*.{recv_cnt,send_cnt,send_pend} is missing",
		"GET *channels*.message_stats.{deliver,deliver_no_ack,get,get_no_ack,get_empty,redeliver,drop_unroutable}{,_details} is missing",
		"GET *.idle_since is missing",
		"GET exchanges*.user_who_performed_action is missing",
		"GET queues*.{publishers,messages_ready_high,messages_ready_normal,messages_ready_returned} is missing",
		"GET vhosts{,/$V}: *.message_stats.{confirm,drop_unroutable,return_unroutable}{,_details} is missing",
		"GET vhosts{,/$V}: *.{recv_oct,send_oct}{,_details} is missing",
	}},
	{"Only the exchange types that are meant for applications are listed", []string{
		"GET {overview,nodes}*.exchange_types[].internal_purpose is missing",
	}},
	{"Rates have no history", []string{
		"GET overview*: $.sample_retention_policies.{basic,detailed,global} is empty",
		"GET queues/$V/idle?lengths_age*: $.messages_details.{avg,avg_rate,samples} is missing",
	}},
	{"No feature is deprecated, and the web UI has no extensions", []string{
		"GET {deprecated-features,extensions}: $ is empty",
	}},
	{"The web UI logs in with each request", []string{
		"POST login: status is 404, not 401",
		"OPTIONS login: status is 404, not 200",
	}},
	{"A list of queues leaves out what a queue lacks, and the tags of consumers", []string{
		"GET queues*: $[].{policy,operator_policy} is string, not null or string",
		"GET queues/detailed: $[].head_message_timestamp is number, not null or number",
		"GET queues*: $[].{exclusive_consumer_tag,single_active_consumer_tag} is missing",
	}},
	{"Policies are not listed as parameters, and say what of them changes nothing", []string{
		"GET parameters/policy/$V: $ is empty",
		"GET parameters/policy/$V as policymaker: naming the suite's objects is false, not true",
		"GET *policies/*.not_in_effect is added",
	}},
	{"A lone broker has no members to change, and no Raft log", []string{
		"GET queues/quorum/$V/quorum/status: $[].{Commit Index,Term} is missing",
		"POST queues/quorum/replicas/on/$NODE/grow *: status is 400, not 204",
		"DELETE queues/quorum/replicas/on/missing/shrink: status is 400, not 404",
	}},
	{"A PUT of a user keeps a password that it leaves out, as in the first release", []string{
		"GET users/$NEW?columns=tags,password_hash: *",
		"PUT users/$NEW {}: status is 204, not 400",
	}},
	{"StowMQ accepts more", []string{
		`PUT users/$NEW {"password":"$PASSWORD"}: status is 204, not 400`,
		"PUT parameters/{unheard-of,policy}/*: status is 201, not 400",
		`PUT policies/$V/new *"unheard-of"*: status is 204, not 400`,
		`PUT queues/$V/other *"node":"missing"*: status is 201, not 400`,
		"GET queues/$V?columns=name&name=ass: the length of $ is 1, not 3",
	}},
	{"Users without the tag monitoring see only what is theirs", []string{
		"GET {consumers/$EMPTY,user-limits/$IDLE,user-limits/$USER} as {management,policymaker}: status is 401, not 200",
		"GET channels/$CHANNEL as {management,policymaker}: status is 404, not 401",
		"GET user-limits as {management,policymaker}: naming the suite's objects is false, not true",
	}},
	{"Whoever may see a queue may list its consumers, as RabbitMQ too shows them with the queue", []string{
		"GET consumers{,/$V} as {management,policymaker}: naming the suite's objects is true, not false",
	}},
	{"A vhost keeps its default queue type until it is given another, and follows the node's if it has none", []string{
		"GET vhosts/$NEW?*: $.default_queue_type is quorum, not classic",
		"GET definitions/$EMPTY: $.metadata.default_queue_type is missing",
	}},
	{"What is missing is always a 404, a bad request a 400, and what is created a 201", []string{
		"GET definitions/missing: status is 404, not 400",
		"GET exchanges/missing/orders/bindings/source: status is 404, not 200",
		"GET queues/quorum/$V/classic/status: status is 400, not 503",
		"PUT {permissions,topic-permissions}/missing/*: status is 404, not 400",
		"PUT topic-permissions/$V/$NEW/amq.topic *: status is 201, not 204",
		"DELETE {user-limits,vhost-limits}/missing/*: $.error is Object Not Found, not not_found",
	}},
	{"The reason of an error is a sentence, not an Erlang term", []string{
		"*: $.reason is string, not array",
	}},
	{"RabbitMQ crashes", []string{
		"GET {connections/missing/channels,vhosts?page=1&columns=name,vhosts/$V/deletion/protection}: status is *, not 500",
		"OPTIONS vhosts/{$NEW,$V}/deletion/protection: GET is not allowed",
		`PUT {vhosts,users}/$NEW *unheard*: status is 400, not 500`,
		`POST exchanges/$V/new/publish *"properties":[]}: status is 200, not 500`,
	}},
	{"A member has one type: RabbitMQ writes an empty object as [] and null as an empty string, on some routes", []string{
		"GET definitions/$EMPTY: $.limits is object, not array",
		"GET connections/$CONNECTION: $.{peer_cert_,ssl_}* is null, not string",
		"GET queues/$V?disable_stats=true: $[].effective_policy_definition is object, not array or object",
		"GET queues/$V?disable_stats=true&enable_queue_totals=true: $[].{exclusive,online} is *, not * or null",
		"GET queues/$V?columns=unheard_of: $[] is object, not array",
		"POST queues/$V/new/get *: $[].properties is object, not array*",
	}},
	{"RabbitMQ reports what does not exist", []string{
		"GET queues/$V/missing/bindings: $ is empty",
		"GET queues/$V/quorum: $.single_active_consumer_tag is null, not string",
		"OPTIONS unheard-of: status is 404, not 200",
	}},
	{"RabbitMQ keeps its cluster's id and tags among the global parameters", []string{
		"GET {definitions,all-configuration,global-parameters}: *[].value is object, not *",
	}},
}

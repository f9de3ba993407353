//go:build parity

package parity

// ctlSteps are run on both brokers, in order. Each line says what is compared, and then gives the command:
//
//	same   the whole text, in any order of lines, and the JSON
//	table  the text's header, and the JSON
//	shape  whether there is any text, and the JSON
//	text   whether there is any text
//	json   the JSON. A command that changes something is run in only one of the two ways
//
// The exit status always is, and only a step of the kind text may fail.
// "plugins" stands for rabbitmq-plugins, and "" for an empty argument.
const ctlSteps = `
shape version
shape server_version
text  autocomplete list_q
shape status
shape cluster_status
text  report
text  environment
text  command_line_arguments
text  os_env
shape memory_breakdown
text  memory_breakdown --unit parsecs
shape listeners
same  alarms
shape certificates
text  cipher_suites
shape tls_versions
shape log_location
text  list_network_interfaces
shape resolve_hostname localhost
shape discover_peers
shape metadata_store_status
shape list_node_auth_attempt_stats
json  reset_node_auth_attempt_metrics
shape list_feature_flags
json  list_feature_flags name state stability provided_by desc doc_url
json  enable_feature_flag all
text  enable_feature_flag maintenance_mode_status
text  enable_feature_flag unheard_of
shape list_deprecated_features
shape check_if_any_deprecated_features_are_used
json  hash_password secret
text  await_startup
text  wait --pid $PID
json  await_online_nodes 1
text  await_online_nodes 2 --timeout 1
text  await_online_nodes none
json  force_gc
text  no_such_command

shape ping
shape is_running
shape is_booting
shape check_running
shape node_health_check
shape check_alarms
shape check_local_alarms
shape check_virtual_hosts
text  check_port_connectivity
shape check_port_listener $PORT
text  check_port_listener 1
shape check_protocol_listener amqp
text  check_protocol_listener stomp
shape check_certificate_expiration
text  check_certificate_expiration --unit parsecs
shape check_if_metadata_store_is_initialized
shape check_if_metadata_store_is_initialized_with_data
shape check_if_node_is_quorum_critical
shape check_if_node_is_mirror_sync_critical
shape check_if_new_quorum_queue_replicas_have_finished_initial_sync
shape check_if_cluster_has_classic_queue_mirroring_policy
shape check_for_quorum_queues_without_an_elected_leader -p $VHOST .*
text  check_for_quorum_queues_without_an_elected_leader --across-all-vhosts .*
shape has_reached_target_cluster_size
shape await_online_quorum_plus_one

same  list_queues -p $VHOST
same  list_queues -p $VHOST --online name durable auto_delete type state consumers messages_ready messages_unacknowledged policy operator_policy
same  list_queues -p $VHOST --local name arguments
same  list_queues -p $VHOST --offline
same  list_queues -p $EMPTY
table list_queues -p $VHOST name exclusive effective_policy_definition pid owner_pid exclusive_consumer_pid exclusive_consumer_tag messages_ready_ram messages_unacknowledged_ram messages_ram messages_persistent message_bytes message_bytes_ready message_bytes_unacknowledged message_bytes_ram message_bytes_persistent head_message_timestamp disk_reads disk_writes consumer_utilisation consumer_capacity memory leader members online
text  list_queues nonsense
text  list_queues -p $ABSENT
same  list_unresponsive_queues -p $VHOST
same  list_exchanges -p $VHOST name type durable auto_delete internal arguments policy
same  list_bindings -p $VHOST
same  list_bindings -p $EMPTY
table list_connections
table list_connections pid name port host ssl ssl_protocol ssl_key_exchange ssl_cipher ssl_hash peer_cert_subject peer_cert_issuer peer_cert_validity channels protocol auth_mechanism vhost container_id timeout frame_max channel_max client_properties recv_oct recv_cnt send_oct send_cnt send_pend connected_at
table list_channels
table list_channels connection name number vhost transactional confirm messages_uncommitted acks_uncommitted messages_unconfirmed prefetch_count
table list_consumers -p $VHOST
same  list_consumers -p $VHOST queue_name consumer_tag ack_required prefetch_count active activity_status arguments
same  list_consumers -p $EMPTY
shape quorum_status -p $VHOST quorum
text  quorum_status -p $VHOST classic
text  quorum_status -p $VHOST absent
shape peek -p $VHOST quorum 1
text  peek -p $VHOST quorum 99
text  peek -p $VHOST quorum 0
text  peek -p $VHOST absent 1
text  add_member -p $VHOST quorum absent@localhost
text  delete_member -p $VHOST quorum absent@localhost
text  grow absent@localhost all
text  shrink absent@localhost
json  rebalance all
text  post_upgrade
text  forget_cluster_node absent@localhost

same  list_users
same  list_vhosts
same  list_vhosts name description tags default_queue_type protected_from_deletion tracing cluster_state
table list_vhosts name metadata
same  list_permissions -p $VHOST
same  list_permissions -p $EMPTY
text  list_permissions -p $ABSENT
same  list_user_permissions $USER
same  list_user_permissions $IDLE
text  list_user_permissions $ABSENT
same  list_topic_permissions -p $VHOST
same  list_topic_permissions -p $EMPTY
same  list_user_topic_permissions $USER
same  list_user_topic_permissions $IDLE
same  list_vhost_limits -p $VHOST
same  list_vhost_limits -p $EMPTY
same  list_vhost_limits --global
same  list_user_limits --user $USER
same  list_user_limits --user $IDLE
same  list_user_limits --global
text  list_user_limits --user $ABSENT
same  list_policies -p $VHOST
same  list_policies -p $EMPTY
same  list_operator_policies -p $VHOST
same  list_operator_policies -p $EMPTY
same  list_policies_with_classic_queue_mirroring
same  list_operator_policies_with_classic_queue_mirroring
shape list_policies_that_match -p $VHOST classic
shape list_policies_that_match -p $VHOST idle
text  list_policies_that_match -p $VHOST absent
table list_parameters -p $VHOST
same  list_parameters -p $EMPTY
table list_global_parameters

text  list_exchanges -p $ABSENT
text  list_bindings -p $ABSENT
text  list_consumers -p $ABSENT
text  list_policies -p $ABSENT
text  list_parameters -p $ABSENT
text  list_topic_permissions -p $ABSENT
text  list_vhost_limits -p $ABSENT
text  clear_permissions -p $ABSENT $USER
text  set_topic_permissions -p $ABSENT $USER amq.topic a b
text  clear_topic_permissions -p $ABSENT $USER
text  set_vhost_limits -p $ABSENT {"max-queues":3}
text  clear_policy -p $ABSENT p
text  set_operator_policy -p $ABSENT p . {"max-length":3}
text  set_parameter -p $ABSENT vhost-limits limits {"max-queues":3}
text  purge_queue -p $ABSENT classic
text  delete_queue -p $ABSENT classic

json  add_user $NEW secret
text  add_user $NEW secret
json  authenticate_user $NEW secret
text  authenticate_user $NEW wrong
text  authenticate_user $ABSENT wrong
json  change_password $NEW other
text  change_password $ABSENT other
json  clear_password $NEW
json  set_user_tags $NEW monitoring
text  set_user_tags $ABSENT monitoring
json  set_user_limits $NEW {"max-channels":3}
text  set_user_limits $NEW {"max-chanels":3}
json  clear_user_limits $NEW all
json  add_vhost $NEW --description first --tags a,b
text  add_vhost $NEW
text  add_vhost $NEW --default-queue-type odd
json  update_vhost_metadata $NEW --description ""
text  update_vhost_metadata $NEW
text  update_vhost_metadata $ABSENT --description none
json  set_vhost_tags $NEW c
text  set_vhost_tags $ABSENT c
json  enable_vhost_deletion_protection $NEW
text  enable_vhost_deletion_protection $ABSENT
text  delete_vhost $NEW
same  list_vhosts name description tags protected_from_deletion
json  disable_vhost_deletion_protection $NEW
json  set_permissions -p $NEW $NEW a b c
text  set_permissions -p $NEW $NEW ( b c
text  set_permissions -p $ABSENT $NEW a b c
text  set_permissions -p $NEW $ABSENT a b c
json  set_permissions_globally $NEW a b c
json  clear_permissions -p $NEW $NEW
text  clear_permissions -p $NEW $NEW
json  set_topic_permissions -p $NEW $NEW amq.topic a b
json  clear_topic_permissions -p $NEW $NEW
json  set_vhost_limits -p $NEW {"max-queues":3}
text  set_vhost_limits -p $NEW {"max-ques":3}
json  clear_vhost_limits -p $NEW
text  clear_vhost_limits -p $NEW
json  set_policy -p $NEW p . {"max-length":3}
text  set_policy -p $NEW p . {"max-length":"many"}
text  set_policy -p $NEW p . {
text  set_policy -p $ABSENT p . {"max-length":3}
json  clear_policy -p $NEW p
text  clear_policy -p $NEW p
json  set_operator_policy -p $NEW p . {"max-length":3}
json  clear_operator_policy -p $NEW p
json  set_parameter -p $NEW vhost-limits limits {"max-queues":3}
json  clear_parameter -p $NEW vhost-limits limits
text  clear_parameter -p $NEW vhost-limits limits
json  set_global_parameter $NEW 1
json  clear_global_parameter $NEW
text  clear_global_parameter $NEW
shape restart_vhost -p $NEW
shape reconcile_vhosts
shape trace_off -p $NEW
text  export_definitions $FILE
text  import_definitions $FILE
text  import_definitions $ABSENT
json  delete_vhost $NEW
text  delete_vhost $NEW
json  delete_user $NEW
text  delete_user $NEW
text  add_user $NEW ""
text  set_cluster_name

json  purge_queue -p $VHOST classic
text  purge_queue -p $VHOST absent
text  delete_queue -p $VHOST classic --if-unused
text  delete_queue -p $VHOST absent
json  delete_queue -p $VHOST idle --force
text  close_connection absent reason
json  close_all_user_connections $IDLE reason
json  close_all_connections -p $VHOST --per-connection-delay 1 reason

shape plugins list
same  plugins list -m recent_history
shape plugins is_enabled rabbitmq_management
text  plugins is_enabled rabbitmq_shovel rabbitmq_federation
text  plugins is_enabled rabbitmq_top
json  plugins enable rabbitmq_management
text  plugins enable unheard_of
json  plugins disable rabbitmq_top
text  plugins set unheard_of

json  set_log_level warning
text  set_log_level loud
text  set_log_level info
json  set_disk_free_limit 100000000GB
same  alarms
text  check_alarms
text  check_local_alarms
text  set_disk_free_limit mem_relative 0.001
text  set_disk_free_limit plenty
text  set_disk_free_limit 50MB
json  deactivate_free_disk_space_monitoring
json  activate_free_disk_space_monitoring
json  set_vm_memory_high_watermark absolute 4GiB
text  set_vm_memory_high_watermark 2
text  set_vm_memory_high_watermark 0.6
json  suspend_listeners
json  resume_listeners
json  drain
json  revive
text  start_app
json  stop_app
text  stop_app
text  ping
shape is_running
text  is_booting
text  check_running
text  list_users
json  start_app
text  check_running
text  stop one two
text  shutdown now
`

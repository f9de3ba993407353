# Prometheus alert rules for StowMQ. They expect a scrape job named stowmq.
groups:
  - name: stowmq
    rules:
      - alert: StowMQDown
        expr: up{job="stowmq"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
      - alert: StowMQMemoryAlarm
        expr: rabbitmq_alarms_memory_used_watermark{job="stowmq"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is short of memory and blocks publishers."
      - alert: StowMQDiskAlarm
        expr: rabbitmq_alarms_free_disk_space_watermark{job="stowmq"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is short of disk and blocks publishers."
      - alert: StowMQDamagedData
        expr: stowmq_store_damaged_blocks_total{job="stowmq"} > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has read blocks that fail their checksum."
      - alert: StowMQDiskFillsSoon
        expr: predict_linear(rabbitmq_disk_space_available_bytes{job="stowmq"}[1h], 4 * 3600) < rabbitmq_disk_space_available_limit_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "At this rate {{ $labels.instance }} blocks publishers within four hours."
      - alert: StowMQSlowSyncs
        expr: histogram_quantile(0.99, rate(stowmq_sync_duration_seconds_bucket{job="stowmq"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Syncs on {{ $labels.instance }} take over 100 ms, and so do confirms."
      - alert: StowMQConnectionsNearLimit
        expr: rabbitmq_connections{job="stowmq"} / stowmq_connections_limit > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has over 90% of the connections that it can take."
      - alert: StowMQCertificateExpiresSoon
        expr: stowmq_certificate_expiry_timestamp_seconds{job="stowmq"} - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.protocol }} certificate of {{ $labels.instance }} has less than two weeks left."
      - alert: StowMQLoginsFail
        expr: increase(rabbitmq_auth_attempts_failed_total{job="stowmq"}[5m]) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing {{ $labels.protocol }} logins."
      - alert: StowMQMessagesLost
        expr: increase(stowmq_messages_dropped_total{job="stowmq", reason!~"expired|rejected|maxlen|purged|queue_deleted|stream_limit"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} discards messages: {{ $labels.reason }}."
      - alert: StowMQDeadLettersHeld
        expr: stowmq_queue_dead_letters_held{job="stowmq"} > 0 or stowmq_leftover_dead_letters{job="stowmq"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds dead letters that no queue takes."
      - alert: StowMQPublishesRefused
        expr: increase(stowmq_messages_refused_total{job="stowmq"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A full queue on {{ $labels.instance }} refuses publishes."
      # Dead-letter and delay queues are meant to hold messages. Leave yours out of these two with queue!~"...".
      - alert: StowMQMessagesWaitTooLong
        expr: stowmq_queue_oldest_message_age_seconds{job="stowmq"} > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A message in {{ $labels.queue }} has waited {{ $value | humanizeDuration }}."
      - alert: StowMQQueueHasNoConsumer
        expr: rabbitmq_queue_messages_ready{job="stowmq"} > 0 and rabbitmq_queue_consumers == 0 unless stowmq_stream_next_offset
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} has messages and no consumer."
  - name: stowmq-links
    rules:
      # The average also catches a link that connects now and then, only to fail again.
      - alert: StowMQLinkDown
        expr: max without (instance) (avg_over_time(stowmq_link_down{job="stowmq"}[2m])) > 0.5
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The link {{ $labels.link }} in {{ $labels.vhost }} is down. Its status has the reason."
      - alert: StowMQLinkHeldUp
        expr: stowmq_link_held_up{job="stowmq"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The destination of the link {{ $labels.link }} in {{ $labels.vhost }} does not take its messages."
      # More waits at its source than it moves in a minute.
      - alert: StowMQLinkBehind
        expr: stowmq_link_messages_backlog{job="stowmq"} > 60 * rate(stowmq_link_messages_forwarded_total[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} messages wait for the link {{ $labels.link }} in {{ $labels.vhost }}."
      # Leave out the links that are meant to be stopped with link!~"...".
      - alert: StowMQLinkStopped
        expr: max without (instance) (stowmq_link_stopped{job="stowmq"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The link {{ $labels.link }} in {{ $labels.vhost }} is stopped until someone starts it."
  - name: stowmq-cluster
    rules:
      - alert: StowMQNoMajority
        expr: stowmq_cluster_has_leader{job="stowmq"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} reaches no majority of its cluster."
      - alert: StowMQQueueHasNoLeader
        expr: stowmq_queue_leaderless{job="stowmq"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} finds no leader for {{ $labels.queue }}."
      - alert: StowMQPeerUnreachable
        expr: rabbitmq_unreachable_cluster_peers_count{job="stowmq"} > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach {{ $value }} of its peers."
      - alert: StowMQQueueMemberOffline
        expr: count by (instance) (stowmq_queue_members_online{job="stowmq"} < stowmq_queue_members)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Queues on {{ $labels.instance }} have fewer copies online than they should."
      - alert: StowMQReplicaLags
        expr: stowmq_queue_replica_lag_entries{job="stowmq"} > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The replica of {{ $labels.queue }} on {{ $labels.instance }} is {{ $value }} entries behind."
      - alert: StowMQNodeLeftDrained
        expr: stowmq_node_drained{job="stowmq"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is still drained."

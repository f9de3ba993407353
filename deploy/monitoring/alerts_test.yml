# Run with `promtool test rules alerts_test.yml`.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a link is down if it fails for good or most of the time, on whichever node
    interval: 30s
    input_series:
      - {series: 'stowmq_link_down{job="stowmq", instance="a", vhost="/", link="failed"}', values: 0x10 1x5 stale}
      - {series: 'stowmq_link_down{job="stowmq", instance="b", vhost="/", link="failed"}', values: _x17 1x20}
      - {series: 'stowmq_link_down{job="stowmq", instance="a", vhost="/", link="flapping"}', values: 0x10 1 1 1 0 1 1 1 0 1 1 1 0 1 0x20}
      - {series: 'stowmq_link_down{job="stowmq", instance="a", vhost="/", link="reconnected"}', values: 0x10 1 1 0x30}
    alert_rule_test:
      - {alertname: StowMQLinkDown, eval_time: 7m}
      - alertname: StowMQLinkDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: stowmq, vhost: /, link: failed}
            exp_annotations: {summary: The link failed in / is down. Its status has the reason.}
          - exp_labels: {severity: critical, job: stowmq, vhost: /, link: flapping}
            exp_annotations: {summary: The link flapping in / is down. Its status has the reason.}

  - name: a link is behind if its backlog stays above a minute's work
    interval: 1m
    input_series:
      - {series: 'stowmq_link_messages_backlog{job="stowmq", instance="a", vhost="/", link="slow"}', values: 700x30}
      - {series: 'stowmq_link_messages_forwarded_total{job="stowmq", instance="a", vhost="/", link="slow"}', values: 0+600x30}
      - {series: 'stowmq_link_messages_backlog{job="stowmq", instance="a", vhost="/", link="busy"}', values: 50000x30}
      - {series: 'stowmq_link_messages_forwarded_total{job="stowmq", instance="a", vhost="/", link="busy"}', values: 0+600000x30}
      - {series: 'stowmq_link_messages_backlog{job="stowmq", instance="a", vhost="/", link="idle"}', values: 0x30}
      - {series: 'stowmq_link_messages_forwarded_total{job="stowmq", instance="a", vhost="/", link="idle"}', values: 5x30}
    alert_rule_test:
      - {alertname: StowMQLinkBehind, eval_time: 9m}
      - alertname: StowMQLinkBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: stowmq, instance: a, vhost: /, link: slow}
            exp_annotations: {summary: 700 messages wait for the link slow in /.}

  - name: a link that is held up or stopped is reported once that has lasted
    interval: 1m
    input_series:
      - {series: 'stowmq_link_held_up{job="stowmq", instance="a", vhost="/", link="full"}', values: 1 1 0 1x30}
      - {series: 'stowmq_link_stopped{job="stowmq", instance="a", vhost="/", link="copied"}', values: 1x9 stale}
      - {series: 'stowmq_link_stopped{job="stowmq", instance="b", vhost="/", link="copied"}', values: _x10 1x30}
      - {series: 'stowmq_link_stopped{job="stowmq", instance="a", vhost="/", link="full"}', values: 0x40}
    alert_rule_test:
      - {alertname: StowMQLinkHeldUp, eval_time: 6m}
      - alertname: StowMQLinkHeldUp
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning, job: stowmq, instance: a, vhost: /, link: full}
            exp_annotations: {summary: The destination of the link full in / does not take its messages.}
      - {alertname: StowMQLinkStopped, eval_time: 14m}
      - alertname: StowMQLinkStopped
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: stowmq, vhost: /, link: copied}
            exp_annotations: {summary: The link copied in / is stopped until someone starts it.}

# Each task changes something on the first run, and nothing on the second.
- hosts: localhost
  gather_facts: false
  tasks:
    - community.rabbitmq.rabbitmq_vhost: { name: shop }
    - community.rabbitmq.rabbitmq_vhost_limits: { vhost: shop, max_connections: 50, max_queues: 60 }
    - community.rabbitmq.rabbitmq_user:
        user: till
        password: secret
        update_password: always
        tags: administrator,billing
        permissions:
          - { vhost: shop, configure_priv: ".*", write_priv: ".*", read_priv: ".*" }
        topic_permissions:
          - { vhost: shop, exchange: orders, write_priv: '^order\.', read_priv: ".*" }
    - community.rabbitmq.rabbitmq_user: { user: by-certificate, vhost: shop, read_priv: ".*" }
    - community.rabbitmq.rabbitmq_user_limits: { user: till, max_connections: 5, max_channels: 6 }
    - community.rabbitmq.rabbitmq_policy:
        name: bounded
        vhost: shop
        pattern: '^order\.'
        apply_to: queues
        priority: 2
      args:
        tags: { max-length: 1000, overflow: reject-publish }
    - community.rabbitmq.rabbitmq_parameter:
        component: notes
        name: owner
        vhost: shop
        value: '{"team": "billing"}'
    - community.rabbitmq.rabbitmq_global_parameter: { name: region, value: '{"name": "north"}' }
    # Without new_only, the module disables each plugin that it is not given.
    - community.rabbitmq.rabbitmq_plugin: { names: "rabbitmq_management,rabbitmq_consistent_hash_exchange" }
    - community.rabbitmq.rabbitmq_exchange:
        <<: &api { login_user: till, login_password: secret, login_host: 127.0.0.1, login_port: "{{ http_port }}", vhost: shop }
        name: orders
        type: topic
    - community.rabbitmq.rabbitmq_queue:
        <<: *api
        name: order.placed
        message_ttl: 3600000
        arguments: { x-queue-type: quorum }
    - community.rabbitmq.rabbitmq_binding:
        <<: *api
        name: orders
        destination: order.placed
        destination_type: queue
        routing_key: order.*
    - community.rabbitmq.rabbitmq_upgrade: { action: drain }

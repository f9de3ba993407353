# Each task removes something on the first run, and nothing on the second.
- hosts: localhost
  gather_facts: false
  tasks:
    - community.rabbitmq.rabbitmq_binding:
        <<: &api { login_user: till, login_password: secret, login_host: 127.0.0.1, login_port: "{{ http_port }}", vhost: shop, state: absent }
        name: orders
        destination: order.placed
        destination_type: queue
        routing_key: order.*
    - community.rabbitmq.rabbitmq_queue: { <<: *api, name: order.placed }
    - community.rabbitmq.rabbitmq_exchange: { <<: *api, name: orders }
    - community.rabbitmq.rabbitmq_plugin: { names: rabbitmq_prometheus, state: disabled }
    - community.rabbitmq.rabbitmq_global_parameter: { name: region, state: absent }
    - community.rabbitmq.rabbitmq_parameter: { component: notes, name: owner, vhost: shop, state: absent }
    - community.rabbitmq.rabbitmq_policy: { name: bounded, vhost: shop, state: absent }
    - community.rabbitmq.rabbitmq_user_limits: { user: till, state: absent }
    - community.rabbitmq.rabbitmq_user: { user: by-certificate, state: absent }
    - community.rabbitmq.rabbitmq_vhost_limits: { vhost: shop, state: absent }
    - community.rabbitmq.rabbitmq_vhost: { name: /, state: absent }

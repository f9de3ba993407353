# This follows declare.yml, and leaves the broker serving.
- hosts: localhost
  gather_facts: false
  vars:
    url: "amqp://till:secret@{{ amqp_addr }}/shop"
  tasks:
    - community.rabbitmq.rabbitmq_upgrade: { action: revive }
    - community.rabbitmq.rabbitmq_upgrade: { action: await_online_quorum_plus_one }
    - community.rabbitmq.rabbitmq_upgrade: { action: await_online_synchronized_mirror }
    - community.rabbitmq.rabbitmq_upgrade: { action: post_upgrade }
    - community.rabbitmq.rabbitmq_feature_flag: { name: quorum_queue }
    - community.rabbitmq.rabbitmq_plugin: { names: rabbitmq_prometheus, new_only: true }
    - community.rabbitmq.rabbitmq_user:
        user: by-certificate
        password: changed
        update_password: always
        vhost: shop
        read_priv: ".*"
    - community.rabbitmq.rabbitmq_publish: { url: "{{ url }}", exchange: orders, routing_key: order.new, body: an order }
    - ansible.builtin.set_fact:
        taken: "{{ query('community.rabbitmq.rabbitmq', url=url, queue='order.placed') }}"
    - ansible.builtin.assert:
        that: taken | flatten | map(attribute='msg') | list == ['an order']

# Read by nfpm; deploy/dist sets the variables.
name: stowmq-rabbitmq-compat
arch: all
version: ${DEB_VERSION}
version_schema: none
section: net
priority: optional
maintainer: The StowMQ project
description: |
  RabbitMQ's command and service names for StowMQ
  Makes rabbitmqctl, the other rabbitmq- tools and
  rabbitmq-server.service refer to StowMQ, so that existing scripts work.
depends: [stowmq]
conflicts: [rabbitmq-server]
contents:
  - {src: ../bin/stowmq, dst: /usr/sbin/rabbitmqctl, type: symlink}
  - {src: ../bin/stowmq, dst: /usr/sbin/rabbitmq-diagnostics, type: symlink}
  - {src: ../bin/stowmq, dst: /usr/sbin/rabbitmq-plugins, type: symlink}
  - {src: ../bin/stowmq, dst: /usr/sbin/rabbitmq-queues, type: symlink}
  - {src: ../bin/stowmq, dst: /usr/sbin/rabbitmq-upgrade, type: symlink}
  - {src: stowmq.service, dst: /usr/lib/systemd/system/rabbitmq-server.service, type: symlink}
scripts:
  postinstall: deploy/deb/reload-units
  postremove: deploy/deb/reload-units

# Read by nfpm; deploy/dist sets the variables.
name: stowmq
arch: ${ARCH}
version: ${DEB_VERSION}
version_schema: none
section: net
priority: optional
maintainer: The StowMQ project
description: |
  Durable AMQP message broker
  StowMQ works with RabbitMQ's clients, definitions and configuration.
  A publisher confirm means that the message is synced to disk.
depends: [passwd]
umask: 0o022
contents:
  - {src: "${STAGE}/bin/stowmq", dst: /usr/bin/stowmq, expand: true}
  - {src: deploy/systemd/stowmq.service, dst: /usr/lib/systemd/system/stowmq.service}
  - {src: deploy/stowmq.conf, dst: /etc/stowmq/stowmq.conf, type: config|noreplace}
  - {src: README.md, dst: /usr/share/doc/stowmq/README.md}
  - {src: docs, dst: /usr/share/doc/stowmq/docs, type: tree}
  - {src: "${STAGE}/notices", dst: /usr/share/doc/stowmq/notices, type: tree, expand: true}
scripts:
  postinstall: deploy/deb/postinst
  preremove: deploy/deb/prerm
  postremove: deploy/deb/postrm

apiVersion: v2
name: stowmq
description: StowMQ, an AMQP broker, as one node or a cluster of three
type: application
version: 0.1.0
kubeVersion: ">=1.27.0-0"

// Package conformance checks, over real sockets, that the broker behaves as RabbitMQ 4.2 does. It holds only tests.
//
// By default the suite starts its own broker. With STOWMQ_CONFORMANCE_URL set to an amqp:// URL it runs against that
// one instead. It passes on RabbitMQ, which is what shows that its expectations are right. Where the two brokers
// differ on purpose, a case names a difference that docs/compatibility.md lists, and checks each broker's own outcome.
//
// Cases run concurrently, use names of their own, and remove what they declared.
package conformance

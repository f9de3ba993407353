// Package protocols tests that the broker's features treat a message of AMQP 1.0 as they do one of
// 0-9-1, and leave its bare message as it was. It holds only tests. Those that
// RabbitMQ passes too are in the conformance suite.
package protocols

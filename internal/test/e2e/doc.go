// Package e2e tests the stowmq binary from outside: its commands, its signals, and what survives a restart. It holds
// only tests. Package proc runs the process, and package amqptest talks to it.
//
// SIGKILL leaves the page cache intact, so these tests cannot show that a sync is missing. The power-cut tests on the
// filesystem fake do that.
package e2e

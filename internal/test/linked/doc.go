// Package linked tests links between real processes, which it kills. The tests that need a
// RabbitMQ have the build tag links, and `make test-links` runs them.
//
// It exports the traffic and the calls of the HTTP API that other tests of links share.
package linked

// Package simulation tests the broker's promise on a disk that loses power,
// fills up and fails. It holds only tests.
//
// TestSimulation runs random operations against a broker and a model. Every
// atomic step adds a version of the model, and every promise of durability
// rules out the versions before it. What a restart finds must be one of the
// versions that are left. That one rule says that confirmed messages are there,
// whole and in order, that nothing is invented or comes back, and that
// transactions and dead-letterings happen entirely or not at all.
//
// To add an operation, write a method that changes the model, calls record,
// asks the broker for the same, and calls promised if the answer vouches for the
// disk. Then list it in operations.
//
// The other simulations put the same faults under a delayed exchange, deduplication,
// retries, streams, searches by id, links and real sockets. A soak runs the tests that have Simulation in their names.
//
// TestSimulationOfTheBalance, and its twin on three nodes, test a second promise with
// a sound disk: every confirmed message is consumed, or is dropped by a rule that
// somebody asked for and counted under its name. Real clients publish while a story's
// steps delete, purge, unbind and convert queues, and a ledger compares what they saw
// with /metrics. To add a step, call race with the reasons for which it may drop
// messages, and list it in stories.
//
// STOWMQ_SOAK_SEEDS sets the number of seeds, and STOWMQ_SEED runs just one. A
// seed fixes the work and the faults, but not how the broker's goroutines
// interleave with them, so a failure may take a few runs to repeat.
package simulation

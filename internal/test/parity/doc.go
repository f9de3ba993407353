// Package parity runs StowMQ beside a real RabbitMQ, gives both the same objects
// and traffic, and compares what their HTTP API, ctl commands and metrics answer:
// status, keys, types and empty output. Values that vary are not compared.
//
// Its tests have the build tag parity. `make test-parity` runs them against the
// RabbitMQ that these variables name, and the script run starts one if they do not:
//
//	STOWMQ_PARITY_URL          its HTTP API with an administrator's login, as http://guest:guest@localhost:15672
//	STOWMQ_PARITY_AMQP_URL     its AMQP listener; by default port 5672 of that host, with that login
//	STOWMQ_PARITY_METRICS_URL  its Prometheus listener, as http://localhost:15692
//	STOWMQ_PARITY_CTL_DIR      the folder of its rabbitmqctl, which inherits the environment
//
// It needs the plugins that run enables.
//
// Use a RabbitMQ that serves nobody else. The tests keep to vhosts, users and
// parameters whose names begin with stowmq-parity and remove them afterwards,
// but some of the commands and routes that they try act on the whole node.
//
// Each test lists the differences that it accepts, with their reasons. Any other
// fails the test, and so does a listed one that no longer occurs.
package parity

.PHONY: test-links

RABBITMQ_RELEASE = 4.2.5
RABBITMQ_DIR = $(or $(STOWMQ_PARITY_RABBITMQ),$(CURDIR)/bin/rabbitmq-$(RABBITMQ_RELEASE))
# Targets that start a RabbitMQ depend on this, and pass on RABBITMQ_DIR.
RABBITMQ_SERVER = $(RABBITMQ_DIR)/bin/rabbitmq-server

$(CURDIR)/bin/rabbitmq-$(RABBITMQ_RELEASE)/bin/rabbitmq-server:
	micromamba create --yes --quiet --prefix '$(RABBITMQ_DIR)' --channel conda-forge rabbitmq-server=$(RABBITMQ_RELEASE)

test-links: $(RABBITMQ_SERVER) ## Run links to and from a real RabbitMQ, which micromamba installs unless STOWMQ_PARITY_RABBITMQ names one
	STOWMQ_PARITY_RABBITMQ='$(RABBITMQ_DIR)' $(GO) test -count 1 -timeout 30m -tags links ./internal/test/linked $(TESTFLAGS)

.PHONY: bench-shovel

bench-shovel: build $(RABBITMQ_SERVER) ## Compare a shovel between two StowMQs with one between two RabbitMQs
	STOWMQ_PARITY_RABBITMQ='$(RABBITMQ_DIR)' $(GO) run ./benchmarks/shovel $(BENCHFLAGS)

.PHONY: rabbitmq

RABBITMQ_RELEASE = 4.2.5
RABBITMQ_DIR = $(or $(STOWMQ_PARITY_RABBITMQ),$(CURDIR)/bin/rabbitmq-$(RABBITMQ_RELEASE))

# Targets that start a RabbitMQ depend on this, and pass on RABBITMQ_DIR.
rabbitmq: $(RABBITMQ_DIR)/bin/rabbitmq-server ## Install RabbitMQ with micromamba, unless STOWMQ_PARITY_RABBITMQ names one, and print where it is
	@echo '$(RABBITMQ_DIR)'

$(RABBITMQ_DIR)/bin/rabbitmq-server:
	@[ -z '$(STOWMQ_PARITY_RABBITMQ)' ] || { echo 'STOWMQ_PARITY_RABBITMQ is $(RABBITMQ_DIR), which has no bin/rabbitmq-server.' >&2; exit 1; }
	@command -v micromamba >/dev/null || { echo "Install micromamba, or set STOWMQ_PARITY_RABBITMQ." >&2; exit 1; }
	micromamba create --yes --quiet --prefix '$(RABBITMQ_DIR)' --channel conda-forge rabbitmq-server=$(RABBITMQ_RELEASE) >&2

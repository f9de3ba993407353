.PHONY: test-links

test-links: rabbitmq ## Run links to and from a real RabbitMQ
	STOWMQ_PARITY_RABBITMQ='$(RABBITMQ_DIR)' $(GO) test -count 1 -timeout 30m -tags links ./internal/test/linked $(TESTFLAGS)

.PHONY: test-parity

test-parity: ## Compare HTTP, ctl and metrics with the RabbitMQ at STOWMQ_PARITY_URL
	$(GO) test -count 1 -timeout 30m -tags parity ./internal/test/parity $(TESTFLAGS)

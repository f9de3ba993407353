.PHONY: test-race

test-race: ## Run the tests with the most concurrency under the race detector (needs a C compiler)
	CGO_ENABLED=1 $(GO) test -race -timeout 5m ./internal/test/faults \
		-run 'RacesWithTraffic|FailedWriteOrSync|DiskAlarm|NeverAcksStops|RenewedCertificate|BeingDeleted|DeadLetter'
	CGO_ENABLED=1 $(GO) test -race -timeout 5m ./internal/broker/... ./internal/front/endpoint

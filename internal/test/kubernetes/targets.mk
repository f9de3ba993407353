.PHONY: test-helm

test-helm: ## Lint the Helm chart, and run what it renders as processes
	GO='$(GO)' internal/test/kubernetes/run $(TESTFLAGS)

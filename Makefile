# A target followed by "## text" is listed by `make help`.
# A directory adds targets of its own in a file named targets.mk.

GO ?= go
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS = -X github.com/stowmq/stowmq/internal/version.Version=$(VERSION)
FUZZTIME ?= 10s
SOAK_SEEDS ?= 10000
# The last release, which `make test-upgrade` and `make bench BASELINE=released` compare with.
RELEASED = fbd6861efdf17e9861e2f42d70d3e2df35f01841
RELEASED_DIR = bin/released-$(RELEASED)

# $(call need,PROGRAM) is a command that installs the Debian package of that name if the program is missing, which takes root.
need = PATH="$$PATH:/usr/sbin" command -v $(1) >/dev/null || { \
	[ "$$(id -u)" = 0 ] || { echo "Install $(1)." >&2; exit 1; }; \
	apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $(1); }

.DEFAULT_GOAL := build
.PHONY: build run test race lint fuzz soak test-clients clean help

build: ## Build bin/stowmq and bin/loadgen
	CGO_ENABLED=0 $(GO) build -trimpath -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

run: build ## Build and serve, with data in ./data
	exec bin/stowmq serve --data-dir ./data

# The tests of clusters mostly wait, so more of them run at once than there are cores. CI runs go vet by itself.
test: ## Run the tests
	$(GO) test -vet=off -p 4 -parallel 4 ./...

race: ## Run the tests under the race detector (needs a C compiler)
	CGO_ENABLED=1 $(GO) test -race -timeout 30m ./...

lint: ## Run golangci-lint
	golangci-lint run --allow-serial-runners ./...

fuzz: ## Run each fuzz target for FUZZTIME (10s)
	@set -e; packages=$$($(GO) list ./...); \
	for package in $$packages; do \
		listed=$$($(GO) test -list '^Fuzz' $$package); \
		for target in $$(echo "$$listed" | grep '^Fuzz'); do \
			echo "$$package $$target"; \
			$(GO) test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) $$package; \
		done; \
	done

soak: ## Run the simulations with SOAK_SEEDS (10000) seeds, and real nodes through faults with one in 250
	STOWMQ_SOAK_SEEDS=$(SOAK_SEEDS) $(GO) test -count 1 -timeout 0 -run 'Simulation|ThroughFaults' ./...

test-clients: build ## Drive the broker with other languages' AMQP clients
	clients/run

clean: ## Remove what was built; ./data stays
	rm -rf bin dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-zA-Z0-9_-]+:.*## / { printf "%-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

-include $(wildcard */targets.mk internal/*/targets.mk internal/*/*/targets.mk)

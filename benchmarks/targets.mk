.PHONY: bench

BASELINE_BINARY = $(patsubst released,$(RELEASED_DIR)/stowmq,$(BASELINE))
# The slow-disk rows need builds that can delay their syncs.
SLOW_BINARY = $(if $(findstring slow-disk,$(ROWS))$(findstring ms,$(ROWS))$(filter all,$(ROWS)),bin/slowdisk/stowmq)
SLOW_BASELINE = $(if $(SLOW_BINARY),$(if $(filter released,$(BASELINE)),$(RELEASED_DIR)/stowmq-slowdisk))

.PHONY: bin/slowdisk/stowmq
bin/slowdisk/stowmq:
	CGO_ENABLED=0 $(GO) build -trimpath -tags slowdisk -ldflags '$(LDFLAGS)' -o $@ ./cmd/stowmq

$(RELEASED_DIR)/stowmq-slowdisk: $(RELEASED_DIR)/stowmq internal/vfs/slowdisk.go
	cp internal/vfs/slowdisk.go $(@D)/src/internal/vfs/
	cd $(@D)/src && CGO_ENABLED=0 $(GO) build -trimpath -buildvcs=false -tags slowdisk -o ../$(@F) ./cmd/stowmq

bench: build $(BASELINE_BINARY) $(SLOW_BINARY) $(SLOW_BASELINE) ## Compare StowMQ with PEER (a URL) or BASELINE (a binary, or "released"); see benchmarks/README.md
	$(GO) run ./benchmarks --stowmq bin/stowmq $(if $(BASELINE),--baseline '$(BASELINE_BINARY)') \
		$(if $(SLOW_BINARY),--slow-stowmq $(SLOW_BINARY)) $(if $(SLOW_BASELINE),--slow-baseline $(SLOW_BASELINE)) \
		$(foreach url,$(PEER),--peer '$(url)') $(foreach pid,$(PEER_PID),--peer-pid $(pid)) \
		$(if $(NODES),--nodes $(NODES)) $(if $(ROWS),--rows '$(ROWS)') $(if $(ROUNDS),--rounds $(ROUNDS)) \
		$(if $(DURATION),--duration $(DURATION)) $(if $(LONG_DURATION),--long-duration $(LONG_DURATION)) \
		$(if $(OUT),--out '$(OUT)') $(BENCHFLAGS)

.PHONY: bench-bounds

BOUNDS_BASELINE = $(or $(BASELINE_BINARY),$(RELEASED_DIR)/stowmq)

bench-bounds: build $(BOUNDS_BASELINE) ## Measure memory, disk and restart time (Linux); takes SCALE, SCENARIOS and BASELINE
	$(GO) run ./benchmarks/bounds --stowmq bin/stowmq --baseline '$(BOUNDS_BASELINE)' $(if $(SCALE),--scale $(SCALE)) $(SCENARIOS)

.PHONY: bench-shovel

bench-shovel: build rabbitmq ## Compare a shovel between two StowMQs with one between two RabbitMQs
	STOWMQ_PARITY_RABBITMQ='$(RABBITMQ_DIR)' $(GO) run ./benchmarks/shovel $(BENCHFLAGS)

.PHONY: test-slowdisk

test-slowdisk: ## Check that the slow-disk benchmarks' syncs are delayed
	$(GO) test -tags slowdisk -run SlowDisk ./benchmarks

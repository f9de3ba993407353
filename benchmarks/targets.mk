.PHONY: bench

BASELINE_BINARY = $(patsubst released,$(RELEASED_DIR)/stowmq,$(BASELINE))

bench: build $(BASELINE_BINARY) ## Compare StowMQ with PEER (a URL) or BASELINE (a binary, or "released"); see benchmarks/README.md
	$(GO) run ./benchmarks --stowmq bin/stowmq $(if $(BASELINE),--baseline '$(BASELINE_BINARY)') \
		$(foreach url,$(PEER),--peer '$(url)') $(foreach pid,$(PEER_PID),--peer-pid $(pid)) \
		$(if $(NODES),--nodes $(NODES)) $(if $(ROWS),--rows '$(ROWS)') $(if $(ROUNDS),--rounds $(ROUNDS)) \
		$(if $(DURATION),--duration $(DURATION)) $(if $(LONG_DURATION),--long-duration $(LONG_DURATION)) \
		$(if $(OUT),--out '$(OUT)') $(BENCHFLAGS)

.PHONY: bench-bounds

bench-bounds: build ## Measure memory, disk and restart time (Linux); takes SCALE and SCENARIOS
	$(GO) run ./benchmarks/bounds --stowmq bin/stowmq $(if $(SCALE),--scale $(SCALE)) $(SCENARIOS)

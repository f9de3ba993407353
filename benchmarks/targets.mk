.PHONY: bench

bench: build ## Compare StowMQ with PEER (a URL); see benchmarks/README.md
	$(GO) run ./benchmarks --stowmq bin/stowmq \
		$(foreach url,$(PEER),--peer '$(url)') $(foreach pid,$(PEER_PID),--peer-pid $(pid)) \
		$(if $(NODES),--nodes $(NODES)) $(if $(ROWS),--rows '$(ROWS)') $(if $(ROUNDS),--rounds $(ROUNDS)) \
		$(if $(DURATION),--duration $(DURATION)) $(if $(LONG_DURATION),--long-duration $(LONG_DURATION)) \
		$(if $(OUT),--out '$(OUT)') $(BENCHFLAGS)

.PHONY: bench-bounds

bench-bounds: build ## Measure memory, disk and restart time (Linux); takes SCALE and SCENARIOS
	$(GO) run ./benchmarks/bounds --stowmq bin/stowmq $(if $(SCALE),--scale $(SCALE)) $(SCENARIOS)

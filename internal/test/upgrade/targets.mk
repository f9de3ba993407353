.PHONY: released test-upgrade

released: $(RELEASED_DIR)/stowmq ## Build the last release from git's history, and print where it is
	@echo $<

# The binary is built last, so a run that was interrupted starts again.
$(RELEASED_DIR)/stowmq:
	@git cat-file -e '$(RELEASED)^{commit}' || { echo "The last release is not in this clone; try git fetch --unshallow." >&2; exit 1; }
	rm -rf $(@D) && mkdir -p $(@D)/src
	git archive $(RELEASED) | tar -x -C $(@D)/src
	cd $(@D)/src && for command in loadgen stowmq; do \
		CGO_ENABLED=0 $(GO) build -trimpath -buildvcs=false -o ../$$command \
			-ldflags '-X github.com/stowmq/stowmq/internal/version.Version=$(RELEASED)' ./cmd/$$command || exit; \
	done

test-upgrade: build $(RELEASED_DIR)/stowmq ## Check that the last release's API, commands, data and nodes work with this one
	$(GO) test -count 1 ./internal/test/upgrade -released '$(CURDIR)/$(RELEASED_DIR)' -current '$(CURDIR)/bin' $(TESTFLAGS)

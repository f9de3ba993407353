PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

.PHONY: dist test-install test-image test-haproxy

dist: ## Build tarballs and .deb packages for PLATFORMS into dist/
	GO='$(GO)' VERSION='$(VERSION)' GO_LDFLAGS='$(LDFLAGS)' deploy/dist $(PLATFORMS)

test-install: ## Build from a clone, install the .deb, and use each (as root, on a spare machine)
	deploy/test-install

test-image: ## Build the container image with buildah and run it with crun (as root; needs mmdebstrap too)
	deploy/docker/test-image

test-haproxy: ## Run three nodes behind HAProxy
	@$(call need,haproxy)
	PATH="$$PATH:/usr/sbin" $(GO) test -count 1 -tags haproxy -run HAProxy ./internal/test/e2e/clustered

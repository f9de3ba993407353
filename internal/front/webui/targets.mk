# Checks for the web UI. They need Node.js 20 or later; building and testing the broker does not.

WEBUI := internal/front/webui
WEBUI_MODULES := $(WEBUI)/node_modules/.package-lock.json
WEBUI_BROKER := $(CURDIR)/bin/stowmq-ui

.PHONY: check-ui test-ui ui-screenshot ui-prerequisites

$(WEBUI_MODULES): $(WEBUI)/package.json $(WEBUI)/package-lock.json
	cd $(WEBUI) && npm ci --ignore-scripts --no-audit --no-fund

check-ui: $(WEBUI_MODULES) ## Check the web UI's types
	cd $(WEBUI) && node_modules/.bin/tsc
	@! grep -rnE '[{<|[,:>] ?any *[]}>|[,)]|\{\*\}|@ts-(ignore|nocheck|expect-error)' $(WEBUI)/static/js $(WEBUI)/browser

test-ui: ui-prerequisites ## Drive the web UI in Chromium
	cd $(WEBUI) && STOWMQ_BIN=$(WEBUI_BROKER) node --test --test-concurrency=3 --test-reporter=spec browser/*.test.js

ui-screenshot: ui-prerequisites ## Retake the README's picture of the web UI
	cd $(WEBUI) && STOWMQ_BIN=$(WEBUI_BROKER) node browser/screenshot.js $(CURDIR)/docs/images/ui.png

ui-prerequisites: $(WEBUI_MODULES)
	@if [ -z "$$CHROMIUM" ] && ! command -v chromium >/dev/null; then \
		[ "$$(id -u)" = 0 ] || { echo "Install chromium, or set CHROMIUM to a browser's path." >&2; exit 1; }; \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-inter; \
	fi
	$(GO) build -o $(WEBUI_BROKER) ./cmd/stowmq

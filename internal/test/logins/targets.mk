.PHONY: test-logins

test-logins: internal/front/webui/node_modules/.package-lock.json ## Log in through a real OpenLDAP and a real OpenID provider
	@if ! PATH="$$PATH:/usr/sbin" command -v slapd >/dev/null; then \
		[ "$$(id -u)" = 0 ] || { echo "Install Debian's slapd." >&2; exit 1; }; \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends slapd; \
	fi
	PATH="$$PATH:/usr/sbin" $(GO) test -count 1 -tags logins -run 'TestDirectory|TestProvider' ./internal/test/logins $(TESTFLAGS)

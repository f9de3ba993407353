.PHONY: test-logins

test-logins: internal/front/webui/node_modules/.package-lock.json ## Log in through a real OpenLDAP and a real OpenID provider
	@$(call need,slapd)
	PATH="$$PATH:/usr/sbin" $(GO) test -count 1 -tags logins -run 'TestDirectory|TestProvider' ./internal/test/logins $(TESTFLAGS)

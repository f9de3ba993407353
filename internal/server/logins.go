package server

import (
	"fmt"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/auth/cache"
	"github.com/stowmq/stowmq/internal/auth/httpauth"
	"github.com/stowmq/stowmq/internal/auth/ldap"
	"github.com/stowmq/stowmq/internal/auth/oauth2"
	"github.com/stowmq/stowmq/internal/config"
)

// logins are the configured back ends.
type logins struct {
	chain auth.Chain
	// These are nil unless they are configured.
	signIn  *oauth2.SignIn
	service *httpauth.Backend
}

// newLogins reads the files that the back ends name. It asks none of their servers, so
// that a broker starts while they are down.
func newLogins(cfg *config.Logins) (l logins, err error) {
	backends := make(map[string]auth.Backend)
	l.chain = auth.Chain{Steps: cfg.Steps, WebSteps: cfg.WebSteps, Backends: backends}
	if cfg.OAuth2 != nil {
		backends[auth.OAuth2], err = oauth2.New(cfg.OAuth2)
		if err == nil && cfg.SignIn != nil {
			l.signIn, err = oauth2.NewSignIn(*cfg.SignIn)
		}
		if err != nil {
			return logins{}, fmt.Errorf("auth_oauth2: %w", err)
		}
	}
	if cfg.HTTP != nil {
		l.service, err = httpauth.New(*cfg.HTTP)
		if err != nil {
			return logins{}, fmt.Errorf("auth_http: %w", err)
		}
		backends[auth.HTTP] = l.service
	}
	if cfg.LDAP != nil {
		backends[auth.LDAP], err = ldap.New(*cfg.LDAP)
		if err != nil {
			return logins{}, fmt.Errorf("auth_ldap: %w", err)
		}
	}
	// A slow back end must leave room on the HTTP port for the others' users, for scrapers and for probes.
	for name, backend := range backends {
		backends[name] = auth.LimitWebLogins(backend, maxHTTPConnections/4)
	}
	for _, name := range cfg.Cached {
		backends[name] = cache.New(backends[name], cfg.Cache)
	}
	return l, nil
}

func (l *logins) close() {
	if l.service != nil {
		l.service.Close()
	}
}

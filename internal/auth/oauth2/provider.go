package oauth2

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/tlsclient"
)

const maxDocument = 1 << 20

// Provider is who issues tokens.
type Provider struct {
	// Keys are by their ids. Each is the path of a file, or else a PEM block or a JSON Web Key itself.
	Keys map[string]string
	// DefaultKey is for tokens that name none.
	DefaultKey string
	// Algorithms, unless empty, are the only ones allowed.
	Algorithms []string
	// DiscoveryURL, unless empty, has the document that supplies the Endpoints that are empty.
	DiscoveryURL string
	Endpoints    Endpoints
	TLS          tlsclient.Options
}

// Endpoints are a provider's URLs.
type Endpoints struct {
	Keys          string `json:"jwks_uri"`
	Authorization string `json:"authorization_endpoint"`
	Token         string `json:"token_endpoint"`
	EndSession    string `json:"end_session_endpoint"`
}

// PublishesKeys tells whether there is a place to fetch keys from.
func (p *Provider) PublishesKeys() bool { return p.Endpoints.Keys != "" || p.DiscoveryURL != "" }

func (p *Provider) allows(algorithm string) bool {
	return len(p.Algorithms) == 0 || slices.Contains(p.Algorithms, algorithm)
}

// CheckURL refuses an address at which others could read tokens or swap keys.
func CheckURL(address string) error {
	u, err := url.Parse(address)
	if err == nil && u.Host != "" {
		ip, _ := netip.ParseAddr(u.Hostname())
		if u.Scheme == "https" || u.Scheme == "http" && (ip.IsLoopback() || u.Hostname() == "localhost") {
			return nil
		}
	}
	return errors.New("expected an https URL, or an http one on loopback")
}

// providerClient talks to a provider.
type providerClient struct {
	*Provider
	http       *http.Client
	discovered atomic.Pointer[discovery]
}

type discovery struct {
	Endpoints
	at time.Time
}

func newProviderClient(p *Provider) (*providerClient, error) {
	tlsConfig, err := p.TLS.Config()
	if err != nil {
		return nil, err
	}
	// Requests are rare, so no connection is kept.
	transport := &http.Transport{TLSClientConfig: tlsConfig, TLSHandshakeTimeout: auth.DefaultTimeout, DisableKeepAlives: true}
	return &providerClient{Provider: p, http: &http.Client{Transport: checkedTransport{transport}, Timeout: auth.DefaultTimeout}}, nil
}

// checkedTransport holds redirects, and the addresses that discovery has given, to CheckURL.
type checkedTransport struct{ http.RoundTripper }

func (t checkedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := CheckURL(r.URL.String()); err != nil {
		return nil, err
	}
	return t.RoundTripper.RoundTrip(r)
}

// discover returns the configured endpoints, completed by the provider's own word.
func (c *providerClient) discover(ctx context.Context) (Endpoints, error) {
	given := c.Endpoints
	if c.DiscoveryURL == "" {
		return given, nil
	}
	found := c.discovered.Load()
	if found == nil || time.Since(found.at) >= keyLife {
		found = &discovery{at: time.Now()}
		if err := c.get(ctx, c.DiscoveryURL, &found.Endpoints); err != nil {
			return Endpoints{}, fmt.Errorf("discovery: %w", err)
		}
		if found.Endpoints == (Endpoints{}) {
			return Endpoints{}, errors.New("discovery: the document names no endpoint")
		}
		c.discovered.Store(found)
	}
	return Endpoints{
		Keys: cmp.Or(given.Keys, found.Keys), Authorization: cmp.Or(given.Authorization, found.Authorization),
		Token: cmp.Or(given.Token, found.Token), EndSession: cmp.Or(given.EndSession, found.EndSession),
	}, nil
}

// get decodes a JSON document.
func (c *providerClient) get(ctx context.Context, address string, into any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s has answered with status %d", request.URL.Redacted(), response.StatusCode)
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxDocument)).Decode(into); err != nil {
		return fmt.Errorf("read %s: %w", request.URL.Redacted(), err)
	}
	return nil
}

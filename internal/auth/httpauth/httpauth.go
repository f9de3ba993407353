// Package httpauth is the login back end that asks a web service, in the protocol of
// RabbitMQ's HTTP back end. Any goroutine but an event loop may call it.
package httpauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/tlsclient"
)

const maxReply = 64 << 10

// Options configure the back end.
type Options struct {
	UserURL, VHostURL, ResourceURL, TopicURL string
	// Post sends the parameters as a form, and not in the URL.
	Post bool
	// Timeout is for a whole question, and ConnectTimeout for the part that connects.
	Timeout, ConnectTimeout time.Duration
	TLS                     tlsclient.Options
}

// Backend implements auth.Backend.
type Backend struct {
	options Options
	// A storm of logins must not make those who are logged in wait.
	logins, checks auth.Limits
	client         http.Client
}

// New reads the TLS files. It does not connect.
func New(o Options) (*Backend, error) {
	tlsConfig, err := o.TLS.Config()
	if err != nil {
		return nil, err
	}
	logins, checks := auth.NewLimits(o.Timeout, auth.DefaultConcurrency), auth.NewLimits(o.Timeout, auth.DefaultConcurrency)
	return &Backend{options: o, logins: logins, checks: checks, client: http.Client{
		Transport: &http.Transport{
			DialContext: (&net.Dialer{Timeout: o.ConnectTimeout}).DialContext, TLSClientConfig: tlsConfig, TLSHandshakeTimeout: o.Timeout,
			MaxConnsPerHost: 2 * auth.DefaultConcurrency, MaxIdleConnsPerHost: auth.DefaultConcurrency, IdleConnTimeout: time.Minute,
		},
		// A redirect would take the password to a place that the operator has not named.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Close closes the connections that are kept for later questions.
func (b *Backend) Close() { b.client.CloseIdleConnections() }

// Login implements part of auth.Backend.
func (b *Backend) Login(ctx context.Context, c auth.Credentials) (auth.Principal, error) {
	form := url.Values{"username": {c.Name}}
	if c.Proof != auth.ByCertificate {
		form.Set("password", c.Password)
	}
	tags, err := b.ask(ctx, b.logins, b.options.UserURL, form)
	if err != nil {
		return auth.Principal{}, err
	}
	if c.Authenticated != nil {
		tags = nil // as in RabbitMQ, they are then the first back end's to give
	}
	return auth.Principal{Name: c.Name, Tags: tags}, nil
}

// Check implements part of auth.Backend.
func (b *Backend) Check(ctx context.Context, p *auth.Principal, r auth.Request) error {
	address := b.options.VHostURL
	form := url.Values{"username": {p.Name}, "vhost": {r.VHost}, "tags": {strings.Join(p.Tags, " ")}}
	if r.Resource == auth.VHost {
		form.Set("ip", cmp.Or(p.From.Addr(), netip.IPv4Unspecified()).String()) // a link has no address
	} else {
		address = b.options.ResourceURL
		form.Set("resource", r.Resource.String())
		form.Set("name", r.Name)
		form.Set("permission", r.Access.String())
	}
	if r.Resource == auth.Topic {
		address = b.options.TopicURL
		form.Set("routing_key", r.Key)
		form.Set("variable_map.username", p.Name)
		form.Set("variable_map.vhost", r.VHost)
	}
	rest, err := b.ask(ctx, b.checks, address, form)
	if len(rest) > 0 {
		return errUnclear
	}
	return err
}

// RestrictsKeys implements part of auth.Backend.
func (*Backend) RestrictsKeys(*auth.Principal, string) bool { return true }

// errUnclear does not quote the reply, which may repeat the password.
var errUnclear = errors.New("the reply is neither allow nor deny")

// ask returns the words that follow allow.
func (b *Backend) ask(ctx context.Context, limits auth.Limits, address string, form url.Values) (rest []string, err error) {
	var reply []byte
	err = limits.Do(ctx, func(ctx context.Context) (err error) {
		reply, err = b.send(ctx, address, form)
		return err
	})
	switch words := strings.Fields(strings.ToLower(strings.TrimPrefix(string(reply), "\ufeff"))); {
	case err != nil:
		return nil, err
	case len(words) > 0 && words[0] == "allow":
		return words[1:], nil
	case len(words) > 0 && words[0] == "deny":
		return nil, auth.ErrDenied
	}
	return nil, errUnclear
}

func (b *Backend) send(ctx context.Context, address string, form url.Values) ([]byte, error) {
	method, body := http.MethodGet, ""
	switch {
	case b.options.Post:
		method, body = http.MethodPost, form.Encode()
	case strings.Contains(address, "?"):
		address += "&" + form.Encode()
	default:
		address += "?" + form.Encode()
	}
	request, err := http.NewRequestWithContext(ctx, method, address, strings.NewReader(body))
	if err != nil {
		return nil, withoutURL(err)
	}
	if b.options.Post {
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		// A question may be repeated if the service has just closed a kept connection. The header is not sent.
		request.Header["Idempotency-Key"] = nil
	}
	response, err := b.client.Do(request)
	if err != nil {
		return nil, withoutURL(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusCreated {
		return nil, fmt.Errorf("the service has answered with status %d", response.StatusCode)
	}
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	if len(reply) > maxReply {
		return nil, errUnclear
	}
	return reply, err
}

// withoutURL drops the part of an error that has the query, and so the password.
func withoutURL(err error) error {
	if outer, ok := errors.AsType[*url.Error](err); ok {
		return outer.Err
	}
	return err
}

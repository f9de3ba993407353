package migrate

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/ctlsock"
	"github.com/stowmq/stowmq/internal/version"
)

const (
	httpPatience = 2 * time.Minute
	maxAnswer    = 256 << 20
	maxErrorBody = 4 << 10
	// maxRequests bounds those that the followers of many queues make at once.
	maxRequests = 8
)

// peer is one of the two brokers.
type peer struct {
	addresses
	// flag names it in errors.
	flag string
	// place is where it is, without a password.
	place  string
	tls    *tls.Config
	client *http.Client
	// label is the name of this run's connections to it.
	label string
	// rabbit is nil for StowMQ.
	rabbit *rabbitMQ
	access access
	pool   pool

	overview struct {
		Product       string     `json:"product_name"`
		Version       string     `json:"product_version"`
		Release       string     `json:"rabbitmq_version"`
		ExchangeTypes []named    `json:"exchange_types"`
		Node          string     `json:"node"`
		Listeners     []listener `json:"listeners"`
	}
}

type listener struct {
	Node     string `json:"node"`
	Protocol string `json:"protocol"`
	Address  string `json:"ip_address"`
	Port     int    `json:"port"`
}

func newPeer(flag, place string, a addresses, transport *http.Transport) *peer {
	transport.MaxConnsPerHost, transport.MaxIdleConnsPerHost = maxRequests, maxRequests
	return &peer{
		access: access{admitted: make(map[string]bool)}, pool: pool{byVHost: make(map[string]*vhostConns)},
		addresses: a, flag: flag, place: place, tls: transport.TLSClientConfig.Clone(), label: "stowmq migrate " + rand.Text()[:10],
		client: &http.Client{
			Transport: transport, Timeout: httpPatience,
			// A redirected POST would turn into a GET, and seem to have worked.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

func remotePeer(flag string, e Endpoint) (*peer, error) {
	a, err := e.resolve(flag)
	if err != nil {
		return nil, err
	}
	config, err := e.tlsConfig()
	if err != nil {
		return nil, fmt.Errorf("TLS for %s: %w", flag, err)
	}
	return newPeer(flag, a.http.Scheme+"://"+a.http.Host+a.http.Path, a, &http.Transport{TLSClientConfig: config}), nil
}

// findPeer returns the local broker for an endpoint that has no URL.
func findPeer(flag string, e Endpoint, dataDir string) (*peer, error) {
	if e.URL != "" {
		return remotePeer(flag, e)
	}
	return newPeer(flag, dataDir, addresses{http: &url.URL{Scheme: "http", Host: "localhost"}}, &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return ctlsock.Dial(ctx, dataDir) },
	}), nil
}

func (p *peer) String() string {
	return fmt.Sprintf("%s %s at %s", cmp.Or(p.overview.Product, "RabbitMQ"), cmp.Or(p.overview.Version, p.overview.Release), p.place)
}

func (p *peer) isStowMQ() bool { return p.overview.Product == version.Product }

// isLocal tells whether the API is reached through the control socket, which needs no login.
func (p *peer) isLocal() bool { return p.http.User == nil }

func (p *peer) isCluster(ctx context.Context) (bool, error) {
	var nodes []named
	if err := p.get(ctx, path("nodes")+"?columns=name", &nodes); err != nil {
		return false, fmt.Errorf("%s: list the nodes: %w", p.flag, err)
	}
	return len(nodes) > 1, nil
}

// greet learns what the broker is, and where it takes AMQP.
func (p *peer) greet(ctx context.Context) (err error) {
	if err := p.get(ctx, path("overview"), &p.overview); err != nil {
		return fmt.Errorf("%s: management API at %s: %w", p.flag, p.place, err)
	}
	if !p.isStowMQ() {
		p.rabbit, err = newRabbitMQ(p.overview.Release, p.overview.ExchangeTypes)
		if err != nil {
			return fmt.Errorf("%s: management API at %s: %w", p.flag, p.place, err)
		}
	}
	if p.amqp != nil {
		return nil
	}
	// What was given for TLS is never sent in the clear.
	scheme, protocol := "amqp", "amqp"
	if p.http.Scheme == "https" {
		scheme, protocol = "amqps", "amqp/ssl"
	}
	for _, l := range p.overview.Listeners {
		if l.Protocol != protocol || l.Node != p.overview.Node {
			continue
		}
		host := p.http.Hostname()
		if ip := net.ParseIP(l.Address); p.isLocal() && ip != nil && !ip.IsUnspecified() {
			host = l.Address
		}
		p.amqp = &url.URL{Scheme: scheme, Host: net.JoinHostPort(host, strconv.Itoa(l.Port)), User: p.http.User}
		return nil
	}
	if p.isLocal() {
		return fmt.Errorf("the broker in %s has no plain AMQP listener: name it with %s amqps://USER@HOST", p.place, p.flag)
	}
	return fmt.Errorf("%s shows no %s listener: give the AMQP address as %s-amqp URL, and log in as an administrator", p.place, protocol, p.flag)
}

func path(segments ...string) (joined string) {
	for _, s := range segments {
		joined += "/" + url.PathEscape(s)
	}
	return "/api" + joined
}

// refusal is an HTTP answer other than success.
type refusal struct {
	status int
	text   string
}

func (r *refusal) Error() string { return r.text }

func isMissing(err error) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.status == http.StatusNotFound
}

func (p *peer) get(ctx context.Context, target string, answer any) error {
	return p.call(ctx, http.MethodGet, target, nil, answer)
}

func (p *peer) export(ctx context.Context, into any) error {
	if err := p.get(ctx, path("definitions"), into); err != nil {
		return fmt.Errorf("%s: export the definitions: %w", p.flag, err)
	}
	return nil
}

// call sends and receives JSON. body and answer may be nil.
func (p *peer) call(ctx context.Context, method, target string, body, answer any) (err error) {
	var data []byte
	if body != nil {
		data, err = json.Marshal(body)
		if err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, p.http.Scheme+"://"+p.http.Host+p.http.EscapedPath()+target, bytes.NewReader(data))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if !p.isLocal() {
		password, _ := p.http.User.Password()
		request.SetBasicAuth(p.http.User.Username(), password)
	}
	response, err := p.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return p.explain(response)
	}
	if answer == nil {
		return nil
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(answer); err != nil {
		return fmt.Errorf("the answer is not the management API's: %w", err)
	}
	return nil
}

func (p *peer) explain(response *http.Response) error {
	var body struct{ Reason string }
	_ = json.NewDecoder(io.LimitReader(response.Body, maxErrorBody)).Decode(&body) // some refusals have only a status
	text := response.Status
	if body.Reason != "" {
		text += " (" + body.Reason + ")"
	}
	if response.StatusCode == http.StatusUnauthorized {
		text += fmt.Sprintf(": user '%s' needs the right password and the tag administrator", p.http.User.Username())
	}
	return &refusal{response.StatusCode, text}
}

// dial opens an AMQP connection with further client properties.
func (p *peer) dial(ctx context.Context, vhost string, properties amqp091.Table) (*amqp091.Connection, error) {
	if err := p.admit(ctx, vhost); err != nil {
		return nil, fmt.Errorf("%s: get access to vhost '%s': %w", p.flag, vhost, err)
	}
	properties["product"], properties["connection_name"] = version.Product, p.label
	conn, err := amqp091.DialConfig(p.amqp.String(), amqp091.Config{Vhost: vhost, Properties: properties, TLSClientConfig: p.tls.Clone()})
	if err != nil {
		p.doubtAdmission(vhost)
		return nil, fmt.Errorf("%s: AMQP at %s, as user '%s' in vhost '%s': %w", p.flag, p.amqp.Host, p.amqp.User.Username(), vhost, err)
	}
	return conn, nil
}

// serves tells whether a StowMQ broker, on any of its nodes, has a connection of this name.
func (p *peer) serves(ctx context.Context, label string) (bool, error) {
	type connection struct {
		Label string `json:"user_provided_name"`
	}
	var all []connection
	if err := p.get(ctx, path("connections")+"?columns=user_provided_name", &all); err != nil {
		return false, fmt.Errorf("%s: list connections: %w", p.flag, err)
	}
	return slices.Contains(all, connection{label}), nil
}

// checkSame makes sure that an AMQP connection leads to the broker that the
// management API describes. RabbitMQ lists connections too late for that.
func (p *peer) checkSame(ctx context.Context, conn *amqp091.Connection) (err error) {
	var same bool
	if p.isStowMQ() {
		same, err = p.serves(ctx, p.label)
	} else {
		var cluster named // an import may have renamed it since the overview
		err = p.get(ctx, path("cluster-name"), &cluster)
		same = conn.Properties["cluster_name"] == cluster.Name && conn.Properties["product"] != version.Product
	}
	if err != nil {
		return err
	}
	if !same {
		return fmt.Errorf("AMQP at %s and the management API at %s are different brokers: give both addresses, with %s and %[3]s-amqp or %[3]s-http",
			p.amqp.Host, p.place, p.flag)
	}
	return nil
}

//go:build parity

package parity

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

// prefix begins the name of all that a test makes outside a vhost of its own. Whatever has it is removed when the test ends.
const prefix = "stowmq-parity"

// patience bounds every wait. It is only ever reached by a failing test.
const patience = 2 * time.Minute

func TestMain(m *testing.M) { proc.Main(m) }

// broker is one of the two that are compared.
type broker struct {
	product string
	node    string
	// api and amqp have an administrator's login, and no path.
	api, amqp url.URL
}

// pair is the RabbitMQ that was given and a StowMQ of the test's own.
type pair struct {
	rabbit, stow *broker
	process      *proc.Broker
}

// startEmptyPair starts a StowMQ. The RabbitMQ is shared, so a test that calls this may not be parallel.
func startEmptyPair(t *testing.T, options proc.Options) *pair {
	p := &pair{rabbit: givenRabbitMQ(t), process: proc.Start(t, options)}
	p.stow = &broker{product: "StowMQ", api: parseURL(t, p.process.HTTPURL), amqp: parseURL(t, p.process.URL)}
	p.stow.api.User = p.stow.amqp.User

	p.rabbit.sweep(t) // a run that was killed has left its objects
	t.Cleanup(func() { p.rabbit.sweep(t) })
	for _, b := range p.both() {
		var overview struct{ Node string }
		b.get(t, "/api/overview", &overview)
		b.node = overview.Node
	}
	return p
}

// startPair is startEmptyPair, and gives both brokers the same objects and traffic.
func startPair(t *testing.T, options proc.Options) *pair {
	p := startEmptyPair(t, options)
	vhost = fmt.Sprint(prefix, "-", time.Now().UnixMilli())
	for _, b := range p.both() {
		b.declareObjects(t)
		b.sendTraffic(t)
	}
	for _, b := range p.both() {
		b.awaitStatistics(t)
	}
	return p
}

func (p *pair) both() []*broker { return []*broker{p.rabbit, p.stow} }

// setting returns a variable of the environment that the test cannot do without.
func setting(t *testing.T, name string) string {
	t.Helper()
	value := os.Getenv(name)
	if value == "" {
		t.Fatalf("%s is not set. Name a running RabbitMQ as internal/test/parity/doc.go describes, or let internal/test/parity/run start one.", name)
	}
	return value
}

func givenRabbitMQ(t *testing.T) *broker {
	api := parseURL(t, setting(t, "STOWMQ_PARITY_URL"))
	require.NotNil(t, api.User, "STOWMQ_PARITY_URL needs a login, as in http://guest:guest@localhost:15672")
	usual := url.URL{Scheme: "amqp", User: api.User, Host: net.JoinHostPort(api.Hostname(), "5672")}
	return &broker{product: "RabbitMQ", api: api, amqp: parseURL(t, cmp.Or(os.Getenv("STOWMQ_PARITY_AMQP_URL"), usual.String()))}
}

func parseURL(t *testing.T, text string) url.URL {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" {
		t.Fatal("a broker's URL must look like SCHEME://USER:PASSWORD@HOST:PORT") // the error would show the password
	}
	return url.URL{Scheme: u.Scheme, User: u.User, Host: u.Host}
}

// as returns the broker as one of the suite's users sees it.
func (b *broker) as(user string) *broker {
	view := *b
	view.api.User = url.UserPassword(user, password)
	view.amqp.User = view.api.User
	return &view
}

// answer is a response, read to its end.
type answer struct {
	status int
	header http.Header
	body   []byte
}

// request calls the HTTP API. The path is escaped, and may have a query.
func (b *broker) request(t *testing.T, method, path, body string) answer {
	t.Helper()
	return fetch(t, method, b.api.String()+path, body)
}

var client = http.Client{Timeout: patience, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

func fetch(t *testing.T, method, address, body string) answer {
	t.Helper()
	// The test's own context has ended by the time that it cleans up.
	request, err := http.NewRequestWithContext(context.WithoutCancel(t.Context()), method, address, strings.NewReader(body))
	require.NoError(t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return answer{response.StatusCode, response.Header, data}
}

// must is request for a call that has to succeed.
func (b *broker) must(t *testing.T, method, path, body string) []byte {
	t.Helper()
	a := b.request(t, method, path, body)
	require.Less(t, a.status, 300, "%s: %s %s: %s", b.product, method, path, a.body)
	return a.body
}

func (b *broker) get(t *testing.T, path string, into any) {
	t.Helper()
	require.NoError(t, json.Unmarshal(b.must(t, http.MethodGet, path, ""), into), "%s: %s", b.product, path)
}

// dial opens a connection that lasts until the test ends.
func (b *broker) dial(t *testing.T, vhost, name string) *amqp.Connection {
	t.Helper()
	properties := amqp.NewConnectionProperties()
	properties.SetClientConnectionName(name)
	connection, err := amqp.DialConfig(b.amqp.String(), amqp.Config{Vhost: vhost, Properties: properties})
	require.NoError(t, err, b.product)
	t.Cleanup(func() { _ = connection.Close() })
	return connection
}

func (b *broker) sweep(t *testing.T) {
	for _, kind := range []string{"/api/vhosts", "/api/users", "/api/global-parameters"} {
		var objects []struct{ Name string }
		b.get(t, kind, &objects)
		for _, object := range objects {
			if !strings.HasPrefix(object.Name, prefix) {
				continue
			}
			path := kind + "/" + url.PathEscape(object.Name)
			if kind == "/api/vhosts" {
				b.request(t, http.MethodDelete, path+"/deletion/protection", "")
			}
			b.must(t, http.MethodDelete, path, "")
		}
	}
}

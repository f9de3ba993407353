package logins

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// login is a name and a password. One without a name is a bearer token over HTTP.
type login struct{ name, password string }

var guest = login{"guest", "guest"}

type rig struct {
	*require.Assertions
	t      *testing.T
	broker *servertest.Broker
	log    *logBuffer
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func writeFile(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// configured gives a server the logins of a rabbitmq.conf.
func configured(t *testing.T, conf string, log *logBuffer) func(*server.Server) {
	cfg, _, err := config.Load(config.Sources{Files: []string{writeFile(t, "rabbitmq.conf", conf)}, Getenv: func(string) string { return "" }})
	require.NoError(t, err)
	return func(s *server.Server) {
		s.Config.Logins = cfg.Logins
		s.Logger = slog.New(slog.NewTextHandler(io.MultiWriter(log, t.Output()), &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
}

func start(t *testing.T, conf string) *rig {
	log := new(logBuffer)
	return &rig{require.New(t), t, servertest.Start(t, configured(t, conf, log)), log}
}

func (r *rig) url(as login, vhost string) string {
	return "amqp://" + url.UserPassword(as.name, as.password).String() + "@" + r.broker.Addr + "/" + url.PathEscape(vhost)
}

func (r *rig) dial(as login) *amqptest.Client {
	r.t.Helper()
	return amqptest.Dial(r.t, r.url(as, "/"))
}

var errLogin, errVHost = errors.New("the login is refused"), errors.New("the vhost is refused")

// enter connects and leaves again.
func (r *rig) enter(as login, vhost string) error {
	conn, err := amqp.DialConfig(r.url(guest, vhost), amqp.Config{SASL: []amqp.Authentication{&amqp.PlainAuth{Username: as.name, Password: as.password}}})
	switch refusal, isRefusal := errors.AsType[*amqp.Error](err); {
	case err == nil:
		return conn.Close()
	case isRefusal && strings.Contains(refusal.Reason, "Login was refused"):
		return errLogin
	case isRefusal && strings.Contains(refusal.Reason, "vhost"):
		return errVHost
	}
	return err
}

// call takes a method and a path under /api/.
func (r *rig) call(as login, request, body string) (status int, answer string) {
	r.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(r.t.Context(), method, r.broker.HTTPURL+"/api/"+path, strings.NewReader(body))
	r.NoError(err)
	req.Close = true
	req.SetBasicAuth(as.name, as.password)
	if as.name == "" {
		req.Header.Set("Authorization", "Bearer "+as.password)
	}
	response, err := http.DefaultClient.Do(req)
	r.NoError(err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	r.NoError(err)
	return response.StatusCode, string(data)
}

func (r *rig) want(status int, as login, request, body string) string {
	r.t.Helper()
	got, answer := r.call(as, request, body)
	r.Equal(status, got, "%s: %s", request, answer)
	return answer
}

func (r *rig) get(as login, path string) string {
	r.t.Helper()
	return r.want(http.StatusOK, as, "GET "+path, "")
}

// addNamesake makes an internal user named ann, who may do everything.
func (r *rig) addNamesake() {
	r.want(http.StatusCreated, guest, "PUT users/ann", `{"password":"internal","tags":"administrator"}`)
	r.want(http.StatusCreated, guest, "PUT permissions/%2F/ann", `{"configure":".*","write":".*","read":".*"}`)
}

// refused runs something on a new channel, which must be closed with 403 for it, and returns the text.
func (r *rig) refused(c *amqptest.Client, act func(*amqptest.Client)) string {
	r.t.Helper()
	ch := c.Sibling()
	act(ch)
	reason := ch.CloseReason()
	r.Equal(amqp.AccessRefused, reason.Code, reason.Reason)
	return reason.Reason
}

func declaring(queue string, args amqp.Table) func(*amqptest.Client) {
	return func(c *amqptest.Client) { _, _ = c.QueueDeclare(queue, true, false, false, false, args) }
}

func publishing(exchange, key string) func(*amqptest.Client) {
	return func(c *amqptest.Client) { _ = c.Publish(exchange, key, false, false, amqp.Publishing{}) }
}

func (r *rig) awaitLog(part string) {
	r.t.Helper()
	r.True(amqptest.Eventually(func() bool { return strings.Contains(r.log.String(), part) }), "the log lacks %q", part)
}

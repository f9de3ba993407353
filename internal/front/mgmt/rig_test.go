package mgmt_test

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/ctlsock"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// rig is a broker and one user of it, whose password is their name.
type rig struct {
	*require.Assertions
	t      testing.TB
	broker *servertest.Broker
	user   string
	client *http.Client
}

func newRig(t testing.TB, options ...func(*server.Server)) *rig {
	t.Helper()
	transport := new(http.Transport)
	r := &rig{require.New(t), t, servertest.Start(t, options...), "guest", &http.Client{Transport: transport}}
	t.Cleanup(transport.CloseIdleConnections)
	return r
}

func (r *rig) restart() {
	r.t.Helper()
	r.NoError(r.broker.Stop())
	dir := r.broker.Config.DataDir
	*r.broker = *servertest.Start(r.t, func(s *server.Server) { s.Config.DataDir = dir })
}

func (r *rig) as(user string) *rig {
	other := *r
	other.user = user
	return &other
}

func (r *rig) asOperator() *rig {
	other := r.as("")
	other.client = &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return ctlsock.Dial(ctx, r.broker.Config.DataDir)
		},
	}}
	return other
}

// addUser lets a new user do anything in the default vhost.
func (r *rig) addUser(name, tags string) *rig {
	r.t.Helper()
	r.want(201, "PUT users/"+name, `{"password":"`+name+`","tags":"`+tags+`"}`)
	r.want(201, "PUT permissions/%2F/"+name, `{"configure":".*","write":".*","read":".*"}`)
	return r.as(name)
}

func (r *rig) url(vhost string) string {
	return "amqp://" + r.user + ":" + r.user + "@" + r.broker.Addr + "/" + vhost
}

func (r *rig) dial() *amqptest.Client {
	r.t.Helper()
	return amqptest.Dial(r.t, r.url(""))
}

func (r *rig) canConnect(vhost string) bool {
	conn, err := amqp.Dial(r.url(vhost))
	return err == nil && conn.Close() == nil
}

type answer struct {
	status int
	header http.Header
	body   string
}

// do sends "METHOD path", where a relative path is under /api/. Headers are names and values in turn.
func (r *rig) do(request, body string, headers ...string) answer {
	r.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	if !strings.HasPrefix(path, "/") {
		path = "/api/" + path
	}
	req, err := http.NewRequestWithContext(r.t.Context(), method, r.broker.HTTPURL+path, strings.NewReader(body))
	r.NoError(err)
	if r.user != "" {
		req.SetBasicAuth(r.user, r.user)
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	res, err := r.client.Do(req)
	r.NoError(err)
	defer res.Body.Close()
	data, err := io.ReadAll(res.Body)
	r.NoError(err)
	return answer{res.StatusCode, res.Header, string(data)}
}

func (r *rig) want(status int, request, body string, headers ...string) answer {
	r.t.Helper()
	a := r.do(request, body, headers...)
	r.Equal(status, a.status, "%s as %s: %s", request, r.user, a.body)
	return a
}

func (r *rig) wantJSON(path, expected string) {
	r.t.Helper()
	r.JSONEq(expected, r.want(200, "GET "+path, "").body, path)
}

func decode[T any](r *rig, a answer) (value T) {
	r.t.Helper()
	r.NoError(json.Unmarshal([]byte(a.body), &value), a.body)
	return value
}

func (r *rig) names(path string) (names []string) {
	r.t.Helper()
	for _, item := range decode[[]struct{ Name string }](r, r.want(200, "GET "+path, "")) {
		names = append(names, item.Name)
	}
	return names
}

func (r *rig) await(what string, condition func() bool) {
	r.t.Helper()
	r.True(amqptest.Eventually(condition), what)
}

func message(key, payload string) string {
	return `{"routing_key":"` + key + `","payload":"` + payload + `","payload_encoding":"string","properties":{}}`
}

func take(count, mode string) string {
	return `{"count":` + count + `,"ackmode":"` + mode + `","encoding":"auto"}`
}

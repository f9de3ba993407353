package mgmt

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/links"
)

// failure is an error as the API reports it. One without a kind has no body.
type failure struct {
	status       int
	kind, reason string
}

func (f *failure) Error() string { return f.reason }

var (
	errNotFound      = &failure{http.StatusNotFound, "Object Not Found", "Not Found"}
	errCrossSite     = &failure{http.StatusForbidden, "forbidden", "Requests from other sites may not change anything"}
	errSilentBackend = unavailable("The login back end has not answered")
	errShuttingDown  = unavailable("The broker is shutting down")
)

func badRequest(format string, args ...any) error {
	return &failure{http.StatusBadRequest, "bad_request", fmt.Sprintf(format, args...)}
}

func refused(reason string) error { return &failure{http.StatusUnauthorized, "not_authorised", reason} }

func unavailable(reason string) error {
	return &failure{http.StatusServiceUnavailable, "service_unavailable", reason}
}

func missingField(name string) error { return badRequest("key_missing: %s", name) }

// translate gives the broker's errors their HTTP meaning.
func translate(err error) error {
	if e, ok := errors.AsType[*peer.CallError](err); ok {
		return unavailable(e.Text)
	}
	if e, ok := errors.AsType[*links.InvalidError](err); ok {
		return badRequest("%v", e)
	}
	if e, ok := errors.AsType[broker.ConflictError](err); ok {
		return &failure{http.StatusConflict, "conflict", e.Error()}
	}
	e, ok := errors.AsType[*amqp.Error](err)
	if !ok {
		return err
	}
	switch e.Code {
	case amqp.AccessRefused, amqp.NotAllowed:
		return refused(e.Detail)
	case amqp.NotFound:
		return &failure{http.StatusNotFound, "not_found", e.Detail}
	case amqp.InternalError, amqp.ConnectionForced:
		return unavailable(e.Detail)
	}
	return badRequest("%s", withChoices(e.Detail))
}

func asFailure(err error) *failure {
	if f, ok := errors.AsType[*failure](translate(err)); ok {
		return f
	}
	return &failure{http.StatusInternalServerError, "internal_server_error", err.Error()}
}

func (c *call) fail(err error) {
	f := asFailure(err)
	if f.status == http.StatusInternalServerError {
		c.Logger.Error("HTTP request failed", "method", c.r.Method, "path", c.r.URL.Path, "error", err)
	}
	if f.kind == "" {
		c.w.WriteHeader(f.status)
		return
	}
	_ = c.send(f.status, mgmtapi.Error{Error: f.kind, Reason: f.reason}) // strings always encode
}

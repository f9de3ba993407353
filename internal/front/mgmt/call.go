package mgmt

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/cluster/link"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/preview"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// The limits on a request's body.
const (
	maxBody            = 1 << 20
	maxPublishBody     = 32 << 20
	maxDefinitionsBody = 64 << 20
)

// call is one request. Its handler either answers or returns an error.
type call struct {
	*API
	w     http.ResponseWriter
	r     *http.Request
	query url.Values
	// params are the path's named segments.
	params map[string]string
	// state is what was declared when the request arrived.
	state *topology.State
	// user is nil for a scraper who has not logged in.
	user       *auth.Principal
	isOperator bool
	// permitted has what the user's back end has said about vhosts, until backendFailure.
	permitted      map[string]bool
	backendFailure error

	// heedsDryRun is set if the route is one of ownDryRuns.
	dryRun, heedsDryRun bool
	// review is nil unless the call is a dry run or names a plan. preview is what it has found.
	review  *broker.Review
	preview *preview.Preview
}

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
	if e, ok := errors.AsType[*link.CallError](err); ok {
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

func (c *call) send(status int, body any) error {
	// A total that lacks some vhosts would pass for a whole one.
	if c.backendFailure != nil && status == http.StatusOK {
		return errSilentBackend
	}
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/json")
	c.w.Header().Set("Content-Length", strconv.Itoa(len(encoded)))
	c.w.WriteHeader(status)
	_, _ = c.w.Write(encoded) // there is no one left to tell
	return nil
}

// show answers with the columns of view that were asked for.
func (c *call) show(view any) error { return c.send(http.StatusOK, c.columns().pick(view)) }

// showFound answers with the view of something that a lookup may have missed.
func showFound[T, V any](c *call, found *T, view func(*T) V) error {
	if found == nil {
		return errNotFound
	}
	return c.show(view(found))
}

// find returns the record that has the same key as r, or nil.
func find[R topology.Record](c *call, r R) R {
	found, _ := c.state.Find(r).(R)
	return found
}

// done answers a change that has no body to return, unless it failed.
func (c *call) done(created bool, err error) error {
	switch {
	case err != nil:
		return err
	case c.dryRun: // the handler has found nothing to do
		return c.send(http.StatusOK, preview.Nothing())
	case created:
		c.w.WriteHeader(http.StatusCreated)
	default:
		c.w.WriteHeader(http.StatusNoContent)
	}
	return nil
}

// save adds or replaces records, all or none, and answers.
func (c *call) save(records ...topology.Record) error {
	created := true
	// Only a link needs to know, and a back end cannot be asked during the change.
	var setter topology.Setter
	if slices.ContainsFunc(records, definesLink) {
		var err error
		setter, err = c.setter()
		if err != nil {
			return err
		}
	}
	for _, r := range records {
		if err := c.checkLinkLogins(r, setter); err != nil {
			return err
		}
	}
	err := c.change(func(plan *topology.Plan) error {
		for _, r := range records {
			created = created && plan.Find(r) == nil
			if err := plan.Put(r); err != nil {
				return err
			}
			if p, ok := r.(*topology.Parameter); ok {
				if err := plan.Permit(p, setter); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return c.done(created, err)
}

// checkLinkLogins tries the passwords that a link has for this broker, so that a wrong one is refused at once.
func (c *call) checkLinkLogins(r topology.Record, setter topology.Setter) error {
	if !definesLink(r) {
		return nil
	}
	p := r.(*topology.Parameter)
	uris, _ := links.Check(p.Component, p.Name, p.Value) // the plan reports any fault
	for _, uri := range uris {
		if uri.IsLocal() {
			if _, err := c.Broker.LinkUser(c.r.Context(), uri, setter); err != nil {
				return err
			}
		}
	}
	return nil
}

func definesLink(r topology.Record) bool {
	p, ok := r.(*topology.Parameter)
	return ok && links.IsLink(p.Component)
}

func putAll(plan *topology.Plan, records []topology.Record) error {
	for _, r := range records {
		if err := plan.Put(r); err != nil {
			return err
		}
	}
	return nil
}

// remove deletes the records that have the same keys as these, and answers.
func (c *call) remove(records ...topology.Record) error {
	return c.done(false, c.change(func(plan *topology.Plan) error {
		for _, r := range records {
			plan.Delete(r)
		}
		if len(plan.Changes) == 0 {
			return errNotFound
		}
		return nil
	}))
}

func (c *call) flag(name string) bool { return c.query.Get(name) == "true" }

func (c *call) body(limit int64) ([]byte, error) {
	data, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, limit))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, &failure{http.StatusRequestEntityTooLarge, "bad_request", fmt.Sprintf("The body is larger than %d bytes", limit)}
	}
	if err != nil {
		return nil, badRequest("cannot read the body: %v", err)
	}
	return data, nil
}

// read decodes the body into a struct, whatever its content type, since curl
// calls everything a form. An empty body sets nothing.
func (c *call) read(into any, limit int64) error {
	data, err := c.body(limit)
	if err != nil || len(bytes.TrimSpace(data)) == 0 {
		return err
	}
	if gjson.GetBytes(data, dryRunParam).Bool() && !c.dryRun && !c.heedsDryRun {
		return badRequest("dry_run belongs in the query, not in the body")
	}
	err = json.Unmarshal(data, into)
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		return badRequest("not_json")
	}
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if e.Field == "" {
			return badRequest("the body must be a JSON object")
		}
		return badRequest("'%s' cannot be a JSON %s", e.Field, e.Value)
	}
	if err != nil {
		return badRequest("%v", err)
	}
	return nil
}

// orNull has a zero value encoded as null.
func orNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// orEmpty keeps a list from being encoded as null.
func orEmpty[S ~[]E, E any](s S) S {
	if s == nil {
		return S{}
	}
	return s
}

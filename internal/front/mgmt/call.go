package mgmt

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker"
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
		return errDryRunInBody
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

// Package amqpmgmt answers the requests by which RabbitMQ's clients of AMQP 1.0 declare queues,
// exchanges and bindings, and renew their tokens. A request is a message that imitates HTTP.
//
// It only translates: what is allowed, and to whom, is decided by broker.Client, as for 0-9-1.
// It keeps no state, and knows nothing of the links that carry its messages.
package amqpmgmt

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/broker"
)

// maxRequestSize is the most bytes that a request may have. It is the room that a declaration has over 0-9-1 by default.
const maxRequestSize = 128 << 10

// request is a message, taken apart.
type request struct {
	client     *broker.Client
	id, body   amqp10.Value
	verb, path string
	// name is the second segment of the path, as it was sent.
	name, query string
}

// response has a status of HTTP and one encoded value, or none for null.
type response struct {
	status int
	body   []byte
}

var noContent = response{status: http.StatusNoContent}

// routes has "*" for the second segment of a path.
var routes = map[string]func(*request) (response, error){
	"GET /queues/*":             (*request).getQueue,
	"PUT /queues/*":             (*request).putQueue,
	"DELETE /queues/*":          (*request).deleteQueue,
	"DELETE /queues/*/messages": (*request).purgeQueue,
	"PUT /exchanges/*":          (*request).putExchange,
	"DELETE /exchanges/*":       (*request).deleteExchange,
	"GET /bindings":             (*request).getBindings,
	"POST /bindings":            (*request).postBinding,
	"DELETE /bindings/*":        (*request).deleteBinding,
}

// errToken does not say why, since the reason is for the operator.
var errToken = amqp.Errorf(amqp.NotAllowed, "Secret update failed")

// Serve takes the payload of a transfer, and returns that of the reply. It may wait for the disk,
// the cluster or a login back end, and so never runs on an event loop. There is an error in
// place of a reply only if a token is refused, which ends the connection.
func Serve(c *broker.Client, payload []byte) (reply []byte, fatal error) {
	r := request{client: c}
	var answer response
	err := r.parse(payload)
	if err == nil {
		answer, err = r.serve()
	}
	if errors.Is(err, errToken) {
		return nil, err
	}
	if err != nil {
		answer = responseTo(err)
	}
	return answer.encode(r.id), nil
}

func (r *request) parse(payload []byte) error {
	props, body, err := new(amqp.Splitter).Split(payload)
	if err != nil {
		return withStatus(http.StatusBadRequest, err)
	}
	var p amqp.Properties
	_ = p.Parse(props) // the splitter has made them
	r.id = p.Field(amqp.FieldMessageID)
	verb, _ := p.Field(amqp.FieldSubject).Text()
	target, _ := p.Field(amqp.FieldTo).Text()
	r.verb = string(verb)
	r.path, r.query, _ = strings.Cut(string(target), "?")
	switch {
	case len(payload) > maxRequestSize:
		return badRequest("a request may have %d bytes at most", maxRequestSize)
	case !p.Field(amqp.FieldReplyTo).Is("$me"):
		return badRequest("the reply-to of a request must be $me")
	case !p.HasEncodedBody():
		// Some clients send an empty body as data, and some a token.
		if len(body) > 0 {
			r.body = amqp10.ValueOf(amqp10.AppendBinary(nil, body))
		}
		return nil
	}
	_, r.body, _ = amqp10.ValueOf(body).Described()
	if err := r.body.Validate(); err != nil {
		return badRequest("%v", err)
	}
	return nil
}

func (r *request) serve() (response, error) {
	if r.verb == http.MethodPut && r.path == "/auth/tokens" {
		return r.putToken()
	}
	segments := strings.SplitN(r.path, "/", 4)
	if len(segments) > 2 {
		r.name, segments[2] = segments[2], "*"
	}
	handle := routes[r.verb+" "+strings.Join(segments, "/")]
	if handle == nil {
		return response{}, badRequest("there is no request %.10q %.100q", r.verb, r.path)
	}
	return handle(r)
}

func (r *request) putToken() (response, error) {
	token, ok := r.body.Bytes()
	if !ok {
		return response{}, badRequest("a token must be a binary, and is of type %s", r.body.Type())
	}
	if r.client.Renew(context.Background(), string(token)) != nil {
		return response{}, errToken
	}
	return noContent, nil
}

// unescapeName decodes the name of a queue or an exchange.
func unescapeName(escaped string) (string, error) {
	name, err := url.PathUnescape(escaped)
	if err != nil {
		return "", badRequest("%v", err)
	}
	return name, checkName(name)
}

// checkName refuses what no frame of 0-9-1 could hold, and what the broker would strip from a name.
func checkName(name string) error {
	if len(name) > amqp.MaxShortString || strings.ContainsAny(name, "\r\n") {
		return badRequest("bad name %.40q: it may have %d bytes at most, and no line feed or carriage return", name, amqp.MaxShortString)
	}
	return nil
}

// statusError is a refusal that has chosen its status.
type statusError struct {
	status int
	detail string
}

func (e *statusError) Error() string { return e.detail }

func badRequest(format string, args ...any) error {
	return &statusError{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

func withStatus(status int, err error) error { return &statusError{status, amqp.AsError(err).Detail} }

func hasCode(err error, code amqp.Code) bool { return err != nil && amqp.AsError(err).Code == code }

func responseTo(err error) response {
	if e, ok := errors.AsType[*statusError](err); ok {
		return response{e.status, amqp10.AppendString(nil, strings.ToValidUTF8(e.detail, "\uFFFD"))}
	}
	status := http.StatusBadRequest
	switch amqp.AsError(err).Code {
	case amqp.AccessRefused:
		status = http.StatusForbidden
	case amqp.NotFound:
		status = http.StatusNotFound
	case amqp.PreconditionFailed:
		status = http.StatusConflict
	case amqp.InternalError:
		status = http.StatusServiceUnavailable
	}
	return responseTo(withStatus(status, err))
}

func (r response) encode(requestID amqp10.Value) []byte {
	b := amqp10.BeginComposite(nil, amqp10.DescriptorProperties).Null().Null().Null().String(strconv.Itoa(r.status)).Null().Value(requestID).End()
	var version object
	version.text("http:response", "1.1")
	b = version.appendTo(amqp10.AppendDescriptor(b, amqp10.DescriptorApplicationProperties))
	return amqp10.AppendValue(amqp10.AppendDescriptor(b, amqp10.DescriptorValue), amqp10.ValueOf(r.body))
}

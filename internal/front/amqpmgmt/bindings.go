package amqpmgmt

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// newBinding takes the name of either a queue or an exchange for its destination.
func newBinding(source, queue, exchange, key string) (topology.Binding, error) {
	b := topology.Binding{Source: source, Destination: cmp.Or(queue, exchange), ToExchange: queue == "", RoutingKey: topology.Binary(key)}
	switch {
	case (queue == "") == (exchange == ""):
		return b, badRequest("a binding needs either a queue or an exchange for its destination")
	case len(key) > amqp.MaxShortString:
		return b, badRequest("a binding key may have %d bytes at most", amqp.MaxShortString)
	}
	return b, cmp.Or(checkName(b.Source), checkName(b.Destination))
}

func (r *request) postBinding() (response, error) {
	var source, queue, exchange, key string
	var args topology.Arguments
	err := fields{
		"source": shortText(&source), "destination_queue": shortText(&queue), "destination_exchange": shortText(&exchange),
		"binding_key": shortText(&key), "arguments": arguments(&args),
	}.read(r.body)
	if err != nil {
		return response{}, err
	}
	b, err := newBinding(source, queue, exchange, key)
	if err != nil {
		return response{}, err
	}
	b.Arguments = args
	err = r.client.Bind(b)
	if hasCode(err, amqp.NotFound) || hasCode(err, amqp.PreconditionFailed) {
		err = withStatus(http.StatusBadRequest, err)
	}
	return noContent, err
}

// bindingIn reads a query that names a binding's ends and key, and perhaps the digest of its arguments.
func bindingIn(query string) (b topology.Binding, digest string, err error) {
	values, err := url.ParseQuery(query)
	if err != nil {
		return b, "", badRequest("%v", err)
	}
	if !values.Has("src") || !values.Has("key") {
		return b, "", badRequest("a binding is named by src, dstq or dste, and key")
	}
	b, err = newBinding(values.Get("src"), values.Get("dstq"), values.Get("dste"), values.Get("key"))
	return b, values.Get("args"), err
}

func (r *request) getBindings() (response, error) {
	like, _, err := bindingIn(r.query)
	if err != nil {
		return response{}, err
	}
	found, err := r.client.BindingsLike(like)
	list, start := amqp10.BeginList(nil)
	for _, b := range found {
		kind := "queue"
		if b.ToExchange {
			kind = "exchange"
		}
		var o object
		o.text("source", b.Source)
		o.text("destination_"+kind, b.Destination)
		o.text("binding_key", string(b.RoutingKey))
		o.arguments(b.Arguments)
		o.text("location", fmt.Sprintf("/bindings/src=%s;dst%c=%s;key=%s;args=%s", amqp.EscapeSegment(b.Source), kind[0],
			amqp.EscapeSegment(b.Destination), amqp.EscapeSegment(string(b.RoutingKey)), b.Arguments.Digest()))
		list = o.appendTo(list)
	}
	return response{http.StatusOK, amqp10.EndElements(list, start, len(found))}, err
}

// segmentAsQuery keeps + and &, which stand for themselves in a path.
var segmentAsQuery = strings.NewReplacer(";", "&", "&", "%26", "+", "%2B")

func (r *request) deleteBinding() (response, error) {
	like, digest, err := bindingIn(segmentAsQuery.Replace(r.name))
	if err != nil {
		return response{}, err
	}
	if digest == "" {
		return noContent, r.client.Unbind(like)
	}
	found, err := r.client.BindingsLike(like)
	for _, b := range found {
		if b.Arguments.Digest() == digest {
			like.Arguments = b.Arguments
			return noContent, r.client.Unbind(like)
		}
	}
	return noContent, err
}

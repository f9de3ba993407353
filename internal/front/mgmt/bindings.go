package mgmt

import (
	"net/url"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/topology"
)

type bindingView struct {
	definitions.Binding
	PropertiesKey string `json:"properties_key"`
}

func viewBinding(b *topology.Binding) bindingView {
	return bindingView{definitions.FromBinding(b), propertiesKey(b)}
}

// propertiesKey tells a binding from the others between the same two ends.
func propertiesKey(b *topology.Binding) string {
	key := strings.ReplaceAll(url.QueryEscape(string(b.RoutingKey)), "~", "%7E")
	switch {
	case len(b.Arguments) > 0:
		return key + "~" + b.Arguments.Digest()
	case key == "":
		return "~"
	case key == "." || key == "..": // which a browser would take for a folder in a path
		return strings.Repeat("%2E", len(key))
	}
	return key
}

// defaultBinding is the one that each queue has from the default exchange.
func defaultBinding(q *topology.Queue) *topology.Binding {
	return &topology.Binding{VHost: q.VHost, Destination: q.Name, RoutingKey: topology.Binary(q.Name)}
}

func (c *call) defaultBindings(vhost string) (bindings []*topology.Binding) {
	for q := range c.state.Queues(vhost) {
		bindings = append(bindings, defaultBinding(q))
	}
	return bindings
}

func (c *call) bindingsTo(destination string, toExchange bool) (bindings []*topology.Binding) {
	vhost := c.params["vhost"]
	if q := c.state.Queue(vhost, destination); q != nil && !toExchange {
		bindings = append(bindings, defaultBinding(q))
	}
	return slices.AppendSeq(bindings, c.state.BindingsTo(vhost, destination, toExchange))
}

func listBindings(c *call) error {
	var bindings []*topology.Binding
	for _, vhost := range c.vhosts(c.mayEnter) {
		bindings = slices.AppendSeq(append(bindings, c.defaultBindings(vhost)...), c.state.Bindings(vhost))
	}
	return list(c, bindings, viewBinding)
}

func listBindingsFromExchange(c *call) error {
	vhost, source := c.params["vhost"], c.exchangeName("exchange")
	if source == "" {
		return list(c, c.defaultBindings(vhost), viewBinding)
	}
	return list(c, slices.Collect(c.state.Bindings(vhost, source)), viewBinding)
}

func listBindingsToExchange(c *call) error {
	return list(c, c.bindingsTo(c.exchangeName("exchange"), true), viewBinding)
}

func listBindingsToQueue(c *call) error {
	return list(c, c.bindingsTo(c.params["queue"], false), viewBinding)
}

// ends returns a binding with the source and destination in the path.
func (c *call) ends() (topology.Binding, error) {
	b := topology.Binding{VHost: c.params["vhost"], Source: c.exchangeName("source"), Destination: c.params["destination"]}
	switch c.params["kind"] {
	case "e":
		b.Destination, b.ToExchange = c.exchangeName("destination"), true
	case "q":
	default:
		return b, errNotFound
	}
	return b, nil
}

func (c *call) bindingsBetween() ([]*topology.Binding, error) {
	ends, err := c.ends()
	bindings := c.bindingsTo(ends.Destination, ends.ToExchange)
	return slices.DeleteFunc(bindings, func(b *topology.Binding) bool { return b.Source != ends.Source }), err
}

func listBindingsBetween(c *call) error {
	bindings, err := c.bindingsBetween()
	if err != nil {
		return err
	}
	return list(c, bindings, viewBinding)
}

// binding returns the binding in the path, or nil. Clients differ in whether
// they escape a properties key once more, and in how, so any spelling of the
// routing key will do.
func (c *call) binding() (found *topology.Binding) {
	bindings, err := c.bindingsBetween()
	if err != nil {
		return nil
	}
	wanted := c.params["key"]
	unescaped, malformed := url.QueryUnescape(wanted)
	for _, b := range bindings {
		key := propertiesKey(b)
		if key == wanted {
			return b
		}
		if bare, _ := url.QueryUnescape(key); bare == wanted || found == nil && malformed == nil && bare == unescaped {
			found = b
		}
	}
	return found
}

func getBinding(c *call) error { return showFound(c, c.binding(), viewBinding) }

func postBinding(c *call) error {
	b, err := c.ends()
	if err != nil {
		return err
	}
	var body definitions.Binding
	client, err := c.clientWith(&body)
	if err != nil {
		return err
	}
	b.RoutingKey, b.Arguments = topology.Binary(body.RoutingKey), topology.Arguments(body.Arguments)
	if err := client.Bind(b); err != nil {
		return err
	}
	c.w.Header().Set("Location", url.PathEscape(b.Destination)+"/"+url.QueryEscape(propertiesKey(&b)))
	return c.done(true, nil)
}

func deleteBinding(c *call) error {
	b := c.binding()
	if b == nil {
		return errNotFound
	}
	client, err := c.client()
	if err != nil {
		return err
	}
	return c.done(false, client.Unbind(*b))
}

package event

import (
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// parameter leaves out the value, which may hold anything.
func (d *describer) parameter(c topology.Change, p *topology.Parameter) {
	if p.IsPermit() {
		d.permit(c, p)
		return
	}
	d.parameters[p.Key()] = true
	e := Event{Kind: setOrCleared(c, ParameterSet, ParameterCleared), VHost: p.VHost, Name: p.Name, Class: d.classOf(c)}
	d.emit(e, ParameterDetails(p)...)
}

// permit is for a link that is set just as it was, which starts it anew with the actor's rights.
func (d *describer) permit(c topology.Change, permit *topology.Parameter) {
	if p := d.plan.Permitted(permit); c.New != nil && p != nil && !d.parameters[p.Key()] {
		d.emit(Event{Kind: LinkRestarted, VHost: p.VHost, Name: p.Name}, append(ParameterDetails(p), Flag("was_stopped", c.Old == nil))...)
	}
}

// ParameterDetails has a parameter's component, and for a link its source and
// destination. A link that is not valid does not run, and has neither.
func ParameterDetails(p *topology.Parameter) amqp.Table {
	details := amqp.Table{Text("component", p.Component)}
	switch p.Component {
	case links.ComponentShovel:
		if s, err := links.ParseShovel(p.Name, p.Value); err == nil {
			details = append(details, Table("source", shovelEnd(&s.Source)), Table("destination", shovelEnd(&s.Destination)), Text("ack_mode", string(s.AckMode)))
		}
	case links.ComponentUpstream:
		if u, err := links.ParseUpstream(p.VHost, links.Member{Upstream: p.Name}, p.Value); err == nil {
			details = append(details, Table("source", linkEnd(u.URIs, u.Queue, u.Exchange)), Text("ack_mode", string(u.AckMode)))
		}
	}
	return details
}

func shovelEnd(end *links.ShovelEnd) amqp.Table {
	t := linkEnd(end.URIs, end.Queue, "")
	if end.Address != "" {
		t = append(t, Text("address", end.Address))
	}
	if end.Exchange != nil {
		t = append(t, Text("exchange", *end.Exchange))
	}
	if end.Key != nil {
		t = append(t, Text("key", *end.Key))
	}
	return t
}

// linkEnd shows URIs as they print, which is without a login.
func linkEnd(uris []links.URI, queue, exchange string) amqp.Table {
	shown := make([]string, len(uris))
	for i, uri := range uris {
		shown[i] = uri.String()
	}
	t := amqp.Table{List("uris", shown)}
	if queue != "" {
		t = append(t, Text("queue", queue))
	}
	if exchange != "" {
		t = append(t, Text("exchange", exchange))
	}
	return t
}

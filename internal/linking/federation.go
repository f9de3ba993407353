package linking

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth/pattern"
	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// purposeArgument marks what an exchange link declares upstream. Such a queue is never federated.
const purposeArgument = "x-internal-purpose"

// listFederationLinks gives a queue or an exchange one for each upstream that its policy names.
func listFederationLinks(state *topology.State) (definitions []linkDefinition) {
	for v := range state.VHosts() {
		upstreams := slices.Collect(state.Parameters(v.Name, links.ComponentUpstream))
		if len(upstreams) == 0 {
			continue
		}
		f := federatedVHost{
			state: state, name: v.Name, upstreams: upstreams, chosen: make(map[policy.Federation][]upstream),
			policies: state.PolicySet(v.Name, func(string, error) {}), // the broker logs those that it skips
		}
		for q := range state.Queues(v.Name) {
			// A queue's link fetches while the queue is empty, which a stream is only once.
			if _, isALinks := q.Arguments.Table().Get(purposeArgument); !isALinks && !q.IsStream() {
				for _, link := range f.linksOf(q.Type, q.Name) {
					definitions = append(definitions, defineQueueLink(link, q))
				}
			}
		}
		for x := range state.Exchanges(v.Name) {
			if x.Name != "" && !x.Internal {
				for _, link := range f.linksOf(policy.Exchange, x.Name) {
					definitions = append(definitions, defineExchangeLink(link))
				}
			}
		}
	}
	return definitions
}

// federatedVHost is a vhost that has upstreams, during one listing.
type federatedVHost struct {
	state     *topology.State
	name      string
	upstreams []*topology.Parameter
	policies  *topology.PolicySet
	chosen    map[policy.Federation][]upstream
}

// upstream is one that a policy names.
type upstream struct {
	// Upstream is empty if the parameter is invalid.
	links.Upstream
	parameter *topology.Parameter
	// overrides is a set's settings for it, as text.
	overrides string
	fault     error
}

func (v *federatedVHost) linksOf(kind, name string) (found []federationLink) {
	applied := v.policies.Applied(kind, name)
	federation, _ := policy.FederationOf(applied.Definition) // an invalid one is shown as not in effect
	upstreams, isKnown := v.chosen[federation]
	if !isKnown {
		upstreams = v.choose(federation)
		v.chosen[federation] = upstreams
	}
	for i := range upstreams {
		found = append(found, federationLink{upstream: &upstreams[i], policy: applied.Policy, name: name})
	}
	return found
}

// choose passes over an upstream or a set that does not exist, as RabbitMQ does.
func (v *federatedVHost) choose(f policy.Federation) (chosen []upstream) {
	switch {
	case f.Key == policy.OneUpstream:
		if p := v.state.Parameter(v.name, links.ComponentUpstream, f.Value); p != nil {
			chosen = append(chosen, readUpstream(p, links.Member{Upstream: p.Name}))
		}
	case f.Key == policy.UpstreamPattern:
		return v.matching(f.Value)
	case f.Key == policy.UpstreamSet && f.Value == links.AllUpstreams:
		return v.matching("")
	case f.Key == policy.UpstreamSet:
		if set := v.state.Parameter(v.name, links.ComponentUpstreamSet, f.Value); set != nil {
			return v.membersOf(set)
		}
	}
	return chosen
}

func (v *federatedVHost) matching(expr string) (chosen []upstream) {
	names, err := pattern.Compile(expr)
	if err != nil {
		return v.undecided(fmt.Errorf("%s: %w", policy.UpstreamPattern, err))
	}
	for _, p := range v.upstreams {
		switch matches, err := names.Match(p.Name); {
		case err != nil:
			return v.undecided(fmt.Errorf("%s: %w", policy.UpstreamPattern, err))
		case matches:
			chosen = append(chosen, readUpstream(p, links.Member{Upstream: p.Name}))
		}
	}
	return chosen
}

// undecided returns all the upstreams as stopped, where a fault hides which are meant. So
// the fault is shown, and no link is taken for removed and has its queue deleted upstream.
func (v *federatedVHost) undecided(fault error) []upstream {
	all := v.matching("")
	for i := range all {
		all[i].fault = fault
	}
	return all
}

func (v *federatedVHost) membersOf(set *topology.Parameter) (chosen []upstream) {
	members, err := links.ParseUpstreamSet(set.Name, set.Value)
	if err != nil {
		return v.undecided(fmt.Errorf("the upstream set is invalid: %s", links.Reason(err)))
	}
	for _, m := range members {
		if p := v.state.Parameter(v.name, links.ComponentUpstream, m.Upstream); p != nil {
			u := readUpstream(p, m)
			if u.fault == nil && widensRights(m, &u) && !v.sharesRights(set, p) {
				u.fault = fmt.Errorf("the set %q changes whose messages the upstream reads or trusts, so it must be set again by the upstream's user, or with ctl", set.Name)
			}
			chosen = append(chosen, u)
		}
	}
	return chosen
}

// widensRights tells whether a set puts the rights of an upstream's user to a use that this
// user has not chosen. Another broker needs no such guard: whoever may write a set can read its URI.
func widensRights(m links.Member, u *upstream) bool {
	isRedirected := m.Settings["exchange"] != nil || m.Settings["queue"] != nil
	return isRedirected && slices.ContainsFunc(u.URIs, links.URI.IsLocal) || m.Settings["trust-user-id"] != nil && u.TrustsUserID
}

// sharesRights tells whether a set's user has all the rights that an upstream runs with, if it runs.
func (v *federatedVHost) sharesRights(set, upstream *topology.Parameter) bool {
	ofSet, isSetPermitted := v.state.PermitOf(set)
	ofUpstream, runs := v.state.PermitOf(upstream)
	isSameUser := ofSet.User == ofUpstream.User && ofSet.Principal().Authn == ofUpstream.Principal().Authn
	return !runs || isSetPermitted && (isSameUser || ofSet.Setter == topology.Operator)
}

func readUpstream(p *topology.Parameter, m links.Member) upstream {
	u := upstream{parameter: p, overrides: fmt.Sprintf("%q", m.Settings)}
	parsed, err := links.ParseUpstream(p.VHost, m, p.Value)
	if err != nil {
		u.fault = err
	} else {
		u.Upstream = *parsed
	}
	return u
}

// federationLink is what the links of queues and of exchanges share.
type federationLink struct {
	*upstream
	policy string
	// name is that of the federated queue or exchange.
	name string
}

func (f federationLink) vhost() string { return f.parameter.VHost }

// define returns all of a linkDefinition that the kinds share. source is the name upstream.
func (f federationLink) define(kind links.Kind, source string) linkDefinition {
	name := unambiguous(f.name) + " <- " + unambiguous(f.parameter.Name)
	if source != f.name {
		name += " (" + unambiguous(source) + ")"
	}
	d := linkDefinition{
		ID: links.ID{Kind: kind, VHost: f.vhost(), Name: name}, Parameter: f.parameter, Version: f.overrides + f.policy, Fault: f.fault,
		ReconnectDelay: f.ReconnectDelay,
		Federation:     links.FederationStatus{Upstream: f.parameter.Name, Policy: f.policy, ConsumerTag: f.ConsumerTag},
		Source:         links.EndStatus{Protocol: links.ProtocolAMQP091}, Destination: links.EndStatus{Protocol: links.ProtocolLocal},
	}
	isHere := func(uri links.URI) bool { return uri.IsLocal() && uri.VHost == f.vhost() }
	if d.Fault == nil && source == f.name && slices.ContainsFunc(f.URIs, isHere) {
		d.Fault = errors.New("it would read from what it feeds, and repeat or reorder its messages")
	}
	if len(f.URIs) > 0 {
		d.Source.URI = f.URIs[0].String()
	}
	return d
}

// unambiguous quotes a part of a link's name that could be taken for several.
func unambiguous(name string) string {
	if strings.ContainsAny(name, `<("`) {
		return strconv.Quote(name)
	}
	return name
}

func (f federationLink) connectionName() string {
	return fmt.Sprintf("Federation link (upstream: %s, policy: %s)", f.parameter.Name, f.policy)
}

// connect returns a route with both its ends, and the upstream's again.
func (f federationLink) connect(ctx context.Context, l *runningLink) (r relayRoute, upstream vhostEnd, err error) {
	r = relayRoute{Consumer: consumerOptions{Tag: f.ConsumerTag}, RelayOptions: mover.RelayOptions{AckMode: f.AckMode, Prefetch: f.Prefetch}}
	r.To, err = l.Connect(ctx, destinationSide, []links.URI{links.LocalURI(f.vhost())}, "")
	if err == nil {
		upstream, err = l.Connect(ctx, sourceSide, f.URIs, f.connectionName())
	}
	r.From = upstream
	return r, upstream, err
}

// editProperties has edit change a delivery's, and takes away a user_id that is not trusted.
// It returns what edit does, for a Rewrite.
func (f federationLink) editProperties(d *mover.Delivery, edit func(*amqp.Properties) bool) bool {
	var p amqp.Properties
	d.Fault = p.Parse(d.Props)
	if d.Fault != nil {
		return true
	}
	if !edit(&p) {
		return false
	}
	if !f.TrustsUserID {
		p.Clear(amqp.PropUserID)
	}
	d.Props = p.Append(nil)
	return true
}

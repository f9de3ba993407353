package durability

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// Traffic is what nodes have seen, by the id of the queue.
type Traffic map[uint64][]Sighting

// Check returns the findings of one vhost, by kind and then by id. An exclusive
// queue ends with its connection whatever is done, so it has none.
func Check(state *topology.State, vhost string, traffic Traffic, members Members) []Finding {
	// A policy that cannot be applied is not in force in the broker either.
	c := checker{state: state, policies: state.PolicySet(vhost, func(string, error) {}), nodes: state.Nodes(), members: members}
	for x := range state.Exchanges(vhost) {
		c.checkExchange(x)
	}
	for q := range state.Queues(vhost) {
		if q.Owner == 0 {
			c.checkQueue(q)
			c.checkMembers(object{queue, vhost, q.Name}, q)
			c.checkTraffic(object{queue, vhost, q.Name}, q, traffic[q.ID])
		}
	}
	for q := range state.HoldingQueues(vhost) {
		c.checkMembers(object{exchange, vhost, q.HoldsFor}, q)
		c.checkTraffic(object{exchange, vhost, q.HoldsFor}, q, traffic[q.ID])
	}
	for _, isOperator := range []bool{false, true} {
		for p := range state.Policies(isOperator, vhost) {
			c.checkPolicy(p)
		}
	}
	for b := range state.Bindings(vhost) {
		c.checkBinding(b)
	}
	slices.SortFunc(c.found, func(a, b Finding) int {
		return cmp.Or(slices.Index(kinds, a.Kind)-slices.Index(kinds, b.Kind), strings.Compare(a.ID, b.ID))
	})
	// Bindings between the same two ends are one finding.
	return slices.CompactFunc(c.found, func(a, b Finding) bool { return a.ID == b.ID })
}

type checker struct {
	state    *topology.State
	policies *topology.PolicySet
	nodes    []*topology.Node
	members  Members
	found    []Finding
}

func (c *checker) add(f Finding) { c.found = append(c.found, f) }

func (c *checker) checkExchange(x *topology.Exchange) {
	if x.Name == "" {
		return
	}
	o := object{exchange, x.VHost, x.Name}
	if !x.Durable {
		c.add(o.finding(transientExchange, fmt.Sprintf("%s is transient: a restart deletes it, and publishes to it then fail", o), o.makeDurable()))
	}
	if name, ok := policy.Alternate(x.Arguments.Table(), c.policies.Applied(policy.Exchange, x.Name)); ok {
		c.checkFallback(o, alternate, name)
	}
}

func (c *checker) checkQueue(q *topology.Queue) {
	o := object{queue, q.VHost, q.Name}
	if !q.Durable {
		c.add(o.finding(transientQueue, fmt.Sprintf("%s is transient: a restart deletes it with all its messages", o), o.makeDurable()))
	}
	if options := policy.ForQueue(q.Type, q.Arguments.Table(), c.policies.Applied(q.Type, q.Name)); options.DeadLetter {
		c.checkFallback(o, deadLetter, options.DeadLetterExchange)
	}
}

// fallback is a role in which an exchange takes what would otherwise be dropped.
type fallback struct {
	role, messages     string
	missing, transient Kind
}

var (
	deadLetter = fallback{"dead-letter exchange", "dead letters", missingDeadLetterExchange, transientDeadLetterExchange}
	alternate  = fallback{"alternate exchange", "unroutable messages", missingAlternateExchange, transientAlternateExchange}
)

func (c *checker) checkFallback(o object, f fallback, name string) {
	subject, target := fmt.Sprintf("the %s '%s' of %s", f.role, name, o), object{exchange, o.vhost, name}
	switch x := c.state.Exchange(o.vhost, name); {
	case name == "": // the default exchange is always there
	case x == nil:
		c.add(o.finding(f.missing, fmt.Sprintf("%s does not exist, so %s are dropped", subject, f.messages), declareCatchAll(target)))
	case !x.Durable:
		c.add(o.finding(f.transient, fmt.Sprintf("%s is transient: after a restart, %s are dropped", subject, f.messages), target.makeDurable()))
	}
}

// declareCatchAll returns a command that declares a fanout exchange and a queue
// that keeps what it gets, since an exchange alone would still drop everything.
func declareCatchAll(x object) string {
	name, _ := json.Marshal(x.name) // a string always encodes
	kept, _ := json.Marshal(x.name + ".kept")
	document := fmt.Sprintf(`{"exchanges":[{"name":%[1]s,"type":"fanout"}],"queues":[{"name":%[2]s}],"bindings":[{"source":%[1]s,"destination":%[2]s}]}`, name, kept)
	return "printf %s " + shellWord(document) + " | " + ctlCommand("import_definitions", x.vhost)
}

func (c *checker) checkBinding(b *topology.Binding) {
	source, destination := object{exchange, b.VHost, b.Source}, object{exchange, b.VHost, b.Destination}
	var destinationLasts bool
	if b.ToExchange {
		destinationLasts = c.state.Exchange(b.VHost, b.Destination).Durable
	} else if q := c.state.Queue(b.VHost, b.Destination); q.Owner == 0 {
		destination.kind, destinationLasts = queue, q.Durable
	} else {
		return
	}
	var remedies []string
	if !c.state.Exchange(b.VHost, b.Source).Durable {
		remedies = append(remedies, source.makeDurable())
	}
	if !destinationLasts && destination != source {
		remedies = append(remedies, destination.makeDurable())
	}
	if len(remedies) > 0 {
		f := destination.finding(transientBinding,
			fmt.Sprintf("a restart loses the bindings from %s to %s, since they have a transient end", source, destination), strings.Join(remedies, " && "))
		f.ID = id(transientBinding, b.VHost, b.Source, destination.kind, b.Destination)
		c.add(f)
	}
}

var trafficRules = [uses]struct {
	kind            Kind
	problem, remedy string
}{
	TransientMessage: {
		transientMessages, "transient messages arrive in durable %s: a restart loses them",
		"publish with the property delivery_mode=2 (persistent)",
	},
	UnconfirmedPublish: {
		unconfirmedPublishes, "persistent messages reach %s without confirms or a transaction: their publisher cannot tell which of them a crash loses",
		"turn on publisher confirms with confirm.select, and send again whatever is not acked",
	},
	AutoAck: {
		autoAckConsumer, "durable %s is read with auto-ack: what is on its way to a consumer that fails is lost",
		"consume with auto_ack=false (no-ack off), and send basic.ack when the work is done",
	},
}

// checkTraffic reports under o, which is q or the delayed exchange that q holds for.
func (c *checker) checkTraffic(o object, q *topology.Queue, sightings []Sighting) {
	if !q.Durable {
		return
	}
	storesAll := q.HasReplicatedType() || q.Replicated()
	for use := range uses {
		seen := slices.DeleteFunc(slices.Clone(sightings), func(s Sighting) bool { return s.UnsafeUse != use })
		if len(seen) == 0 || use == TransientMessage && storesAll || use == AutoAck && q.IsStream() {
			continue
		}
		rule := trafficRules[use]
		f := o.finding(rule.kind, fmt.Sprintf(rule.problem, o), rule.remedy)
		for _, s := range seen {
			if s.At.After(f.LastSeen) {
				f.LastSeen = s.At
			}
			if s.Client != nil {
				f.Clients = append(f.Clients, *s.Client)
			}
		}
		c.add(f)
	}
}

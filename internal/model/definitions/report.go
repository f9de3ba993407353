package definitions

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/stowmq/stowmq/internal/model/topology"
)

// The kinds of object that reports name.
const (
	kindUser            = "user"
	kindUserLimit       = "user_limit"
	kindVHost           = "vhost"
	kindVHostLimit      = "vhost_limit"
	kindPermission      = "permission"
	kindTopicPermission = "topic_permission"
	kindParameter       = "parameter"
	kindGlobalParameter = "global_parameter"
	kindPolicy          = "policy"
	kindOperatorPolicy  = "operator_policy"
	kindQueue           = "queue"
	kindExchange        = "exchange"
	kindBinding         = "binding"
)

// Report is what an import did, or what a dry run would do.
type Report struct {
	Changes  []Change `json:"changes"`
	Warnings []string `json:"warnings"`
	// Empty is set if the document defines nothing, as any unrelated JSON object does.
	Empty bool `json:"empty,omitempty"`
	// Skipped is what a partial import has left out.
	Skipped []Problem `json:"skipped,omitempty"`
	// Outcome is an export as it would be after the import, if Options ask for it.
	Outcome *Document `json:"outcome,omitempty"`
}

// Object names something in a document.
type Object struct {
	Kind  string `json:"kind"`
	VHost string `json:"vhost"`
	Name  string `json:"name"`
}

func (o Object) String() string {
	text := fmt.Sprintf("%s %q", strings.ReplaceAll(o.Kind, "_", " "), o.Name)
	if o.VHost != "" {
		text += fmt.Sprintf(" in vhost %q", o.VHost)
	}
	return text
}

// Change is one object that an import creates or updates. It never deletes.
type Change struct {
	// Action is "create" or "update".
	Action string `json:"action"`
	Object
}

// Problem is one object that conflicts, dangles or is not supported.
type Problem struct {
	Object
	Reason string `json:"reason"`
}

// Problems is the error of an import that some objects stand in the way of.
type Problems struct { //nolint:errname // It is a list first, and an error second.
	List []Problem `json:"problems"`
}

// Error has a line for each problem.
func (p *Problems) Error() string {
	var b strings.Builder
	b.WriteString("nothing was imported, because of:")
	for _, problem := range p.List {
		fmt.Fprintf(&b, "\n  %s: %s", problem.Object, strings.ReplaceAll(problem.Reason, "\n", `\n`))
	}
	return b.String()
}

func identify(r topology.Record) Object {
	o := Object{}
	o.VHost, _ = topology.VHostOf(r)
	switch r := r.(type) {
	case *topology.User:
		o.Kind, o.Name = kindUser, r.Name
	case *topology.UserLimit:
		o.Kind, o.Name = kindUserLimit, r.User+"/"+r.Name
	case *topology.VHost:
		o.Kind, o.Name = kindVHost, r.Name
	case *topology.VHostLimit:
		o.Kind, o.Name = kindVHostLimit, r.Name
	case *topology.Permission:
		o.Kind, o.Name = kindPermission, r.User
	case *topology.TopicPermission:
		o.Kind, o.Name = kindTopicPermission, r.User+"/"+r.Exchange
	case *topology.Parameter:
		o.Kind, o.Name = kindParameter, r.Component+"/"+r.Name
	case *topology.GlobalParameter:
		o.Kind, o.Name = kindGlobalParameter, r.Name
	case *topology.Policy:
		o.Kind, o.Name = kindPolicy, r.Name
		if r.Operator {
			o.Kind = kindOperatorPolicy
		}
	case *topology.Queue:
		o.Kind, o.Name = kindQueue, r.Name
	case *topology.Exchange:
		o.Kind, o.Name = kindExchange, r.Name
	case *topology.Binding:
		o.Kind, o.Name = kindBinding, FromBinding(r).label()
	}
	return o
}

// netChanges lists each object that ends up different, once. It leaves out what
// the broker does to exchanges of its own accord.
func netChanges(plan *topology.Plan) []Change {
	changes := []Change{}
	seen := make(map[string]bool)
	for _, c := range plan.Changes {
		if p, ok := c.Subject().(*topology.Parameter); ok && p.IsPermit() {
			continue
		}
		x, isExchange := c.New.(*topology.Exchange)
		q, isQueue := c.New.(*topology.Queue)
		key := c.New.Key()
		if seen[key] || isQueue && q.IsHolding() || isExchange && (x.BuiltIn() || c.Old != nil) {
			continue
		}
		seen[key] = true
		if c.Old == nil {
			changes = append(changes, Change{Action: "create", Object: identify(c.New)})
		} else if !bytes.Equal(topology.Encode(c.Old), topology.Encode(plan.Find(c.New))) {
			changes = append(changes, Change{Action: "update", Object: identify(c.New)})
		}
	}
	return changes
}

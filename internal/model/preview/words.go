package preview

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/router"
)

// This file puts in words what becomes of messages, clients and definitions.

// maxNamed is how many objects a sentence names.
const maxNamed = 3

// Counted returns a number with its noun, such as "1 message".
func Counted[N int64 | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// named returns some of the objects, such as `queues "a", "b", "c" and 2 more`.
func named(objects []Object) string {
	kind := objects[0].Kind
	var names []string
	for _, o := range objects[:min(len(objects), maxNamed)] {
		name := fmt.Sprintf("%q", o.Name)
		if o.Kind != kind {
			name = o.Kind + " " + name
		}
		names = append(names, name)
	}
	if len(objects) > maxNamed {
		names = append(names, fmt.Sprintf("%d more", len(objects)-maxNamed))
	}
	kind = strings.ReplaceAll(kind, "_", " ")
	if len(objects) > 1 {
		kind = strings.Replace(kind+"s", "policys", "policies", 1)
	}
	return kind + " " + listed(names)
}

// listed joins words as a sentence does.
func listed(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " and " + words[last]
}

func (p *Preview) queuesWhere(is func(*Queue) bool) (objects []Object) {
	for i := range p.Queues {
		if is(&p.Queues[i]) {
			objects = append(objects, p.Queues[i].Object)
		}
	}
	return objects
}

func ofMessages(p *Preview, affected []QueueCost) (said []string) {
	// tell says what becomes of the messages that part counts.
	tell := func(part func(*Losses) int64, format string) {
		if total := part(&p.Losses); total > 0 {
			from := p.queuesWhere(func(q *Queue) bool { return part(&q.Losses) > 0 })
			said = append(said, fmt.Sprintf(format, Counted(total, "message"), named(from)))
		}
	}
	var retaining []Object
	for i := range affected {
		if q := &affected[i]; q.Retains && q.Lost > 0 {
			retaining = append(retaining, Identify(q.Queue))
		}
	}
	if retaining == nil {
		tell(func(l *Losses) int64 { return l.Lost }, "%s in %s will be lost for good.")
	} else {
		tell(func(l *Losses) int64 { return l.Lost }, "%s in %s will be lost to consumers.")
	}
	said = append(said, ofHiddenParts(affected)...)
	if retaining != nil {
		said = append(said, fmt.Sprintf("Those of %s can be replayed, as far as retention has room for them.", named(retaining)))
	}
	tell(func(l *Losses) int64 { return l.RetainedLost }, "%s retained in %s will be destroyed, and can then be neither found nor replayed.")
	tell(func(l *Losses) int64 { return l.DeadLettered }, "%s in %s will be dead-lettered.")
	tell(func(l *Losses) int64 { return l.AtRisk }, "%s in %s may be removed later by the new settings, unless consumed in time.")

	shortest := int64(policy.Unset)
	for i := range affected {
		if q := &affected[i]; q.Effect == Expires && (shortest == policy.Unset || q.New.Expires < shortest) {
			shortest = q.New.Expires
		}
	}
	if expiring := p.queuesWhere(func(q *Queue) bool { return q.Effect == Expires }); len(expiring) > 0 {
		said = append(said, fmt.Sprintf("With no consumer, %s will be deleted after %v without use.", named(expiring), time.Duration(shortest)*time.Millisecond))
	}
	isAsked := make(map[Object]bool)
	for _, c := range p.Changes {
		isAsked[c.Object] = c.Action == Delete
	}
	if gone := p.queuesWhere(func(q *Queue) bool { return q.Effect == Deleted && q.Kind == KindQueue && !isAsked[q.Object] }); len(gone) > 0 {
		said = append(said, fmt.Sprintf("This also deletes %s.", named(gone)))
	}
	return said
}

func ofHiddenParts(affected []QueueCost) []string {
	var unacked, waiting, held int64
	for i := range affected {
		unacked, waiting, held = unacked+affected[i].Unacked, waiting+affected[i].Waiting, held+affected[i].HeldDeadLetters
	}
	var parts []string
	if waiting > 0 {
		parts = append(parts, fmt.Sprintf("%d waiting for a retry", waiting))
	}
	if unacked > 0 {
		parts = append(parts, fmt.Sprintf("%d delivered but not acked", unacked))
	}
	if held > 0 {
		parts = append(parts, Counted(held, "held dead letter"))
	}
	if parts == nil {
		return nil
	}
	return []string{"That includes " + listed(parts) + "."}
}

func ofClients(p *Preview) (said []string) {
	if p.ConsumersCutOff > 0 {
		from := p.queuesWhere(func(q *Queue) bool { return q.ConsumersCutOff > 0 })
		said = append(said, fmt.Sprintf("%s of %s will be cut off.", Counted(p.ConsumersCutOff, "consumer"), named(from)))
	}
	if p.ConnectionsClosed > 0 {
		said = append(said, Counted(p.ConnectionsClosed, "connection")+" will be closed.")
	}
	return said
}

// dependentSentences has what is said of the dependents that stay and are harmed, by their effect.
var dependentSentences = [][2]string{
	{losesDeadLetters, "The dead letters of %s will have no exchange to go to."},
	{losesDeadRoute, "The dead letters of %s may be left with no queue to go to."},
	{losesDelayedRoute, "The messages that wait in %s may be left with no queue to go to."},
	{losesAlternate, "What %s cannot route will have no alternate exchange to go to."},
	{losesEnd, "This takes the source or the destination from %s."},
	{stops, "This stops the links of %s."},
}

// ofDependents takes those that the caller may see, and how many more there are.
func ofDependents(dependents []dependent, hidden int) (said []string) {
	byEffect := make(map[string][]Object)
	for _, d := range dependents {
		byEffect[d.Effect] = append(byEffect[d.Effect], d.Object)
	}
	for _, s := range dependentSentences {
		if objects := byEffect[s[0]]; len(objects) > 0 {
			said = append(said, fmt.Sprintf(s[1], named(objects)))
		}
	}
	if hidden > 0 { // nothing else reaches across vhosts
		said = append(said, "This takes the source or the destination from a shovel in another vhost.")
	}
	return said
}

func ofDefinitions(e edits) (said []string) {
	var transient, histories, blank []Object
	for _, c := range slices.Concat(e.asked, e.entailed) {
		if _, isBinding := c.Old.(*topology.Binding); !isBinding && c.Old != nil && c.New != nil && topology.IsDurable(c.Old) && !topology.IsDurable(c.New) {
			transient = append(transient, Identify(c.Old))
		}
		if x, ok := c.Old.(*topology.Exchange); ok && x.Routing() == router.RecentHistory && shortensHistory(x, c.New) {
			histories = append(histories, Identify(x))
		}
		if hasBlankPattern(c.New) && !hasBlankPattern(c.Old) {
			blank = append(blank, Identify(c.New))
		}
	}
	if len(blank) > 0 {
		said = append(said, fmt.Sprintf("The pattern of %s is empty, and so matches every name.", named(blank)))
	}
	if len(transient) > 0 {
		said = append(said, fmt.Sprintf("The next restart will delete %s, with all bindings and messages.", named(transient)))
	}
	if len(histories) > 0 {
		said = append(said, fmt.Sprintf("This drops messages from the history of %s, which new bindings would have got.", named(histories)))
	}
	return said
}

func hasBlankPattern(r topology.Record) bool {
	p, ok := r.(*topology.Policy)
	return ok && p.Pattern == ""
}

func shortensHistory(old *topology.Exchange, next topology.Record) bool {
	x, stays := next.(*topology.Exchange)
	if !stays {
		return true
	}
	before, _ := router.HistoryLength(old.Arguments.Table()) // the plan has checked both
	after, _ := router.HistoryLength(x.Arguments.Table())
	return after < before
}

func ofDoubts(p *Preview, cost *Cost) (said []string) {
	if uncounted := p.queuesWhere(func(q *Queue) bool { return q.MayBeMore }); len(uncounted) > 0 {
		said = append(said, fmt.Sprintf("The messages in %s could not all be counted, so more may be lost.", named(uncounted)))
	}
	if len(cost.SilentNodes) > 0 {
		said = append(said, fmt.Sprintf("There is no answer from %s, so more clients may be cut off.", listed(cost.SilentNodes)))
	}
	if cost.LacksMajority {
		said = append(said, "This node cannot reach a majority of the cluster, so what it knows may be out of date.")
	}
	return said
}

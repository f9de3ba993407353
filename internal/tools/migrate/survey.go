package migrate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/router"
)

// A survey is good for minSurveyLife, or for surveyLifeFactor times as long as it took.
// That follows changes at either end, and keeps a large broker's exports a small part of a run.
const (
	minSurveyLife    = 2 * time.Second
	surveyLifeFactor = 10
)

// survey returns the two brokers as they have lately been. In a dry run, the target
// is as the import would leave it.
func (m *migration) survey(ctx context.Context) (*comparison, error) {
	began := time.Now()
	if began.Before(m.surveyedUntil) {
		return m.surveyed, nil
	}
	vhosts, err := m.listVHosts(ctx)
	if err != nil {
		return nil, err
	}
	source, err := m.source.readLayout(ctx, vhosts)
	if err != nil {
		return nil, err
	}
	target := m.foreseen
	if target == nil {
		target, err = m.target.readLayout(ctx, vhosts)
		if err != nil {
			return nil, err
		}
	}
	m.surveyed = newComparison(source, target)
	m.surveyed.persistent = m.Persistent
	m.surveyedUntil = time.Now().Add(max(minSurveyLife, surveyLifeFactor*time.Since(began)))
	return m.surveyed, nil
}

// tellDifferences names all that the definitions show, before any message moves.
func (m *migration) tellDifferences(ctx context.Context) error {
	c, err := m.survey(ctx)
	if err != nil {
		return err
	}
	losesNodes, err := m.losesNodes(ctx)
	if err != nil {
		return err
	}
	found := findingsOf(definitions.Object{}, append(m.compareProtocols(ctx), m.compareArrival()...))
	for _, name := range slices.SortedFunc(maps.Keys(c.was.exchanges), compareObjects) {
		found = append(found, findingsOf(name, c.ofExchange(name))...)
	}
	for _, name := range slices.SortedFunc(maps.Keys(c.was.queues), compareObjects) {
		if !m.selection.has(name.Name) || c.now.queues[name] == nil {
			continue
		}
		found = append(found, findingsOf(name, c.ofQueue(name))...)
		if losesNodes && c.was.isReplicated(c.was.queues[name].treatments[0]) {
			found = append(found, finding{name, differs("it is replicated, and the target has one node",
				c.remedy("make the target a cluster, now or later: its queues then gain members", "make the target a cluster, and grow its quorum queues"))})
		}
	}
	m.tell(found)
	return nil
}

// compareProtocols names those that the source listens for or has clients of, and StowMQ lacks.
func (m *migration) compareProtocols(ctx context.Context) (found []difference) {
	if m.source.isStowMQ() {
		return nil
	}
	var connections []struct {
		Protocol string `json:"protocol"`
	}
	err := m.source.get(ctx, path("connections")+"?columns=protocol", &connections)
	if err != nil || len(m.source.overview.Listeners) == 0 {
		m.warn("the source hides its listeners or connections, as when statistics are disabled: see to it that its clients all speak AMQP")
	}
	var inUse []string
	for _, c := range connections {
		inUse = append(inUse, strings.ToLower(c.Protocol))
	}
	for _, l := range m.source.overview.Listeners {
		inUse = append(inUse, l.Protocol)
	}
	for _, protocol := range []struct{ name, mark string }{{"MQTT", "mqtt"}, {"STOMP", "stomp"}, {"the stream protocol", "stream"}} {
		if slices.ContainsFunc(inUse, func(used string) bool { return strings.Contains(used, protocol.mark) }) {
			found = append(found, differs("the source serves "+protocol.name+", and StowMQ does not", "move its clients to AMQP, or keep RabbitMQ for them"))
		}
	}
	return found
}

// compareArrival is about how messages get into RabbitMQ.
func (m *migration) compareArrival() []difference {
	if m.target.isStowMQ() {
		return nil
	}
	return []difference{
		differs("RabbitMQ takes a moved message only through an exchange, so one that was not sent straight to its queue has a temporary exchange's name. Its routing key stays",
			"have consumers that go by the exchange read the header "+exchangeHeader),
		differs("RabbitMQ's classic queues confirm a message before it is synced, so a loss of power there can take some that have just been moved",
			"use quorum queues at the target for messages that must survive that"),
	}
}

// losesNodes tells whether the run goes from a cluster to a lone broker.
func (m *migration) losesNodes(ctx context.Context) (bool, error) {
	was, sourceErr := m.source.isCluster(ctx)
	is, targetErr := m.target.isCluster(ctx)
	return was && !is, cmp.Or(sourceErr, targetErr)
}

// isReplicated is for a queue of a cluster. RabbitMQ 3 lists no members for a mirrored one.
func (l *layout) isReplicated(t *treatment) bool {
	return len(t.queue.Members) > 1 || l.rabbit != nil && !l.rabbit.since(4, 0) && policy.Mirrors(t.Applied).Count > 1
}

// ofExchange returns the differences of an exchange that both layouts have.
func (c *comparison) ofExchange(name definitions.Object) (found []difference) {
	was, now := c.was.exchanges[name], c.now.exchanges[name]
	if now == nil {
		return nil
	}
	alternate := func(x *exchange) string {
		if !x.hasAlternate {
			return none
		}
		return fmt.Sprintf("%q", x.alternate)
	}
	if alternate(was) != alternate(now) {
		found = append(found, differs(fmt.Sprintf("alternate-exchange goes from %s to %s", alternate(was), alternate(now)),
			"give the target's exchange the old one by a policy"+c.remedy(" or with `stowmq ctl alter_exchange`", "")))
	}
	if missing := missingEnds(was, now); len(missing) > 0 {
		found = append(found, differs("what is published to it at the target does not reach "+strings.Join(missing, ", "),
			"keep its publishers at the source until those are bound at the target too"))
	}
	if was.routing == router.ConsistentHash && len(was.bindings) > 1 && (c.was.rabbit == nil) != (c.now.rabbit == nil) {
		found = append(found, differs("StowMQ has a hash of its own, so most keys change shard, and a key's new messages may overtake its moved ones in another queue",
			"let consumers empty all the shards before publishers start again, and keep no state that ties a key to a shard"))
	}
	if was.routing == router.RecentHistory && c.now.rabbit != nil {
		found = append(found, differs("its history is not moved", "publish what new bindings need again"))
	} else if was.routing == router.RecentHistory {
		found = append(found, differs("its history is not moved, and a restart of the target clears it",
			"publish what new bindings need again, and keep it with the exchange argument x-recent-history-durable"))
	}
	if c.was.rabbit != nil {
		found = append(found, c.was.rabbit.exchangeDifferences(was)...)
	}
	return found
}

// missingEnds names where the bindings lead that an exchange no longer has.
func missingEnds(was, now *exchange) (names []string) {
	kept := make(map[step]bool, len(now.bindings))
	for _, b := range now.bindings {
		kept[now.step(b)] = true
	}
	for _, b := range was.bindings {
		if !kept[was.step(b)] {
			names = append(names, fmt.Sprintf("%s %q", b.DestinationType, b.Destination))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (r *rabbitMQ) exchangeDifferences(x *exchange) (found []difference) {
	if router.Type(x.Type) == router.Delayed {
		found = append(found, differs("a mandatory message that is delayed is not returned, and a delay over 366 days closes the channel",
			"have publishers rely on the confirm, and ask for less"))
	}
	if !bool(x.Durable) && r.since(4, 2) {
		found = append(found, differs("it is transient, so a restart of the target takes it and its bindings, which RabbitMQ keeps from 4.2",
			"have clients declare it again when they reconnect, or make it durable with `stowmq ctl alter_exchange`"))
	}
	if x.Name == "amq.rabbitmq.log" && len(x.bindings) > 0 {
		found = append(found, differs("StowMQ publishes nothing to it", "read the broker's log and metrics instead"))
	}
	return found
}

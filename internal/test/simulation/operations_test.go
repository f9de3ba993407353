package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/lazyqueue"
)

var operations = []struct {
	weight int
	run    func(*life) error
}{
	{26, (*life).publish},
	{16, (*life).get},
	{10, (*life).ack},
	{3, (*life).requeue},
	{7, (*life).reject},
	{7, (*life).transact},
	{6, (*life).declareQueue},
	{3, (*life).declareExchange},
	{4, (*life).alterQueue},
	{2, (*life).alterExchange},
	{7, (*life).bind},
	{1, (*life).unbind},
	{1, (*life).deleteQueue},
	{1, (*life).deleteExchange},
	{3, (*life).purge},
	{2, (*life).changeUser},
	{2, (*life).changePolicy},
	{2, (*life).browse},
	{4, (*life).redrive},
	{3, (*life).removeMessage},
	{5, (*life).maintain},
}

func (l *life) step() error {
	total := 0
	for _, op := range operations {
		total += op.weight
	}
	n, i := l.rng.IntN(total), 0
	for ; n >= operations[i].weight; i++ {
		n -= operations[i].weight
	}
	return operations[i].run(l)
}

func (l *life) oneIn(n int) bool { return l.rng.IntN(n) == 0 }

func (l *life) name(prefix string, choices int) string {
	return prefix + strconv.Itoa(l.rng.IntN(choices))
}

// anyOf returns a random key, or "" if there is none.
func anyOf[V any](rng *rand.Rand, m map[string]V) string {
	if len(m) == 0 {
		return ""
	}
	return slices.Sorted(maps.Keys(m))[rng.IntN(len(m))]
}

// noise is what bodies are cut from: half of it compresses, and half does not.
var noise = func() []byte {
	data := make([]byte, 256<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data[:len(data)/2]) // never fails
	return data
}()

// addPublishes tells whether any of the messages must be stored durably.
func (l *life) addPublishes(batch *queue.Batch) (durable bool, err error) {
	var exchange, key string
	for i := range 1 + l.rng.IntN(5) {
		if i == 0 || l.oneIn(3) {
			exchange, key = "", anyOf(l.rng, l.model.queues)
			if l.oneIn(2) {
				exchange = anyOf(l.rng, l.model.exchanges)
			}
		}
		l.serial++
		size := l.rng.IntN([]int{1, 100, 100, 2000, 2000, 2000, 6000, 70000}[l.rng.IntN(8)])
		id, body := []byte(strconv.Itoa(l.serial)), noise[l.rng.IntN(len(noise)-size):][:size]
		sent := &letter{label: labelOf(id, body), persistent: !l.oneIn(5), priority: uint8(l.rng.IntN(4) * l.rng.IntN(2))}
		var props amqp.Properties
		props.SetText(amqp.PropMessageID, id)
		props.SetPriority(sent.priority)
		if sent.persistent {
			props.SetDeliveryMode(amqp.Persistent)
		}

		m := &batch.Message
		if err := m.Parse(amqp.AppendRoute(nil, exchange, key), props.Append(nil), body); err != nil {
			return false, err
		}
		if err := l.publisher.Route(m); err != nil {
			return false, err
		}
		want := l.model.publish(exchange, key, sent)
		if result := l.publisher.Publish(batch, m, false); !result.Confirms() {
			return false, fmt.Errorf("%s: result %d", sent.label, result)
		}
		durable = durable || want
	}
	return durable, nil
}

func (l *life) publish() error {
	batch := l.broker.NewBatch()
	durable, err := l.addPublishes(batch)
	ticket := confirmTicket(l.finish(batch))
	if err == nil && (ticket != 0) != durable {
		return fmt.Errorf("confirms wait for ticket %d, but durable should be %t", ticket, durable)
	}
	if err != nil || !durable || l.oneIn(3) {
		return err
	}
	return l.promised(l.broker.Store().Wait(ticket))
}

// transact commits publishes, acks and rejects together.
func (l *life) transact() error {
	batch := l.broker.NewBatch()
	batch.Atomic = true
	var err error
	if !l.oneIn(4) {
		_, err = l.addPublishes(batch)
	}
	for range min(l.rng.IntN(4), len(l.held)) {
		h, answer := l.takeHeld(), lazyqueue.Ack
		if !l.model.deadLetters(h.queue) && l.oneIn(2) {
			answer = lazyqueue.Reject
		}
		l.settle(batch, h, answer)
	}
	l.finish(batch)
	return l.promised(cmp.Or(err, l.broker.Store().Wait(l.ticket)))
}

// hold is a message that has been delivered and not answered.
type hold struct {
	queue        string
	entry        *entry
	ref          lazyqueue.Ref
	subscription *broker.Subscription
}

func (l *life) isHeld(e *entry) bool {
	return slices.ContainsFunc(l.held, func(h hold) bool { return h.entry == e })
}

func (l *life) takeHeld() hold {
	i := l.rng.IntN(len(l.held)) * l.rng.IntN(2)
	h := l.held[i]
	l.held = slices.Delete(l.held, i, i+1)
	return h
}

func (l *life) get() error {
	name, wanted := anyOf(l.rng, l.model.queues), 1+l.rng.IntN(6)
	ready := slices.DeleteFunc(slices.Clone(l.model.queues[name].entries), l.isHeld)
	for i := range min(wanted, len(ready)+1) {
		f, ok, err := l.client.Get(name)
		if err != nil {
			return err
		}
		got, want := "nothing", "nothing"
		if ok {
			got = consume(&f)
		}
		if i < len(ready) {
			want = ready[i].label
		}
		switch {
		case got != want:
			return fmt.Errorf("queue %s gave %s, not %s", name, got, want)
		case !ok:
		case ready[i].seen && !f.Redelivered:
			return fmt.Errorf("queue %s gave %s again, but did not say so", name, got)
		default:
			ready[i].seen = true
			l.held = append(l.held, hold{name, ready[i], f.Ref, f.Subscription})
		}
	}
	return nil
}

// consume returns a message's label and lets go of its bytes.
func consume(f *broker.Fetched) string {
	defer f.Block.Release()
	var props amqp.Properties
	if err := props.Parse(f.Props); err != nil {
		return err.Error()
	}
	return labelOf(props.Text(amqp.PropMessageID), f.Body)
}

func (l *life) settle(batch *queue.Batch, h hold, answer lazyqueue.Answer) {
	outcome := retention.Acked
	if answer == lazyqueue.Reject {
		outcome = retention.Dropped
		if l.model.deadLetters(h.queue) {
			outcome = retention.DeadLettered
		}
	}
	l.model.discard(h.queue, outcome, func(e *entry) bool { return e == h.entry })
	h.subscription.Answer(batch, answer, []lazyqueue.Ref{h.ref})
}

// ack waits for nothing: a later promise, or a clean stop, is what makes it durable.
func (l *life) ack() error {
	batch := l.broker.NewBatch()
	for range min(1+l.rng.IntN(8), len(l.held)) {
		l.settle(batch, l.takeHeld(), lazyqueue.Ack)
	}
	l.finish(batch)
	return nil
}

func (l *life) requeue() error {
	if len(l.held) > 0 {
		h, batch := l.takeHeld(), l.broker.NewBatch()
		h.subscription.Answer(batch, lazyqueue.Requeue, []lazyqueue.Ref{h.ref})
		l.finish(batch)
	}
	return nil
}

// reject waits for the dead letter to arrive, which puts it in its place among the steps.
func (l *life) reject() error {
	if len(l.held) == 0 {
		return nil
	}
	h, batch, dead := l.takeHeld(), l.broker.NewBatch(), l.broker.Queue(vhost, deadQueue)
	arrivals := dead.Stats().Published
	if l.model.deadLetters(h.queue) {
		l.model.bury(h.entry.letter, h.queue)
		arrivals++
	}
	l.settle(batch, h, lazyqueue.Reject)
	l.finish(batch)
	for deadline := time.Now().Add(patience); dead.Stats().Published < arrivals; time.Sleep(20 * time.Microsecond) {
		if l.isBroken() || time.Now().After(deadline) {
			return fmt.Errorf("%s was not dead-lettered from queue %s", h.entry.label, h.queue)
		}
	}
	return nil
}

func (l *life) purge() error {
	name := anyOf(l.rng, l.model.queues)
	before := len(l.model.queues[name].entries)
	l.model.discard(name, retention.Purged, func(e *entry) bool { return !l.isHeld(e) })
	l.record()
	count, err := l.client.Purge(name)
	// Once reads fail, a queue sets messages aside for a repair, and a purge does not claim those.
	if want := before - len(l.model.queues[name].entries); err == nil && count != int64(want) {
		return fmt.Errorf("purged %d from queue %s, not %d", count, name, want)
	}
	return l.promised(err)
}

var toDeadQueue = amqp.Table{
	{Name: "dead-letter-exchange", Value: amqp.String("")},
	{Name: "dead-letter-routing-key", Value: amqp.String(deadQueue)},
}

// declareQueue declares a queue that exists just as it is.
func (l *life) declareQueue() error {
	name := l.name("q", 5)
	q, exists := l.model.queues[name]
	if !exists {
		q = modelQueue{durable: !l.oneIn(5), prioritised: l.oneIn(4), deadLetters: l.oneIn(2), retains: l.oneIn(2)}
		q.quorum = q.durable && l.oneIn(5)
		l.model.queues[name] = q
	}
	var args amqp.Table
	if q.quorum {
		args.Set("x-queue-type", amqp.String("quorum"))
		args.Set("x-delivery-limit", amqp.Int32(1000))
	}
	if q.retains {
		args = append(args, retainAll)
	}
	if q.prioritised {
		args.Set("x-max-priority", amqp.Int32(maxPriority))
	}
	if q.deadLetters {
		for _, f := range toDeadQueue {
			args.Set("x-"+f.Name, f.Value)
		}
	}
	l.record()
	_, err := l.client.DeclareQueue(topology.Queue{Name: name, Durable: q.durable, Arguments: topology.Arguments(args)}, false)
	return l.promised(err)
}

func (l *life) declareExchange() error {
	name := l.name("x", 3)
	x, exists := l.model.exchanges[name]
	if !exists {
		x = exchange{durable: !l.oneIn(5), keepsHistory: l.oneIn(2)}
		x.durableHistory = x.durable && x.keepsHistory && !l.oneIn(3)
		l.model.exchanges[name] = x
	}
	def := topology.Exchange{Name: name, Type: "fanout", Durable: x.durable}
	if x.keepsHistory {
		def.Type, def.Arguments = "x-recent-history", topology.Arguments{
			{Name: "x-recent-history-length", Value: amqp.Int32(historyLength)},
			{Name: "x-recent-history-durable", Value: amqp.Bool(x.durableHistory)},
		}
	}
	l.record()
	_, err := l.client.DeclareExchange(def)
	return l.promised(err)
}

func (l *life) bind() error { return l.changeBinding(l.model.bind, l.client.Bind) }

func (l *life) unbind() error {
	return l.changeBinding(func(b binding) { delete(l.model.bindings, b) }, l.client.Unbind)
}

func (l *life) changeBinding(inModel func(binding), inBroker func(topology.Binding) error) error {
	b := binding{anyOf(l.rng, l.model.exchanges), anyOf(l.rng, l.model.queues)}
	if b.exchange == "" {
		return nil
	}
	inModel(b)
	l.record()
	return l.promised(inBroker(topology.Binding{Source: b.exchange, Destination: b.queue}))
}

func (l *life) deleteQueue() error {
	name := l.name("q", 5)
	delete(l.model.queues, name)
	maps.DeleteFunc(l.model.bindings, func(b binding, _ bool) bool { return b.queue == name })
	l.held = slices.DeleteFunc(l.held, func(h hold) bool { return h.queue == name })
	l.record()
	_, err := l.client.DeleteQueue(name, false, false)
	return l.promised(err)
}

func (l *life) deleteExchange() error {
	name := l.name("x", 3)
	delete(l.model.exchanges, name)
	maps.DeleteFunc(l.model.bindings, func(b binding, _ bool) bool { return b.exchange == name })
	l.record()
	return l.promised(l.client.DeleteExchange(name, false))
}

func (l *life) changeUser() error {
	user := &topology.User{Name: l.name("u", 3), PasswordHash: auth.HashPassword("secret")}
	return l.changeSetting("user "+user.Name, user.PasswordHash, user)
}

func (l *life) changePolicy() error {
	p := &topology.Policy{
		VHost: vhost, Name: "dead-letter", Pattern: "^q", Priority: l.rng.Int64N(1000), Definition: topology.Arguments(toDeadQueue),
	}
	return l.changeSetting(deadLetterPolicy, strconv.FormatInt(p.Priority, 10), p)
}

// changeSetting puts a record or deletes it.
func (l *life) changeSetting(key, value string, record topology.Record) error {
	edit := func(plan *topology.Plan) error { return plan.Put(record) }
	l.model.settings[key] = value
	if l.oneIn(3) {
		delete(l.model.settings, key)
		edit = func(plan *topology.Plan) error {
			plan.Delete(record)
			return nil
		}
	}
	l.record()
	return l.promised(l.broker.Change(event.Actor{}, edit))
}

// maintain checkpoints, reclaims and compacts. A fault there need not stop the store.
func (l *life) maintain() error {
	err := l.broker.Store().Maintain()
	if !l.hasStruck() {
		return err
	}
	return nil
}

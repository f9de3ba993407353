package simulation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/test/soak"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/lazyqueue"
)

// This file puts a queue with a group header, a backoff and a delivery limit
// through the same faults, under the same rule. Only Fail makes a message wait,
// and for longer than the test lasts.

const (
	keyedQueue = "keyed"
	keyCount   = 6
	retryLimit = 3
)

type order struct {
	id, key, priority int
	attempts          uint32
	held, waiting     bool
}

func (o order) String() string { return fmt.Sprint(o.id, " after ", o.attempts) }

// orders is the model of the queue, in order of publishing.
type orders []order

// next returns the index of the order to deliver, or -1.
func (all orders) next() int {
	best := -1
	var passed [keyCount]bool
	for i, o := range all {
		if !passed[o.key] && !o.held && !o.waiting && (best < 0 || o.priority > all[best].priority) {
			best = i
		}
		passed[o.key] = true
	}
	return best
}

// probes are one more order of each key, which shows whether that is blocked.
func probes() (all orders) {
	for key := range keyCount {
		all = append(all, order{id: -1 - key, key: key})
	}
	return all
}

// afterRestart is what a consumer then gets, and what is left.
func (all orders) afterRestart() string {
	all = append(all.released(), probes()...)
	var got []order
	for i := all.next(); i >= 0; i = all.next() {
		got, all = append(got, all[i]), slices.Delete(all, i, i+1)
	}
	parked := len(slices.DeleteFunc(slices.Clone(all), func(o order) bool { return o.waiting }))
	return describeOrders(got, int64(parked), int64(len(all)-parked))
}

func describeOrders(got []order, parked, waiting int64) string {
	return fmt.Sprintf("%v, leaving %d parked and %d waiting", got, parked, waiting)
}

func (all orders) released() orders {
	all = slices.Clone(all)
	for i := range all {
		all[i].held = false
	}
	return all
}

// keyedLife is the queue from one start to its end.
type keyedLife struct {
	*life
	orders  orders
	fetched map[int]broker.Fetched
	// possible are the states that a restart may find.
	possible []orders
}

func (l *keyedLife) record() { l.possible = append(l.possible, slices.Clone(l.orders)) }

func (l *keyedLife) declare() error {
	_, err := l.client.DeclareQueue(topology.Queue{Name: keyedQueue, Durable: true, Arguments: topology.Arguments{
		{Name: "x-message-group-header", Value: amqp.String("key")},
		{Name: "x-max-priority", Value: amqp.Int32(1)},
		{Name: "x-delivery-limit", Value: amqp.Int32(retryLimit)},
		{Name: "x-delayed-retry-type", Value: amqp.String("failed")},
		{Name: "x-delayed-retry-min", Value: amqp.Int64(24 * time.Hour.Milliseconds())},
	}}, false)
	l.publisher = l.client.NewPublisher()
	return err
}

func (l *keyedLife) send(o order) error {
	var props amqp.Properties
	props.SetText(amqp.PropMessageID, []byte(strconv.Itoa(o.id)))
	props.SetDeliveryMode(amqp.Persistent)
	props.SetPriority(uint8(o.priority))
	props.EditHeaders(amqp.Table{{Name: "key", Value: amqp.Int32(int32(o.key))}})
	batch := l.broker.NewBatch()
	defer batch.Commit()
	m := &batch.Message
	if err := cmp.Or(m.Parse(amqp.AppendRoute(nil, "", keyedQueue), props.Append(nil), noise[:l.rng.IntN(9000)]), l.publisher.Route(m)); err != nil {
		return err
	}
	l.publisher.Publish(batch, m, false)
	return nil
}

func (l *keyedLife) take() (o order, ok bool, err error) {
	f, ok, err := l.client.Get(keyedQueue)
	if !ok {
		return o, false, err
	}
	defer f.Block.Release()
	var props amqp.Properties
	err = props.Parse(f.Props)
	if err == nil {
		o.id, err = strconv.Atoi(string(props.Text(amqp.PropMessageID)))
	}
	o.attempts, l.fetched[o.id] = f.Attempts, f
	return o, true, err
}

func (l *keyedLife) answer(id int, answer lazyqueue.Answer) {
	f, batch := l.fetched[id], l.broker.NewBatch()
	f.Subscription.Answer(batch, answer, []lazyqueue.Ref{f.Ref})
	batch.Commit()
}

func (l *keyedLife) step() error {
	switch n := l.rng.IntN(40); {
	case n < 10:
		l.serial++
		o := order{id: l.serial, key: l.rng.IntN(keyCount), priority: l.rng.IntN(2)}
		l.orders = append(l.orders, o)
		l.record()
		return l.send(o)
	case n < 22:
		return l.getNext()
	case n < 34:
		l.answerOne()
		return nil
	case n < 37:
		err := l.broker.Store().Wait(l.broker.Store().Flush())
		if err == nil && l.broker.Store().Err() == nil {
			l.possible = l.possible[len(l.possible)-1:]
		}
		return err
	case n < 39 || l.oneIn(2):
		return l.maintain()
	default:
		l.orders = slices.DeleteFunc(l.orders, func(o order) bool { return !o.held })
		l.record()
		_, err := l.client.Purge(keyedQueue)
		return err
	}
}

func (l *keyedLife) getNext() error {
	got, ok, err := l.take()
	switch i := l.orders.next(); {
	case err != nil || !ok && i < 0:
		return err
	case !ok || i < 0 || got.String() != l.orders[i].String():
		return fmt.Errorf("got %v, not number %d of %v", got, i, l.orders)
	default:
		l.orders[i].held = true
		return nil
	}
}

func (l *keyedLife) answerOne() {
	i := slices.IndexFunc(l.orders, func(o order) bool { return o.held && l.oneIn(2) })
	if i < 0 {
		return
	}
	o, answer := &l.orders[i], []lazyqueue.Answer{lazyqueue.Ack, lazyqueue.Requeue, lazyqueue.Requeue, lazyqueue.Fail}[l.rng.IntN(4)]
	l.answer(o.id, answer)
	o.held, o.waiting = false, answer == lazyqueue.Fail
	o.attempts++
	if answer == lazyqueue.Ack || o.attempts > retryLimit {
		l.orders = slices.Delete(l.orders, i, i+1)
	}
	l.record()
}

// survivor returns the state that a start would find, by emptying a copy of the disk.
func (sim *simulation) survivor(possible []orders) (_ orders, err error) {
	disk := sim.disk.CrashCopy(memfs.KeepAll)
	l := &keyedLife{life: &life{simulation: sim}, fetched: map[int]broker.Fetched{}}
	l.broker, l.client, err = sim.open(disk)
	if err != nil {
		return nil, err
	}
	err = l.declare()
	for _, probe := range probes() {
		err = cmp.Or(err, l.send(probe))
	}
	var got []order
	for ok := true; ok && err == nil; {
		var o order
		o, ok, err = l.take()
		if ok {
			got = append(got, o)
			l.answer(o.id, lazyqueue.Ack)
		}
	}
	if err != nil {
		return nil, errors.Join(err, l.broker.Close())
	}
	stats := l.broker.Queue(vhost, keyedQueue).Stats()
	disk.CutPower()
	_ = l.broker.Close() // reports the power cut
	found := describeOrders(got, stats.Ready.Count, stats.Waiting.Count)
	for _, state := range slices.Backward(possible) {
		if state.afterRestart() == found {
			return state.released(), nil
		}
	}
	return nil, fmt.Errorf("a restart gave %s, but the last promise was %s", found, possible[0].afterRestart())
}

// liveKeyed returns the states that the next start may find.
func (sim *simulation) liveKeyed(survivor orders, before []orders) (possible []orders, err error) {
	l := &keyedLife{life: &life{simulation: sim, hasStruck: sim.planFault()}, orders: survivor, fetched: map[int]broker.Fetched{}}
	defer func() { sim.disk = sim.disk.Crash(memfs.KeepRandom) }()
	l.broker, l.client, err = sim.open(sim.disk)
	if err != nil {
		if l.hasStruck() {
			err = nil
		}
		return before, err
	}
	l.record()
	err = l.declare()
	for steps := l.rng.IntN(2 * stepsPerLife); steps > 0 && err == nil && !l.isBroken(); steps-- {
		err = l.step()
	}
	if l.isBroken() {
		err = nil
	}
	if !l.oneIn(4) {
		l.disk.CutPower()
	}
	if l.broker.Close() == nil {
		return l.possible[len(l.possible)-1:], err
	}
	return l.possible, err
}

func TestSimulationOfRetriesAndKeys(t *testing.T) {
	seeds := soak.Seeds(t, 30, 1)
	waitedThrough := 0
	for _, seed := range seeds {
		sim, possible := newSimulation(seed, unwrapped, new(tally)), []orders{nil}
		for i := range livesPerSeed + 1 {
			survivor, err := sim.survivor(possible)
			if slices.ContainsFunc(survivor, func(o order) bool { return o.waiting }) {
				waitedThrough++
			}
			if err == nil && i < livesPerSeed {
				possible, err = sim.liveKeyed(survivor, possible)
			}
			require.NoError(t, err, "seed %d, life %d", seed, i)
		}
	}
	require.GreaterOrEqual(t, waitedThrough, len(seeds)/2, "too few restarts met a waiting message")
}

package lazyqueue

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
)

type modelMessage struct {
	id, size, priority int
	persistent, seen   bool
	arrived, ttl       int64
	attempts           uint32
	key                int // 0 if it has none
	due                int64
}

type modelConsumer struct {
	*taker
	prefetch, held int
	priority       int64
	shares, active bool
}

type holding struct {
	receipt
	message  *modelMessage
	consumer *modelConsumer // nil after a get
}

// model is a naive queue, run in step with a real one.
type model struct {
	*rig
	rng         *rand.Rand
	queue       *Queue
	maxPriority uint8
	// credit, if it has a limit, is shared by some of the consumers.
	credit      *Credit
	creditLimit int

	settings Settings
	nextID   int
	lastKey  int
	lastSeen [3]int // the highest id delivered of each priority's persistent messages
	// Dying messages block their keys, and whether an expiry or a cold delivery
	// comes first is not the model's to say. So keys go with only one of these.
	mayExpire, mayDeadLetter bool
	ready                    []*modelMessage // in order of delivery
	held                     []holding
	consumers                []*modelConsumer
	waiting                  []*modelMessage
	dying                    map[death]*modelMessage
	// keys, unless 0, is how many there are, and turns on groups and backoff.
	keys      int
	discarded [Reasons]int
	fresh     *modelMessage // published in this step
}

func (m *model) makeReady(message *modelMessage) {
	m.ready = append(m.ready, message)
	slices.SortFunc(m.ready, func(a, b *modelMessage) int { return cmp.Or(b.priority-a.priority, a.id-b.id) })
}

func (m *model) kill(message *modelMessage, reason Reason) {
	m.unready(message)
	if m.settings.DeadLetter {
		m.dying[death{message.id, reason}] = message
	} else {
		m.discarded[reason]++
	}
}

func (m *model) hasExpired(message *modelMessage) bool {
	age := time.Now().UnixMilli() - message.arrived
	return message.ttl >= 0 && age >= message.ttl || m.settings.MessageTTL >= 0 && age >= m.settings.MessageTTL
}

func amountOf(messages ...*modelMessage) (a Amount) {
	for _, message := range messages {
		a.add(1, int64(message.size))
	}
	return a
}

func (m *model) isTooLong(messages []*modelMessage) bool {
	a, s := amountOf(messages...), m.settings
	return s.MaxLength >= 0 && a.Count > s.MaxLength || s.MaxBytes >= 0 && a.Bytes > s.MaxBytes
}

// isParked tells whether another message of its key holds a ready one back.
func (m *model) isParked(message *modelMessage) bool {
	if m.settings.GroupHeader == "" || message.key == 0 {
		return false
	}
	shares := func(other *modelMessage) bool { return other.key == message.key }
	return slices.ContainsFunc(m.held, func(h holding) bool { return shares(h.message) }) ||
		slices.ContainsFunc(m.waiting, shares) || slices.ContainsFunc(slices.Collect(maps.Values(m.dying)), shares) ||
		slices.ContainsFunc(m.ready, func(other *modelMessage) bool { return shares(other) && other.id < message.id })
}

// next returns the message to deliver, or nil.
func (m *model) next() *modelMessage {
	for {
		i := slices.IndexFunc(m.ready, func(message *modelMessage) bool { return !m.isParked(message) })
		if i < 0 {
			return nil
		}
		if head := m.ready[i]; head == m.fresh || !m.hasExpired(head) {
			return head
		}
		m.kill(m.ready[i], Expired)
	}
}

func (m *model) unready(message *modelMessage) {
	m.ready = slices.DeleteFunc(m.ready, func(other *modelMessage) bool { return other == message })
}

// requeue takes a message whose attempts are up to date.
func (m *model) requeue(message *modelMessage, answer Answer) {
	b := m.settings.Backoff
	if waits := answer == Fail && b.Failed || answer == Requeue && b.Returned; !waits {
		m.makeReady(message)
		return
	}
	wait := b.Min * int64(message.attempts)
	if b.Multiplier == 2 {
		wait = b.Min << min(message.attempts-1, 20)
	}
	message.due = time.Now().UnixMilli() + min(wait, b.Max)
	m.waiting = append(m.waiting, message)
}

func (m *model) endWaits() {
	m.waiting = slices.DeleteFunc(m.waiting, func(message *modelMessage) bool {
		isDue := message.due <= time.Now().UnixMilli()
		if isDue {
			m.makeReady(message)
		}
		return isDue
	})
}

func (m *model) deliver(got receipt, to *modelConsumer) {
	want := m.next()
	require.NotNil(m.t, want, "got %d from an empty queue", got.id)
	require.Equal(m.t, receipt{got.by, want.id, got.ref, want.seen, want.attempts}, got)
	want.seen = true
	if want.persistent {
		m.lastSeen[want.priority] = max(m.lastSeen[want.priority], want.id)
	}
	m.unready(want)
	m.held = append(m.held, holding{got, want, to})
}

func (m *model) hungry() (hungry []*modelConsumer) {
	shared := 0
	for _, h := range m.held {
		if h.consumer != nil && h.consumer.shares {
			shared++
		}
	}
	for _, c := range m.consumers {
		if c.active && c.held < c.prefetch && (!c.shares || shared < m.creditLimit) {
			hungry = append(hungry, c)
		}
	}
	return hungry
}

// shed removes one message that has to go, and tells whether there was one.
func (m *model) shed() bool {
	for i, message := range m.ready {
		if isHead := i == 0 || m.ready[i-1].priority != message.priority; isHead && m.hasExpired(message) {
			m.kill(message, Expired)
			return true
		}
	}
	if m.settings.Overflow == DropHead && m.isTooLong(m.ready) {
		m.kill(m.ready[0], Overflowed)
		return true
	}
	return false
}

// catchUp checks all that the real queue does by itself after a step.
func (m *model) catchUp() {
	m.endWaits()
	for _, got := range m.deliveries() {
		hungry := m.hungry()
		i := slices.IndexFunc(hungry, func(c *modelConsumer) bool { return c.taker == got.by })
		require.GreaterOrEqual(m.t, i, 0, "message %d went to a consumer that may not have it", got.id)
		for _, other := range hungry {
			// Shared credit goes round in turn, whatever the priorities.
			require.True(m.t, m.creditLimit > 0 || other.priority <= hungry[i].priority, "a higher priority was passed over")
		}
		hungry[i].held++
		m.deliver(got, hungry[i])
	}
	if len(m.hungry()) > 0 {
		require.Nil(m.t, m.next(), "a consumer was left waiting")
	}
	for m.fresh = nil; m.shed(); {
		continue
	}

	// Stats would do whatever the queue has neglected, so this comes first.
	require.Equal(m.t, m.discarded, m.drops())
	want := Stats{Ready: amountOf(m.ready...), Waiting: amountOf(m.waiting...), Consumers: len(m.consumers)}
	for _, h := range m.held {
		want.Held.add(1, int64(h.message.size))
	}
	for _, message := range m.ready {
		if message.persistent {
			want.ReadyPersistent.add(1, int64(message.size))
		}
	}
	got := m.queue.Stats()
	got.Totals, got.HasRoom, got.NextPriority, got.Memory, got.BusyKeys, got.Dying = Totals{}, false, 0, 0, 0, 0
	require.Equal(m.t, want, got)
}

func oneOf[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func (m *model) publish() {
	priority := oneOf[uint8](m.rng, 0, 0, 1, 2, 200)
	message := &modelMessage{
		id: m.nextID, size: m.rng.IntN(oneOf(m.rng, 1, 200, 20000, 20000)), priority: int(min(priority, m.maxPriority)),
		persistent: m.rng.IntN(3) > 0, arrived: time.Now().UnixMilli(), ttl: codec.NoTTL,
	}
	if m.rng.IntN(2) == 0 {
		m.lastKey = m.rng.IntN(m.keys + 1)
	}
	message.key = m.lastKey
	m.nextID++
	if m.rng.IntN(5) == 0 && m.mayExpire {
		message.ttl = oneOf[int64](m.rng, 0, 20, 300)
	}
	var reserved Amount
	admitted := true
	if m.queue.Gated() {
		admitted, reserved = m.queue.Admit(message.size, false), amountOf(message)
	}
	require.Equal(m.t, m.settings.Overflow == DropHead || !m.isTooLong(append(slices.Clone(m.ready), message)), admitted)
	if !admitted {
		return
	}
	var b store.Batch
	stored := messageOf(message.id, message.size, message.ttl)
	if message.key != 0 {
		stored.Props = keyed(oneOf(m.rng, amqp.Uint8(uint8(message.key)), amqp.Int64(int64(message.key))))
	}
	b.Append([]*store.Stream{m.queue.Stream(priority, message.persistent)}, stored)
	isLazy := message.ttl == codec.NoTTL && reserved.Count == 0 && message.id%2 == 0
	if isLazy {
		m.queue.EndPublishesLazily(0) // so that the message finds the queue at rest, if it may be
		require.True(m.t, m.queue.BeginPublish())
	}
	ticket := m.store.Commit(&b)
	if isLazy {
		m.queue.EndPublishesLazily(1)
	} else {
		m.queue.Arrived(reserved)
	}
	require.NoError(m.t, m.store.Wait(ticket))
	m.makeReady(message)
	m.fresh = message
}

func (m *model) getOne() {
	got, err := m.get(m.queue)
	if m.next() == nil {
		require.ErrorIs(m.t, err, ErrEmpty)
		return
	}
	require.NoError(m.t, err)
	m.deliver(got, nil)
}

func (m *model) answerSome() {
	if len(m.held) == 0 {
		return
	}
	first, answer := oneOf(m.rng, m.held...), oneOf(m.rng, Ack, AutoAck, Reject, Requeue, Requeue, Fail, Restore)
	var receipts []receipt
	m.held = slices.DeleteFunc(m.held, func(h holding) bool {
		if h != first && (h.consumer != first.consumer || m.rng.IntN(2) == 0) {
			return false
		}
		receipts = append(receipts, h.receipt)
		if h.consumer != nil {
			h.consumer.held--
		}
		counts := (answer == Requeue || answer == Fail) && (m.settings.DeliveryLimit >= 0 || m.settings.Backoff != Backoff{})
		if counts {
			h.message.attempts++
		}
		switch {
		case answer == Reject:
			m.kill(h.message, Rejected)
		case counts && m.settings.DeliveryLimit >= 0 && int64(h.message.attempts) > m.settings.DeliveryLimit:
			m.kill(h.message, DeliveryLimit)
		case answer == Requeue, answer == Fail, answer == Restore:
			m.requeue(h.message, answer)
		}
		return true
	})
	m.answer(m.queue, answer, receipts...)
}

func (m *model) addConsumer() {
	c := &modelConsumer{
		prefetch: 1 + m.rng.IntN(4), priority: oneOf[int64](m.rng, 0, 0, 5, -1),
		shares: m.creditLimit > 0 && m.rng.IntN(4) > 0, active: !m.settings.SingleActive || len(m.consumers) == 0,
	}
	options := ConsumerOptions{Prefetch: c.prefetch, Priority: c.priority}
	if c.shares {
		options.Shared = m.credit
	}
	c.taker = m.consume(m.queue, options)
	m.consumers = append(m.consumers, c)
}

func (m *model) cancelConsumer() {
	if len(m.consumers) == 0 {
		return
	}
	gone := oneOf(m.rng, m.consumers...)
	m.consumers = slices.DeleteFunc(m.consumers, func(c *modelConsumer) bool { return c == gone })
	if m.settings.SingleActive && gone.active && len(m.consumers) > 0 {
		slices.MaxFunc(m.consumers, func(a, b *modelConsumer) int { return cmp.Compare(a.priority, b.priority) }).active = true
	}
	require.Equal(m.t, len(m.consumers), gone.consumer.Cancel())
	for _, c := range m.consumers {
		require.Equal(m.t, c.active, c.consumer.Active())
	}
}

func (m *model) configure() {
	rarely := func(choices ...int64) int64 { return oneOf(m.rng, Unlimited, Unlimited, oneOf(m.rng, choices...)) }
	m.settings = Settings{
		MessageTTL: rarely(0, 50, 500), MaxLength: rarely(0, 3, 15), MaxBytes: rarely(100, 90000),
		DeliveryLimit: oneOf[int64](m.rng, Unlimited, 0, 1, 3), DeadLetter: m.rng.IntN(2) == 0 && m.mayDeadLetter,
		Overflow: oneOf(m.rng, DropHead, DropHead, RejectPublish, RejectPublishDeadLetter), SingleActive: m.settings.SingleActive,
	}
	if !m.mayExpire {
		m.settings.MessageTTL = Unlimited
	}
	if m.keys > 0 {
		m.settings.GroupHeader = oneOf(m.rng, keyHeader, keyHeader, keyHeader, "")
		m.settings.Backoff = oneOf(m.rng, Backoff{}, Backoff{Min: tick, Max: 1000, Failed: true, Returned: true},
			Backoff{Min: 2 * tick, Max: 7 * tick, Multiplier: 2, Failed: true}, Backoff{Min: 9 * tick, Max: 1000, Returned: true})
	}
	if m.creditLimit > 0 && m.settings.Overflow == DropHead {
		// Whether a trim or the Refill comes first is not the model's to say.
		m.settings.MaxLength, m.settings.MaxBytes = Unlimited, Unlimited
	}
	m.queue.Configure(m.settings)
}

func (m *model) purge() {
	count, ticket := m.queue.Purge()
	require.NoError(m.t, m.store.Wait(ticket))
	require.EqualValues(m.t, len(m.ready)+len(m.waiting), count)
	m.ready, m.waiting = nil, nil
}

// tick divides all times, in milliseconds, so the model sees each moment that matters.
const tick = 10

func (m *model) sleep() {
	for range m.rng.IntN(6) {
		time.Sleep(tick * time.Millisecond)
		m.catchUp()
	}
}

func (m *model) buryDead() {
	for len(m.dying) > 0 {
		deaths, _ := m.drainOnce(m.queue)
		require.NotEmpty(m.t, deaths)
		for _, d := range deaths {
			require.Contains(m.t, m.dying, d)
			delete(m.dying, d)
		}
		m.catchUp()
	}
	require.Empty(m.t, m.drainDying(m.queue))
}

// withdrawOne takes a message from anywhere in the queue, as a redrive does.
func (m *model) withdrawOne() {
	if len(m.ready) == 0 {
		return
	}
	i, scan := m.rng.IntN(len(m.ready)), m.queue.Scan(nil)
	require.NoError(m.t, scan.Skip(uint64(i)))
	var d Delivery
	_, err := scan.Next(&d)
	require.NoError(m.t, err)
	scan.Close()
	wasReady, err := m.queue.Withdraw(d.Ref)
	require.NoError(m.t, err)
	require.True(m.t, wasReady)
	m.unready(m.ready[i])
	var b store.Batch
	m.queue.Answer(&b, nil, Remove, []Ref{d.Ref})
	m.store.Commit(&b)
}

func (m *model) reopen() {
	m.buryDead()
	var b store.Batch
	m.queue.Close(&b)
	m.store.Commit(&b)
	require.NoError(m.t, m.store.Close())
	for _, h := range m.held {
		m.makeReady(h.message)
	}
	isTransient := func(message *modelMessage) bool { return !message.persistent }
	m.ready, m.waiting = slices.DeleteFunc(m.ready, isTransient), slices.DeleteFunc(m.waiting, isTransient)
	// The store remembers only how far each lane has delivered.
	for _, message := range m.ready {
		message.seen = message.seen || message.id < m.lastSeen[message.priority]
	}
	m.openStore()
	m.open()
}

func (m *model) open() {
	m.held, m.consumers, m.outlet, m.credit = nil, nil, NewOutlet(m.woken), new(Credit)
	m.outlet.SetLimit(m.credit, m.creditLimit)
	m.queue = m.newQueue(m.maxPriority, m.settings, m.store.Streams()...)
}

func TestQueueAgainstModel(t *testing.T) {
	const seeds, steps = 90, 400
	var diskReads int64
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			withRig(t, func(r *rig) {
				rng := rand.New(rand.NewPCG(seed, 0))
				m := &model{rig: r, rng: rng, maxPriority: oneOf[uint8](rng, 0, 2), creditLimit: oneOf(rng, 0, 0, 3), settings: DefaultSettings()}
				m.settings.SingleActive = rng.IntN(4) == 0
				m.dying, m.mayExpire, m.mayDeadLetter = map[death]*modelMessage{}, seed%3 != 1, seed%3 != 2
				if seed%3 > 0 {
					m.keys, m.settings.GroupHeader = oneOf(rng, 1, 3, 8), keyHeader
				}
				m.open()
				operations := slices.Concat(
					slices.Repeat([]func(){m.publish}, 40), slices.Repeat([]func(){m.answerSome}, 20),
					slices.Repeat([]func(){m.getOne, m.sleep}, 7),
					slices.Repeat([]func(){m.addConsumer, m.cancelConsumer, m.configure, m.buryDead}, 3),
					[]func(){m.purge, m.reopen, m.withdrawOne},
				)
				for range steps {
					oneOf(rng, operations...)()
					m.catchUp()
				}
				m.buryDead()
				diskReads += r.diskReads.Load()
			})
		})
	}
	t.Logf("%d disk reads", diskReads)
	require.Positive(t, diskReads)
}

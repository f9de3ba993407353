package lazyqueue

import (
	"slices"

	"github.com/stowmq/stowmq/internal/model/streamread"
	"github.com/stowmq/stowmq/internal/store"
)

// MaxHeld is the prefetch of a consumer that asks for none. Each held message
// costs memory, so one that never acknowledges has to be stopped somewhere.
const MaxHeld = 250_000

// Receiver is the far end of a consumer.
type Receiver interface {
	// Receive is called by Outlet.Drain. The delivery is valid during the call.
	Receive(*Delivery)
	// Cancelled is called, on any goroutine, when the queue has been deleted.
	Cancelled()
}

// ConsumerOptions describe a consumer.
type ConsumerOptions struct {
	Receiver Receiver
	Outlet   *Outlet
	// Prefetch limits the messages that it holds; 0 means MaxHeld.
	Prefetch int
	// Shared, if not nil, is a further limit that it shares with other
	// consumers of the same outlet.
	Shared    *Credit
	Priority  int64
	Exclusive bool
	// Stream is for a stream queue. Whoever calls Consume passes it to Seek.
	Stream *streamread.Options
}

// Consumer is a subscription to a queue.
type Consumer struct {
	queue     *Queue
	receiver  Receiver
	outlet    *Outlet
	shared    *Credit
	prefetch  int
	priority  int64
	exclusive bool
	resume    func() // called by the outlet when it has room again

	// Guarded by the queue's lock.
	reader   *streamReader // nil unless it has a place in a stream queue
	held     int
	started  bool
	active   bool   // neither cancelled nor waiting to be the single active one
	yielding bool   // it is the single active one, and gets no more since another outranks it
	place    int    // in roster.waiting, or notWaiting
	joined   uint64 // roster.clock when it was added
	lastFed  uint64 // roster.clock when it last joined the back of the line

	starved bool // awaits its turn in outlet.starved; guarded by the outlet's lock
}

// Consume adds a consumer, which gets nothing until it is started. See
// AnnounceReader for what must come first.
func (q *Queue) Consume(o ConsumerOptions) (*Consumer, error) {
	q.lock()
	defer q.unlock()
	others := q.consumers.count()
	switch {
	case q.deleted:
		return nil, ErrDeleted
	case others > 0 && (o.Exclusive || q.consumers.foremost().exclusive):
		return nil, ErrExclusive
	}
	c := &Consumer{
		queue: q, receiver: o.Receiver, outlet: o.Outlet, shared: o.Shared,
		prefetch: o.Prefetch, priority: o.Priority, exclusive: o.Exclusive,
		active: !q.settings.Load().SingleActive,
		place:  notWaiting,
	}
	c.resume = c.Start
	if c.prefetch == 0 {
		c.prefetch = MaxHeld
	}
	q.consumers.add(c)
	q.reviewSingleActive()
	return c, nil
}

// Pause stops deliveries until the next Start. The consumer keeps its place, so
// a single active one can give back what it holds before the standby is served.
// Only the outlet's goroutine may call it.
func (c *Consumer) Pause() {
	q := c.queue
	q.lock()
	defer q.unlock()
	c.outlet.forget(c) // or the outlet would start it again when it has room
	c.started = false
	q.consumers.delist(c)
}

// Cancel ends a subscription and returns how many consumers remain. What the
// consumer holds stays held, including deliveries still in its outlet. Only the
// outlet's goroutine may call it.
func (c *Consumer) Cancel() int {
	q := c.queue
	q.lock()
	defer q.unlock()
	c.outlet.forget(c)
	q.consumers.remove(c)
	if c.reader != nil {
		q.dropReader(c.reader)
	}
	if q.reviewSingleActive() {
		q.advance()
	}
	return q.consumers.count()
}

// Active tells whether the consumer is being served, as opposed to cancelled
// or waiting to be the single active consumer.
func (c *Consumer) Active() bool {
	c.queue.lock()
	defer c.queue.mu.Unlock()
	return c.active
}

// Start lets deliveries begin. The outlet calls it again whenever it has found
// room for a consumer that it turned away.
func (c *Consumer) Start() {
	q := c.queue
	q.lock()
	defer q.unlock()
	c.started = true
	q.consumers.enlist(c)
	q.giveTurn(c.reader)
	q.reviewSingleActive()
	q.advance()
}

// creditLeft returns how many more deliveries its prefetch and its shared limit allow.
// It needs the locks of the queue and of the outlet.
func (c *Consumer) creditLeft() int {
	left := c.prefetch - c.held
	if s := c.shared; s != nil && s.limit > 0 {
		left = min(left, s.limit-s.held)
	}
	return left
}

// dispatch hands ready messages to the consumers in line.
func (q *Queue) dispatch(t *headPass) {
	r := &q.consumers
	// The outlet stays locked for as long as messages go to the same one.
	var outlet *Outlet
	var spokenFor bool
	for q.ready.Count > 0 && len(r.waiting) > 0 {
		c := r.waiting[0]
		if c.outlet != outlet {
			if outlet != nil {
				outlet.mu.Unlock()
			}
			outlet = c.outlet
			outlet.mu.Lock()
			spokenFor = outlet.awaitsRefill()
		}
		if spokenFor || !outlet.hasRoom(c) {
			outlet.starve(c)
			r.delist(c)
			continue
		}
		d := outlet.slot(c)
		if result := q.take(t, d); result != found {
			t.waiting = result == later
			outlet.abandonSlot()
			break
		}
		if outlet.fillSlot(d) {
			q.after.wake = append(q.after.wake, outlet)
		}
		q.totals.Delivered++
		r.fed(c, 1)
		if len(r.waiting) == 1 && r.waiting[0] == c && q.ready.Count > 0 {
			q.dispatchRun(c, d.Ref)
		}
	}
	if outlet != nil {
		outlet.mu.Unlock()
	}
}

// Get takes the next message for a caller that is not a consumer, and returns
// how many are left. The caller releases d.Block when it is done with the
// bytes. See AnnounceReader for what must come first.
func (q *Queue) Get(d *Delivery, w store.Waiter) (int64, error) {
	q.lock()
	defer q.unlock()
	if q.deleted {
		return 0, ErrDeleted
	}
	if q.stream != nil {
		return 0, ErrStream
	}
	t := q.beginPass()
	// Consumers go first, so that a get does not overtake them on a new arrival.
	q.dispatch(&t)
	q.trim(&t)
	*d = Delivery{}
	result := later
	if t.settings.Overflow != DropHead || !t.settings.exceededBy(q.ready) {
		result = q.take(&t, d)
	}
	if result == found {
		d.Block.Retain()
		q.totals.Got++
	}
	q.finishPass(&t)
	switch {
	case result == found:
		return q.ready.Count, nil
	// Dead letters that find no room can stop the queue for any length of time.
	case result == none, q.ready.Count == 0, q.dead.stopsQueueForLong():
		return 0, ErrEmpty
	default:
		if !slices.Contains(q.waiters, w) {
			q.waiters = append(q.waiters, w)
		}
		return 0, ErrBusy
	}
}

// offer is Feed.Offer for any consumer whose deliveries were read elsewhere: on another node, or by a stream's reader.
func (c *Consumer) offer(deliveries []Delivery) (taken int, wake bool) {
	o := c.outlet
	o.mu.Lock()
	defer o.mu.Unlock()
	spokenFor := o.awaitsRefill()
	for ; taken < len(deliveries); taken++ {
		if spokenFor || !o.hasRoom(c) {
			o.starve(c)
			break
		}
		d := o.slot(c)
		*d = deliveries[taken]
		d.consumer = c
		wake = o.fillSlot(d) || wake
	}
	return taken, wake
}

package remote

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

const (
	// consumerWindow is how many bytes may be on their way to a consumer before
	// its queue passes it over. What its outlet holds at that moment follows too.
	consumerWindow = 512 << 10
	// minFrameCost is the least that a frame takes of the window, since the client
	// keeps each in a block of at least this size.
	minFrameCost = 4 << 10
	// writeSize is how much the writer gathers before it writes.
	writeSize = 256 << 10
	// maxRequests is how many requests of one connection may be under way.
	maxRequests = 4096
)

func frameCost(payloadSize int) int { return max(payloadSize, minFrameCost) }

// consumeServer is the server's end of a consume connection.
type consumeServer struct {
	host     Host
	conn     *frameConn
	ctx      context.Context // ends with the connection
	requests errgroup.Group

	// mu guards the attachments, and stands for the one goroutine that may call
	// their outlets. It comes before the locks of queues and of the connection.
	mu          sync.Mutex
	attachments map[uint64]*attachment
	batch       store.Batch
	refs        []lazyqueue.Ref

	// dueMu is taken last of all, since queues wake attachments while mu is held.
	dueMu sync.Mutex
	due   []*attachment // those that the writer must visit, each once
	visit []*attachment // those that the writer has taken from due, and not yet visited
}

// attachment is a consumer or a get, and the messages that are out with it. It
// exists from the arrival of its request. That request may wait on a goroutine while
// the client gives up and cancels, and a cancel that found nothing would leave the
// consumer, once it is added, with nobody to answer for it.
type attachment struct {
	server *consumeServer
	id     uint64
	queue  uint64

	served    Served
	consumer  *lazyqueue.Consumer // nil for a get
	outlet    *lazyqueue.Outlet
	shared    lazyqueue.Credit
	held      map[uint64]lazyqueue.Ref // by delivery number
	next      uint64
	window    int
	started   bool
	cancelled bool
	// withPlaces has each delivery followed by its place.
	withPlaces bool
	// withOffsets has each delivery followed by its offset in a stream queue.
	withOffsets bool
	// withActivity has the client told when it becomes the single active consumer, or stops being it.
	withActivity bool

	// The frame that Receive adds to.
	out   *output
	frame mark
	open  bool

	retired, activityChanged atomic.Bool
	isDue                    bool // guarded by dueMu
}

// newConsumeEnd returns an end whose requests stop waiting when ctx ends, or when it finishes.
func (s *Server) newConsumeEnd(ctx context.Context) serverEnd {
	ctx, cancel := context.WithCancel(ctx)
	cs := &consumeServer{host: s.host, conn: newFrameConn(&s.blocks), ctx: ctx, attachments: make(map[uint64]*attachment)}
	cs.requests.SetLimit(maxRequests)
	return serverEnd{conn: cs.conn, handle: cs.handle, beforeWrite: cs.sendDue, finish: func() {
		cancel()
		cs.requeueAll()
		_ = cs.requests.Wait() // they reply with their errors
	}}
}

// requeueAll takes back what was out with a client whose connection has ended.
func (cs *consumeServer) requeueAll() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	// All are paused first, or what one gives back would go to the next. They are
	// stopped last, or a standby would be served before the head of its queue is back.
	for _, a := range cs.attachments {
		a.pause()
	}
	for _, a := range cs.attachments {
		a.giveBack(0, lazyqueue.Fail)
		a.giveBack(a.drainUnsent(), lazyqueue.Restore)
	}
	for _, a := range cs.attachments {
		a.stop(true)
	}
}

func (cs *consumeServer) handle(f *frame) error {
	if f.kind == kindRequest {
		return cs.begin(f)
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	// An attachment may have ended while a frame about it was on its way.
	a := cs.attachments[f.id]
	switch f.kind {
	case kindAnswer:
		return cs.answer(a, f)
	case kindFlow:
		window, limit := f.Int(), int(f.UpTo(math.MaxInt))
		if a != nil && f.Err() == nil {
			a.flow(window, limit)
		}
	case kindCancel:
		passed := f.Uvarint()
		if a != nil && f.Err() == nil {
			a.cancel(passed)
		}
	case kindPause:
		if a != nil {
			a.pause()
		}
	default:
		return errMalformed
	}
	return nil
}

func (cs *consumeServer) answer(a *attachment, f *frame) error {
	call, answer := f.Uvarint(), lazyqueue.Answer(f.UpTo(uint64(lazyqueue.Restore)))
	if a == nil {
		if call != 0 {
			cs.conn.reply(call, ErrLost, nil)
		}
		return nil
	}
	refs := cs.refs[:0]
	for f.More() {
		for number, count := f.Uvarint(), f.Int(); count > 0; number, count = number+1, count-1 {
			ref, ok := a.held[number]
			if !ok {
				f.Fail()
				break
			}
			delete(a.held, number)
			refs = append(refs, ref)
		}
	}
	cs.refs = refs
	a.answer(answer, refs)
	a.refill()
	switch {
	case call == 0:
	case len(refs) == 0 || !cs.stillServes(a.queue, a.served.Core()):
		// A core that was retired just before the answer has dropped it, and a flush might yet succeed.
		cs.conn.reply(call, ErrLost, nil)
	default:
		a.served.Flush(func(err error) { cs.conn.reply(call, err, nil) })
	}
	return nil
}

// answer passes on the answer to messages that have been taken out of a.held.
func (a *attachment) answer(answer lazyqueue.Answer, refs []lazyqueue.Ref) {
	cs := a.server
	if len(refs) > 0 {
		a.served.Core().Answer(&cs.batch, a.consumer, answer, refs)
		if !cs.batch.Empty() {
			a.served.Commit(&cs.batch)
		}
	}
	a.forgetIfDone()
}

func (a *attachment) forgetIfDone() {
	if a.cancelled && len(a.held) == 0 {
		delete(a.server.attachments, a.id)
	}
}

// giveBack answers for the client, from a delivery number on.
func (a *attachment) giveBack(from uint64, answer lazyqueue.Answer) {
	var refs []lazyqueue.Ref
	for _, number := range slices.Sorted(maps.Keys(a.held)) {
		if number >= from {
			refs = append(refs, a.held[number])
			delete(a.held, number)
		}
	}
	a.answer(answer, refs)
}

// pause ends deliveries for good, but the consumer keeps its place in the queue.
func (a *attachment) pause() {
	if a.consumer != nil && !a.cancelled {
		a.consumer.Pause()
		a.started = true // so that no later flow starts it
	}
}

// cancel ends the consumer, of whose deliveries the client has passed on so many.
// The rest go back first, so that a standby does not get later messages ahead of them.
func (a *attachment) cancel(passed uint64) {
	a.pause()
	a.giveBack(min(passed, a.drainUnsent()), lazyqueue.Restore)
	a.stop(false)
}

// stop takes the consumer off its queue. What is held stays held.
func (a *attachment) stop(lost bool) {
	if a.consumer != nil && !a.cancelled {
		left := a.consumer.Cancel()
		if !a.retired.Load() {
			a.served.ConsumerGone(left, lost)
		}
	}
	a.cancelled = true
	a.forgetIfDone()
}

// drainUnsent empties the outlet of a paused attachment into a.held, and
// returns the number of the first delivery that was never sent.
func (a *attachment) drainUnsent() uint64 {
	unsent := a.next
	if a.consumer != nil {
		a.outlet.Drain()
	}
	return unsent
}

func (a *attachment) flow(window, sharedLimit int) {
	if a.consumer == nil || a.cancelled {
		return
	}
	a.window += window
	a.outlet.SetLimit(&a.shared, sharedLimit)
	a.refill()
	if !a.started {
		a.started = true
		a.consumer.Start()
	}
}

func (a *attachment) refill() {
	switch {
	case a.consumer == nil || a.cancelled:
	case a.window > 0:
		a.outlet.Refill()
	default:
		a.outlet.Shut()
	}
}

// Wake implements store.Waiter, for the outlet.
func (a *attachment) Wake() {
	cs := a.server
	cs.dueMu.Lock()
	if !a.isDue {
		a.isDue = true
		cs.due = append(cs.due, a)
	}
	cs.dueMu.Unlock()
	cs.conn.wake.Wake()
}

// Cancelled implements lazyqueue.Receiver.
func (a *attachment) Cancelled() {
	a.retired.Store(true)
	a.Wake()
}

var _ lazyqueue.ActivityWatcher = (*attachment)(nil)

// ActivityChanged implements lazyqueue.ActivityWatcher.
func (a *attachment) ActivityChanged() {
	a.activityChanged.Store(true)
	a.Wake()
}

func (a *attachment) sendActivity() {
	changed := a.activityChanged.Swap(false)
	switch {
	case !changed || !a.withActivity:
	case a.consumer.Active():
		a.server.conn.send(kindActive, a.id)
	default:
		a.server.conn.send(kindStandby, a.id)
	}
}

// Receive implements lazyqueue.Receiver.
func (a *attachment) Receive(d *lazyqueue.Delivery) {
	a.held[a.next] = d.Ref
	a.next++
	if a.out == nil {
		return
	}
	if !a.open {
		a.frame, a.open = a.out.begin(kindDeliveries, a.id), true
	}
	a.encode(a.out, d)
}

func (a *attachment) encode(o *output, d *lazyqueue.Delivery) {
	o.delivery(d)
	if a.withPlaces {
		o.place(d.Ref.Place())
	}
	if a.withOffsets {
		o.offset(d.Offset)
	}
}

// sendDue sends what waits in the outlets, in turn, until a write is worthwhile.
func (cs *consumeServer) sendDue() {
	for size := 0; size < writeSize; {
		if len(cs.visit) == 0 {
			cs.dueMu.Lock()
			cs.visit, cs.due = cs.due, cs.visit
			for _, a := range cs.visit {
				a.isDue = false
			}
			cs.dueMu.Unlock()
			if len(cs.visit) == 0 {
				return
			}
		}
		last := len(cs.visit) - 1
		a := cs.visit[last]
		cs.visit[last], cs.visit = nil, cs.visit[:last]
		size += a.sendOutlet()
	}
	cs.conn.wake.Wake()
}

// sendOutlet sends what is in the outlet, and returns how many bytes that was.
func (a *attachment) sendOutlet() (size int) {
	cs := a.server
	cs.mu.Lock()
	defer cs.mu.Unlock()
	switch {
	case a.cancelled:
	case a.retired.Load():
		a.cancel(0)
		cs.conn.send(kindDetached, a.id)
	default:
		cs.conn.compose(func(o *output) {
			a.out = o
			a.outlet.Drain()
			if a.open {
				size = o.end(a.frame)
				a.window -= frameCost(size)
			}
			a.out, a.open = nil, false
		})
		a.sendActivity()
		a.refill()
	}
	return size
}

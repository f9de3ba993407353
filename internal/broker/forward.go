package broker

import (
	"errors"
	"slices"
	"sync"

	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// parcelSize is the size at which a parcel takes no more messages.
const parcelSize = 1 << 20

// incidental stands for the publish of a message that is only a consequence of one.
const incidental = -1

// destination is a queue that is reached through its proxy, or else an address on a node.
type destination struct {
	queue   *Queue
	node    uint32
	address remote.Address
}

// parcel is messages that go to one destination together.
type parcel struct {
	to       destination
	messages []store.Message
	// publishes has the number of each message's publish, or incidental.
	publishes []int32
	bytes     int
	// inTouch is whether this node could reach a majority when it sent them.
	inTouch bool
}

// wentWithQueue tells whether a parcel was sent to a queue as that was deleted,
// which is no failure, as on a lone broker. It is one if this node may have
// been late to hear of it, and so have missed a new queue of the same name.
func (p *parcel) wentWithQueue(err error) bool {
	q := p.to.queue
	if q == nil || !p.inTouch || !errors.Is(err, lazyqueue.ErrDeleted) {
		return false
	}
	named := q.vhost.broker.Queue(q.vhost.name, q.Definition().Name)
	return named == nil || named == q
}

// outbox is the part of a stage that leaves through the cluster.
type outbox struct {
	receipt *Receipt
	parcels []*parcel
	open    map[destination]*parcel
	// publishes counts those whose outcome was Forwarded.
	publishes int32
}

// Receipt tells what became of the part of a stage that left through the
// cluster. The publishes whose outcome was Forwarded are numbered from 0. Any
// goroutine may call it once the stage is finished.
type Receipt struct {
	broker       *Broker
	destinations []destination
	keepsMisses  bool
	done         chan struct{}

	mu      sync.Mutex
	pending int // completions to come, and one for the stage itself
	waiter  store.Waiter
	flawed  bool
	failed  map[int32]bool
	misses  []miss
}

// miss is messages that their queue has not taken.
type miss struct {
	queue    *Queue
	messages []store.Message
	// err is nil if it refused them.
	err error
}

// Receipt returns the receipt for all that the stage forwards, or nil if it has
// forwarded nothing. Call it just before Finish.
func (s *Stage) Receipt() *Receipt { return s.outbox.receipt }

func (s *Stage) needReceipt() *Receipt {
	if s.outbox.receipt == nil {
		s.outbox.receipt = &Receipt{broker: s.broker, keepsMisses: s.outlived, pending: 1, done: make(chan struct{})}
	}
	return s.outbox.receipt
}

func (s *Stage) forward(to destination, m *store.Message, publish int32) {
	o := &s.outbox
	var p *parcel
	if n := len(o.parcels); n > 0 && o.parcels[n-1].to == to {
		p = o.parcels[n-1]
	} else {
		p = o.open[to]
	}
	if p == nil || p.bytes >= parcelSize {
		if o.open == nil {
			o.open = make(map[destination]*parcel)
		}
		p = &parcel{to: to}
		o.parcels, o.open[to] = append(o.parcels, p), p
		receipt := s.needReceipt()
		receipt.destinations = append(receipt.destinations, to)
	}
	p.messages, p.publishes = append(p.messages, *m), append(p.publishes, publish)
	p.bytes += len(m.Route) + len(m.Props) + len(m.Body)
	s.targets++
}

// send hands the parcels to the cluster, which copies them.
func (o *outbox) send() {
	for _, p := range o.parcels {
		o.receipt.send(p)
	}
	clear(o.parcels)
	clear(o.open)
	o.parcels = o.parcels[:0]
}

// close follows the last send.
func (o *outbox) close() {
	o.receipt.complete(func() {})
	o.receipt, o.publishes = nil, 0
}

func (r *Receipt) expect() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending++
}

func (r *Receipt) send(p *parcel) {
	r.expect()
	done := func(refused []int, err error) { r.complete(func() { r.note(p, refused, err) }) }
	if q := p.to.queue; q != nil {
		p.inTouch = r.broker.InTouch()
		q.proxy.Forward(p.messages, done)
	} else {
		r.broker.cluster.Remote().Send(p.to.node, p.to.address, p.messages, done)
	}
}

// expectAnswer returns the completion of an answer that the receipt waits for.
func (r *Receipt) expectAnswer() func(error) {
	r.expect()
	return func(err error) { r.complete(func() { r.flawed = r.flawed || err != nil }) }
}

func (r *Receipt) note(p *parcel, refused []int, err error) {
	if err == nil && len(refused) == 0 {
		return
	}
	missed, excused := miss{queue: p.to.queue, err: err}, p.wentWithQueue(err)
	for i, publish := range p.publishes {
		if _, isRefused := slices.BinarySearch(refused, i); err == nil && !isRefused {
			continue
		}
		if r.keepsMisses {
			missed.messages = append(missed.messages, p.messages[i])
		}
		if publish != incidental && !excused {
			if r.failed == nil {
				r.failed = make(map[int32]bool)
			}
			r.flawed, r.failed[publish] = true, true
		}
	}
	if r.keepsMisses && missed.queue != nil {
		r.misses = append(r.misses, missed)
	}
}

func (r *Receipt) complete(note func()) {
	r.mu.Lock()
	note()
	r.pending--
	isLast, waiter := r.pending == 0, r.waiter
	r.mu.Unlock()
	if !isLast {
		return
	}
	if close(r.done); waiter != nil {
		waiter.Wake()
	}
}

// Done tells whether the outcome is known. If not, w is woken when it is, in
// place of any earlier waiter.
func (r *Receipt) Done(w store.Waiter) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiter = w
	return r.pending == 0
}

// Wait waits for the outcome and returns AllStored. A nil receipt returns true.
func (r *Receipt) Wait() bool {
	if r == nil {
		return true
	}
	<-r.done
	return r.AllStored()
}

// awaitMisses is Wait for the receipt of a copying stage.
func (r *Receipt) awaitMisses() []miss {
	if r == nil {
		return nil
	}
	<-r.done
	return r.misses
}

// AllStored tells, once the outcome is known, whether every publish and every
// answer of an atomic stage is as safe as its queues make it.
func (r *Receipt) AllStored() bool { return !r.flawed }

// Stored is AllStored for one publish.
func (r *Receipt) Stored(publish int) bool { return !r.failed[int32(publish)] }

// Congested tells whether publishers are too far ahead of a place that the stage
// has sent to. If so, w is woken when they no longer are.
func (r *Receipt) Congested(w store.Waiter) bool {
	return slices.ContainsFunc(r.destinations, func(to destination) bool {
		if to.queue != nil {
			return to.queue.proxy.Congested(w)
		}
		return r.broker.cluster.Remote().Congested(to.node, w)
	})
}

// takeIn stages messages that another node has forwarded, each with a call of
// publish once it is the stage's Message. It waits while the log is behind.
func (b *Broker) takeIn(messages []store.Message, done remote.Completion, publish func(*Stage) Outcome) {
	stage := b.NewStage()
	var refused, forwarded []int
	durable := false
	for i := range messages {
		stage.Message.Load(&messages[i])
		outcome := publish(stage)
		if durable = durable || outcome.Durable; outcome.Refused {
			refused = append(refused, i)
		}
		if outcome.Forwarded {
			forwarded = append(forwarded, i)
		}
	}
	receipt := stage.Receipt()
	ticket, floor := stage.FinishPublishes()
	if !durable {
		ticket = floor
	}
	if receipt == nil {
		b.whenDurable(ticket, func(err error) { done(refused, err) })
	} else {
		go func() {
			receipt.Wait()
			for n, i := range forwarded {
				if !receipt.Stored(n) {
					refused = append(refused, i)
				}
			}
			slices.Sort(refused)
			done(slices.Compact(refused), b.wait(ticket))
		}()
	}
	b.letLogCatchUp()
}

// Receive implements part of remote.Host.
func (b *Broker) Receive(to remote.Address, messages []store.Message, done remote.Completion) {
	b.live.RLock()
	v := b.vhosts[to.VHost]
	b.live.RUnlock()
	if v == nil {
		done(nil, errors.New("no such vhost"))
		return
	}
	var result route
	b.takeIn(messages, done, func(s *Stage) Outcome {
		switch m := &s.Message; {
		case to.Kind == remote.Reply:
			b.replies.send(v, m)
			return Outcome{}
		case to.Name == "":
			return s.publishRelayed(v, m, &result)
		default:
			return s.rememberRelayed(b.Exchange(to.VHost, to.Name), m)
		}
	})
}

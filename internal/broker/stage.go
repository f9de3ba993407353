package broker

import (
	"sync"

	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
	"github.com/stowmq/stowmq/lazyqueue"
)

// maxStagedTargets bounds a stage's bookkeeping under a wide fanout.
const maxStagedTargets = 64 << 10

// Stage gathers publishes and acks so that they enter the log together, under
// one lock and as one atomic group. It refers to the messages' bytes until it is
// finished. It belongs to one goroutine, which must finish it before it waits
// for anything, since it may hold the lock on exchange histories.
type Stage struct {
	// Message is room for the caller to parse a message in.
	Message message.Message
	// Atomic forbids writing part of the stage early.
	Atomic bool

	broker *Broker
	batch  store.Batch
	// sieve takes the batch's place for messages, from the first that may be a duplicate.
	sieve  dedup.Sieve
	ticket store.Ticket
	outbox outbox
	// promotions is the store's count when the stage began.
	promotions uint64
	// outlived is set if the messages' bytes stay valid after the stage.
	outlived bool
	// entered is a plain service that the caller has entered for the stage's whole life.
	entered *service

	// arrivals are the queues to tell once the batch is in the log.
	arrivals   []arrival
	arrivalAt  map[*Queue]int
	targets    int
	hasHistory bool // holds Broker.historyMu

	// The last publish, which the next usually resembles.
	streams  []*store.Stream
	last     placement
	outcome  Outcome
	exchange *Exchange

	// second is the Unix time, or 0 until a lapse needs it.
	second int64

	in, out, published, routed uint64
	depth, copies              int // of dead-lettering within dead-lettering
}

type arrival struct {
	queue *Queue
	// core is nil if the queue's messages are forwarded.
	core     *lazyqueue.Queue
	reserved lazyqueue.Amount
}

func (a *arrival) isFull(size int) bool { return a.core != nil && a.core.Gated() && !a.core.Fits(size) }

// placement is all that decides which streams a message goes to, and whether it
// shares the batch's list of them with the message before it.
type placement struct {
	publisher  *Publisher
	ttl        int64
	priority   uint8
	persistent bool
}

// Outcome is what became of a publish.
type Outcome struct {
	// Routed: it matched at least one queue.
	Routed bool
	// Refused: at least one of them was full.
	Refused bool
	// Durable: it may be confirmed only when the stage's ticket is durable.
	Durable bool
	// Forwarded: it may be confirmed only if the stage's receipt says that it is stored.
	Forwarded bool
}

var stages = sync.Pool{New: func() any { return &Stage{arrivalAt: make(map[*Queue]int)} }}

// NewStage returns an empty stage, which must be finished.
func (b *Broker) NewStage() *Stage {
	s := stages.Get().(*Stage)
	s.broker, s.promotions = b, b.store.Promotions()
	return s
}

// Full tells whether the stage should be finished before more is added.
func (s *Stage) Full() bool { return s.targets >= maxStagedTargets }

// Finish puts the stage in the log and its messages in their queues, and
// returns the ticket that makes it durable. The stage must not be used again.
func (s *Stage) Finish() store.Ticket {
	s.flush()
	if s.outbox.receipt != nil {
		s.outbox.close()
	}
	s.countFor(nil)
	if counters := &s.broker.Counters; s.published > 0 {
		counters.Published.Add(s.published)
		counters.Routed.Add(s.routed)
	}
	ticket := s.ticket
	clear(s.streams[:cap(s.streams)])
	s.Message, s.second, s.entered = message.Message{}, 0, nil
	s.broker, s.Atomic, s.outlived, s.ticket, s.published, s.routed = nil, false, false, 0, 0, 0
	stages.Put(s)
	return ticket
}

// FinishPublishes is Finish for a caller that confirms. The publishes whose
// outcome was not Durable wait for floor, which is 0 unless a queue may have
// been made durable between their outcome and their commit.
func (s *Stage) FinishPublishes() (ticket, floor store.Ticket) {
	st, promotions := s.broker.store, s.promotions
	if ticket = s.Finish(); st.Promotions() != promotions {
		floor = ticket
	}
	return ticket, floor
}

func (s *Stage) write() {
	s.ticket = max(s.ticket, s.sieve.Commit(s.broker.store, &s.batch))
	if len(s.outbox.parcels) > 0 {
		s.outbox.send()
	}
}

func (s *Stage) flush() {
	s.write()
	if s.hasHistory {
		s.hasHistory = false
		s.broker.historyMu.Unlock()
	}
	s.announce()
}

// announce tells the queues of what has been written.
func (s *Stage) announce() {
	for _, a := range s.arrivals {
		delete(s.arrivalAt, a.queue)
		if a.core != nil {
			a.core.Arrived(a.reserved)
			a.queue.leave()
			a.queue.service.Load().wakeSchedule()
		}
	}
	clear(s.arrivals)
	s.arrivals, s.targets, s.last = s.arrivals[:0], 0, placement{}
}

func (s *Stage) holdHistory() {
	if !s.hasHistory {
		s.broker.historyMu.Lock()
		s.hasHistory = true
	}
}

// countFor makes x the exchange that s.in and s.out are counted for.
func (s *Stage) countFor(x *Exchange) {
	if s.exchange != nil {
		s.exchange.In.Add(s.in)
		s.exchange.Out.Add(s.out)
	}
	s.exchange, s.in, s.out = x, 0, 0
}

func (s *Stage) arrival(q *Queue) *arrival {
	if n := len(s.arrivals); n > 0 && s.arrivals[n-1].queue == q {
		return &s.arrivals[n-1]
	}
	i, ok := s.arrivalAt[q]
	if !ok {
		i = len(s.arrivals)
		s.arrivals, s.arrivalAt[q] = append(s.arrivals, arrival{queue: q}), i
		if plain := s.enter(q); plain != nil {
			s.arrivals[i].core = plain.core
		}
	}
	return &s.arrivals[i]
}

// enter is Queue.enter, except that it cannot fail for a service that is entered already.
func (s *Stage) enter(q *Queue) *service {
	if s.entered == nil || s.entered.queue != q || q.proxy == nil {
		return q.enter()
	}
	q.writers.Add(1)
	return s.entered
}

// makeRoom writes the stage early if its own earlier messages may be what
// fills one of the queues: a consumer would take them if it could see them.
func (s *Stage) makeRoom(queues []*Queue, size int) {
	for _, q := range queues {
		if i, staged := s.arrivalAt[q]; staged && s.arrivals[i].isFull(size) {
			s.write()
			s.announce()
			return
		}
	}
}

// publishNumber is the place in the receipt of the message that is being staged.
func (s *Stage) publishNumber() int32 {
	if s.depth > 0 {
		return incidental
	}
	return s.outbox.publishes
}

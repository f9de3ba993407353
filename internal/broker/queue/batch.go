package queue

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/durability"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
)

// maxBatchSize bounds a batch's bookkeeping under a wide fanout, in targets of messages.
const maxBatchSize = 64 << 10

// Sender is a client's channel, as the publisher of messages.
type Sender struct {
	// Client names it in the durability check, and is nil for an operator.
	Client *durability.Client
	// Unconfirmed says that it will not learn whether its messages are stored.
	Unconfirmed bool
}

// Traffic counts the messages published to an exchange.
type Traffic struct {
	// Exchange is its name.
	Exchange string
	// In is all of them, and Out those that reached a queue.
	In, Out atomic.Uint64
	// Copies counts those once for each of their queues.
	Copies atomic.Uint64
	// Returned and Dropped reached none.
	Returned, Dropped atomic.Uint64
}

// Batch gathers publishes and answers so that they enter the log together, under
// one lock and as one atomic group. A publish is any calls of Enqueue and the like,
// and then End. Publishes are numbered from 0, which is how the Receipt knows them.
//
// A batch refers to its messages' bytes until Commit. Its goroutine must commit it
// before it waits for anything, since queues cannot close while it has messages for them.
type Batch struct {
	// Message is room for the caller to parse a message in.
	Message message.Message
	// Atomic forbids writing part of the batch early.
	Atomic bool

	host    *Host
	changes store.Batch
	// dedup takes the place of changes for messages, from the first that may be a duplicate.
	dedup    dedup.Batch
	targets  []target
	targetAt map[*localLog]int
	indexed  int // how many of the targets are in targetAt
	locks    []sync.Locker
	outbox   outbox
	size     int
	// hasReserved is set once a queue with a length limit has been offered a message.
	hasReserved bool
	// isReceived is set if the messages come from another node.
	isReceived bool
	// second is the Unix time, or 0 until it is needed.
	second int64

	publishes int32
	// exceptions are the publishes so far that are not simply Stored.
	exceptions []exception
	details    *details
	ticket     store.Ticket
	// needsSync is set if a publish has put something durable in the log.
	needsSync bool
	// promotions is the store's count when the batch began. See Commit.
	promotions uint64

	// The publish in hand.
	sender                      *Sender
	through                     *Traffic // nil unless it is a client's
	result                      Result
	isForwarded                 bool
	current                     int32 // its number, or noPublish for what merely follows from it
	refusalDepth, refusalCopies int
	// The message in hand.
	streams     []*store.Stream
	ids         batchIDs
	isEnqueuing bool // it is being offered to its queues
	isPlain     bool // every queue has taken it without a look at it

	// last is the publish before, if the next can go to its streams.
	last repeat
	// reached has the indexes of its targets, and repeats counts those that have followed it.
	reached []int
	repeats uint64
	// Counts that have yet to be added to traffic, and to the Counters.
	traffic                      *Traffic
	in, out, copies              uint64
	published, routed, allCopies uint64
}

// noPublish stands for the publish of a message that no receipt tells of.
const noPublish = -1

// repeat is all that decides which streams a message on a known route goes to.
type repeat struct {
	sender     *Sender
	ttl        int64
	priority   uint8
	persistent bool
}

func repeatOf(sender *Sender, m *message.Message) repeat {
	return repeat{sender, m.TTL, m.Properties.Priority(), m.Properties.Persistent()}
}

var batches = sync.Pool{New: func() any { return &Batch{targetAt: make(map[*localLog]int)} }}

// NewBatch returns an empty batch, which must be committed.
func (h *Host) NewBatch() *Batch {
	b := batches.Get().(*Batch)
	b.host, b.promotions = h, h.Store.Promotions()
	return b
}

// Host returns the host that made the batch.
func (b *Batch) Host() *Host { return b.host }

// Full tells whether the batch should be committed before more is added.
func (b *Batch) Full() bool { return b.size >= maxBatchSize }

// HasForwarded tells whether any part of the batch leaves through the cluster.
func (b *Batch) HasForwarded() bool { return b.details != nil }

// Publishes returns the number of the next publish.
func (b *Batch) Publishes() int { return int(b.publishes) }

// Changes returns the store's batch, for settles and whatever else is to be in the same group.
func (b *Batch) Changes() *store.Batch {
	b.last = repeat{} // the next publish lists its targets anew, and must count them
	return &b.changes
}

// Append adds m to a durable stream that is no queue's, as part of the publish in hand.
func (b *Batch) Append(stream *store.Stream, m *codec.Message) {
	b.Changes().Append([]*store.Stream{stream}, m)
	b.needsSync = true
}

// Lock takes a lock until the batch is in the log, unless it has it already.
func (b *Batch) Lock(l sync.Locker) {
	if !slices.Contains(b.locks, l) {
		l.Lock()
		b.locks = append(b.locks, l)
	}
}

// Begin says that the next publish is a client's, through an exchange.
func (b *Batch) Begin(from *Sender, through *Traffic) {
	b.sender = from
	b.BeginRelayed(through)
}

// BeginRelayed is Begin for a publish that its client's node has counted, but has left
// to this one to route.
func (b *Batch) BeginRelayed(through *Traffic) {
	b.through, b.last = through, repeat{}
	if b.traffic != through {
		b.countTraffic()
		b.traffic = through
	}
}

// Repeat is a whole publish, Stored, for a message on the route of the sender's last
// one. It does nothing and returns false unless m can go the very same way.
func (b *Batch) Repeat(from *Sender, m *message.Message) bool {
	if b.last != repeatOf(from, m) {
		return false
	}
	b.changes.Append(b.streams, &m.Message)
	b.publishes++
	b.current = b.publishes
	b.in++
	b.out++
	b.repeats++
	return true
}

// Take counts the publish in hand as Stored, for something other than a queue that has taken it.
func (b *Batch) Take() { b.result = max(b.result, Stored) }

// Unrouted tells whether nothing has had the publish in hand so far.
func (b *Batch) Unrouted() bool { return b.result == Unroutable && !b.isForwarded }

// End completes a publish. One of a client that reaches no queue is counted, now or
// when the receipt knows: if it is mandatory as returned, which the caller sees to.
func (b *Batch) End(mandatory bool) Result {
	e := exception{
		publish: b.publishes, result: b.result, isForwarded: b.isForwarded,
		isCounted: b.sender != nil || b.isReceived, mandatory: mandatory, through: b.through,
	}
	if !e.isForwarded {
		e.conclude(b.host)
	}
	if e.isForwarded || e.result != Stored {
		b.exceptions = append(b.exceptions, e)
	}
	if b.sender != nil {
		b.in++
		if e.isForwarded || e.result != Unroutable {
			b.out++
		}
	}
	b.publishes++
	b.sender, b.through, b.result, b.isForwarded, b.current = nil, nil, Unroutable, false, b.publishes
	if e.isForwarded {
		return Pending
	}
	return e.result
}

func (b *Batch) countTraffic() {
	b.countRepeats()
	if b.copies > 0 {
		b.traffic.Copies.Add(b.copies)
	}
	if b.in > 0 && b.traffic != nil {
		b.traffic.In.Add(b.in)
		b.traffic.Out.Add(b.out)
	}
	b.published, b.routed, b.in, b.out = b.published+b.in, b.routed+b.out, 0, 0
	b.allCopies, b.copies = b.allCopies+b.copies, 0
}

// write puts what has been added so far in the log, and keeps the batch's locks.
func (b *Batch) write() {
	b.ticket, b.last = max(b.ticket, b.dedup.Commit(b.host.Store, &b.changes)), repeat{}
	if len(b.outbox.shipments) > 0 {
		b.outbox.send(b.details)
	}
}

// Commit puts the batch in the log and its messages in their queues. It never
// waits, and the batch must not be used again.
func (b *Batch) Commit() Receipt { return b.CommitThen(nil) }

// CommitThen is Commit, with a step between the write and the release of the batch's locks.
func (b *Batch) CommitThen(step func()) Receipt {
	b.write()
	if step != nil {
		step()
	}
	for _, l := range b.locks {
		l.Unlock()
	}
	b.countRepeats()
	for i := range b.targets {
		warmTargets(b.targets, i)
		if t := &b.targets[i]; t.isOpen {
			t.leave()
		}
	}
	b.countTraffic()
	counters := b.host.Counters
	if b.published > 0 {
		counters.Published.Add(b.published)
		counters.Routed.Add(b.routed)
	}
	if b.allCopies > 0 {
		counters.Copies.Add(b.allCopies)
	}

	r := Receipt{host: b.host, ticket: b.ticket}
	// A queue may have been made durable after a publish found it transient, and before
	// the write. The alter has then promised that message too, so its confirm must wait.
	if b.needsSync || b.host.Store.Promotions() != b.promotions {
		r.confirmAt = b.ticket
	}
	if len(b.exceptions) > 0 || b.details != nil {
		r.details = b.needDetails()
		r.details.seal(slices.Clone(b.exceptions))
	}
	b.recycle()
	return r
}

func (b *Batch) recycle() {
	for i := range b.indexed { // clear would cost as much as the widest batch that the map has seen
		delete(b.targetAt, b.targets[i].log)
	}
	clear(b.targets)
	clear(b.locks)
	clear(b.streams[:cap(b.streams)])
	*b = Batch{
		changes: b.changes, dedup: b.dedup, targetAt: b.targetAt, outbox: b.outbox,
		targets: b.targets[:0], locks: b.locks[:0], exceptions: b.exceptions[:0], streams: b.streams[:0], reached: b.reached[:0],
	}
	batches.Put(b)
}

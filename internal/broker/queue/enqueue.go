package queue

import (
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/durability"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
)

const (
	// maxRefusalDepth bounds a chain of full queues that each dead-letter what they refuse.
	maxRefusalDepth = 8
	// maxRefusalCopies bounds all the chains that one message starts, since they
	// branch wherever an exchange leads to several full queues.
	maxRefusalCopies = 1024
)

// target is an unreplicated queue of this node that a batch has messages for.
type target struct {
	log    *localLog
	queue  *Queue
	gate   Gate
	isOpen bool
	index  int // in the batch's targets
	inflow pendingInflow
}

// leave follows the commit, if the gate is open.
func (t *target) leave() {
	if t.queue.isHolding {
		t.gate.Leave()
		t.log.server.arrived()
	} else {
		t.gate.leaveLazily()
	}
	t.inflow.flush(t.queue)
}

// enter passes a queue's gate, the first time that the batch comes to it. The
// result is valid until the next call.
func (b *Batch) enter(log *localLog) *target {
	if n := len(b.targets); n > 0 && b.targets[n-1].log == log {
		return &b.targets[n-1]
	}
	if !b.isEnqueuing {
		b.indexTargets()
	}
	i, ok := b.targetAt[log]
	if !ok {
		i = len(b.targets)
		b.targets = slices.Grow(b.targets, 1)[:i+1] // recycle has cleared it
		t := &b.targets[i]
		t.log, t.queue, t.index, t.isOpen = log, log.queue, i, t.gate.Enter(log.core)
	}
	return &b.targets[i]
}

// indexTargets brings targetAt up to date. The queues of one message are distinct, so that
// can wait for the next message, which a publisher that awaits each confirm does not have.
func (b *Batch) indexTargets() {
	for ; b.indexed < len(b.targets); b.indexed++ {
		b.targetAt[b.targets[b.indexed].log] = b.indexed
	}
}

// Enqueue offers m to distinct queues, as part of the publish that End completes. Those
// of this node share one stored copy. It returns the queues that were Full.
func (b *Batch) Enqueue(m *message.Message, queues []*Queue, limit Limit) (full []*Queue) {
	b.indexTargets()
	if b.hasReserved && !b.Atomic && b.refusalDepth == 0 {
		b.makeRoom(queues, len(m.Body))
	}
	b.countRepeats()
	b.streams, b.ids, b.isPlain = b.streams[:0], batchIDs{batch: b}, true
	if len(queues) > cap(b.targets) {
		// Growing these step by step would leave five times their size as garbage.
		b.targets = slices.Grow(b.targets, len(queues))
		b.streams, b.reached = slices.Grow(b.streams, len(queues)), slices.Grow(b.reached, len(queues))
	}
	b.isEnqueuing = true
	for i, q := range queues {
		warmQueues(queues, i)
		switch q.Backend().enqueue(b, m, limit) {
		case Accepted, Duplicate:
			b.result = max(b.result, Stored)
		case Full:
			full = append(full, q)
		case Forwarded, Gone:
			b.isPlain = false
		}
	}
	b.isEnqueuing = false
	b.size += len(b.streams)
	switch {
	case len(b.streams) == 0:
	case b.dedup.Holding():
		b.dedup.Append(b.streams, &m.Message, b.ids.id)
		b.isPlain = false
	default:
		b.changes.Append(b.streams, &m.Message)
	}
	b.NoteUnsafeUse(queues, m)
	b.last = repeat{}
	if b.isPlain && b.result == Stored && b.sender != nil && b.refusalDepth == 0 {
		b.last = repeatOf(b.sender, m)
	}
	if limit == Refuse {
		for _, q := range full { // last, since a dead letter takes b.streams for itself
			b.refuse(q, m)
		}
	}
	return full
}

// store offers m to a queue whose gate is open. What is accepted joins b.streams.
func (b *Batch) store(t *target, m *message.Message, limit Limit) Admission {
	q, core := t.queue, t.gate.core
	stream := core.Stream(m.Properties.Priority(), m.Properties.Persistent() || q.storesAll)
	b.countRouted(&t.inflow, q)
	b.reached = append(b.reached, t.index)
	if q.isHolding {
		// It has a copy of its own, with the due time, and no limits or ids.
		b.changes.Append([]*store.Stream{stream}, q.storedForm(m))
		b.size, b.needsSync, b.isPlain = b.size+1, true, false
		return Accepted
	}
	var ids IDs
	isGated := core.Gated()
	if table := t.log.ids.Load(); table.Table().On() {
		b.isPlain = false
		if b.ids.load(m) {
			b.ids.table, b.ids.isDurable, b.ids.isGated = table, stream.Durable(), isGated
			ids = &b.ids
			// An original may be durable even if m is not.
			b.needsSync = b.needsSync || core.Stream(0, true).Durable()
		}
	}
	if isGated {
		b.isPlain, b.hasReserved = false, true
	}
	admission := t.gate.Admit(&m.Message, ids, limit)
	if admission == Accepted {
		b.streams, b.needsSync = append(b.streams, stream), b.needsSync || stream.Durable()
	}
	return admission
}

// storedForm returns m as the queue keeps it.
func (q *Queue) storedForm(m *message.Message) *codec.Message {
	// Another node may have forwarded it, with its due time.
	if q.isHolding && !message.WasDelayed(&m.Message) {
		return new(m.Delayed(q.clock.now()))
	}
	return &m.Message
}

// batchIDs is IDs for an unreplicated queue. The verdict waits for the commit,
// where the table's lock orders it with the log. Otherwise a duplicate on one
// connection could be confirmed while its original was still in another's batch.
type batchIDs struct {
	batch *Batch
	// The id of the message in hand, worked out when the first queue asks for it.
	id             dedup.ID
	isKnown, hasID bool
	// The queue in hand.
	table              *dedup.Local
	isDurable, isGated bool
}

// load tells whether m has an id.
func (i *batchIDs) load(m *message.Message) bool {
	if !i.isKnown {
		i.id, i.hasID = dedup.Of(m)
		i.isKnown = true
	}
	return i.hasID
}

// IsDuplicate looks ahead only for a queue with a length limit, which has to decide now.
func (i *batchIDs) IsDuplicate() bool {
	return i.isGated && i.batch.dedup.Drops(i.table, i.id, i.isDurable)
}

func (i *batchIDs) Remember() {
	if i.isGated {
		i.batch.dedup.Promise(i.table, i.id, i.isDurable)
	}
	i.batch.dedup.Check(i.table, len(i.batch.streams))
}

// makeRoom writes the batch early if its own earlier messages may be what fills
// one of the queues: a consumer would take them if it could see them.
func (b *Batch) makeRoom(queues []*Queue, size int) {
	for _, q := range queues {
		s := q.server.Load()
		if s == nil || !s.core.Gated() {
			continue
		}
		log, _ := s.log.(*localLog)
		if i, ok := b.targetAt[log]; ok && b.targets[i].gate.reserved.Count > 0 && !s.core.Fits(size) {
			b.write()
			for i := range b.targets {
				if t := &b.targets[i]; t.isOpen {
					t.gate.announce()
				}
			}
			return
		}
	}
}

// refuse counts a message that q had no room for, and dead-letters it if q asks for that.
func (b *Batch) refuse(q *Queue, m *message.Message) {
	b.host.Counters.Refused.Add(1)
	if q.deadLettersRefusals() {
		b.deadLetterRefused(q, m)
	}
	b.result = max(b.result, Refused)
}

func (q *Queue) deadLettersRefusals() bool {
	options := q.Options()
	return options.Overflow == policy.RejectPublishDeadLetter && options.DeadLetter
}

func (b *Batch) deadLetterRefused(q *Queue, m *message.Message) {
	if b.refusalDepth == 0 {
		b.refusalCopies = 0
	}
	b.refusalCopies++
	if b.refusalDepth >= maxRefusalDepth || b.refusalCopies > maxRefusalCopies {
		b.host.Counters.Drop(DeadLetterRefused, 1)
		return
	}
	result, current := b.result, b.current
	// A publisher is told of the refusal, and its nack need not wait for the dead
	// letter. But what the broker moves has no other copy once it is settled, so
	// its receipt must tell if the dead letter failed to reach another node.
	if b.refusalDepth == 0 && m.IsPublish() && !message.WasDelayed(&m.Message) {
		b.current = noPublish
	}
	b.result = Unroutable
	b.refusalDepth++
	q.vhost.DeadLetterRefused(b, q, m)
	b.refusalDepth--
	b.result, b.current = result, current
}

// NoteUnsafeUse tells queues of a message that a crash could lose unnoticed. A
// repeated route does not come here, so it costs a safe publisher one branch, and
// any other one reading of the clock for each batch.
func (b *Batch) NoteUnsafeUse(queues []*Queue, m *message.Message) {
	var from Sender
	if b.sender != nil && b.refusalDepth == 0 {
		from = *b.sender
	}
	use := durability.TransientMessage
	switch persistent := m.Properties.Persistent(); {
	case b.isReceived, persistent && !from.Unconfirmed: // the node that forwarded it has noted it
		return
	case persistent:
		use = durability.UnconfirmedPublish
	}
	if b.second == 0 {
		b.second = time.Now().Unix()
	}
	for _, q := range queues {
		q.unsafeUses.Note(use, b.second, from.Client)
	}
}

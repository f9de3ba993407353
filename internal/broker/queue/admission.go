package queue

import (
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Admission is one queue's answer to a message.
type Admission uint8

// The admissions.
const (
	Accepted Admission = iota
	// Duplicate: the queue has had it, and it is as safe as that one.
	Duplicate
	// Full: it would pass the queue's length limit.
	Full
	// Gone: the queue is closed, and will be deleted.
	Gone
	// Forwarded: another node decides, and the batch's receipt will tell.
	Forwarded
)

// Limit says what a queue that refuses publishes does with a message that does not fit.
// What is forwarded always meets Refuse.
type Limit uint8

// The limits.
const (
	// Refuse counts it as refused, and dead-letters it if the queue asks for that.
	Refuse Limit = iota
	// Postpone only says that it does not fit, to a caller that will try again.
	Postpone
	// IgnoreLimit takes it.
	IgnoreLimit
)

// IDs is a queue's memory of what it has taken, as it bears on the message in hand.
type IDs interface {
	// IsDuplicate tells whether the queue is known to have had the message.
	IsDuplicate() bool
	// Remember notes that the queue takes it.
	Remember()
}

// Gate is the right to add messages to a queue. The queue cannot finish closing
// until the gate is left, and counts it as a message if it is to close if-empty.
type Gate struct {
	core     *lazyqueue.Queue
	entries  int
	reserved lazyqueue.Amount
	// hasTTL is set once a message with one has been admitted.
	hasTTL bool
}

// Enter returns false if the queue is closed or has moved. Otherwise Leave must follow.
func (g *Gate) Enter(core *lazyqueue.Queue) bool {
	if !core.BeginPublish() {
		return false
	}
	g.core = core
	g.entries++
	return true
}

// Admit is the one rule by which a queue, replicated or not, takes a message. The
// caller must store what is Accepted before it leaves. ids is nil if m has no id, or
// the queue does not deduplicate.
func (g *Gate) Admit(m *codec.Message, ids IDs, limit Limit) Admission {
	// A duplicate needs no room, so a full queue still confirms it.
	if ids != nil && ids.IsDuplicate() {
		return Duplicate
	}
	size := len(m.Body)
	if g.core.Gated() {
		// A delayed message was confirmed long ago, so there is nobody left to refuse.
		if !g.core.Admit(size, limit == IgnoreLimit) && (!message.WasDelayed(m) || !g.core.AdmitConfirmed(size)) {
			return Full
		}
		g.reserved.Count++
		g.reserved.Bytes += int64(size)
	}
	if ids != nil {
		ids.Remember()
	}
	g.hasTTL = g.hasTTL || m.TTL != codec.NoTTL
	return Accepted
}

// Join takes over another gate of the same queue, so that one Leave does for both.
func (g *Gate) Join(other Gate) {
	g.core, g.entries, g.hasTTL = other.core, g.entries+other.entries, g.hasTTL || other.hasTTL
	g.reserved.Count += other.reserved.Count
	g.reserved.Bytes += other.reserved.Bytes
}

// announce makes what has been stored so far ready, and stays inside.
func (g *Gate) announce() {
	g.core.Arrived(g.reserved)
	g.reserved = lazyqueue.Amount{}
}

// Leave makes what has been stored ready. It does nothing to a gate that was not entered.
func (g *Gate) Leave() {
	if g.entries > 0 {
		g.core.EndPublishes(g.entries, g.reserved)
		*g = Gate{}
	}
}

// leaveLazily is Leave for an open gate that has stored only what it has admitted, or repeats of that.
func (g *Gate) leaveLazily() {
	if g.hasTTL || g.reserved.Count > 0 {
		g.Leave()
		return
	}
	g.core.EndPublishesLazily(g.entries)
	*g = Gate{}
}

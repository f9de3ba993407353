package lazyqueue

import (
	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/rangeset"
	"github.com/stowmq/stowmq/internal/store"
)

// lane is a queue's view of one stream.
type lane struct {
	stream *store.Stream
	// reader is nil until the first read, since most lanes of most queues never have a message.
	*reader
	// tail is how much of the stream the queue has noticed.
	tail       store.Tail
	ready      rangeset.Set
	readyBytes int64
	// Messages below delivered may have been seen by a consumer, apart from the
	// reader's overtaken ones.
	delivered uint64
	// Messages below hadTurn have been at the front since the queue was made.
	hadTurn uint64
	// Messages from fresh on arrived during the current advance.
	fresh uint64
	// attempts counts returns, on queues that retain or have a delivery limit or a backoff.
	// It also has the marks of held dead letters.
	attempts map[uint64]store.Attempts
	index    uint16
}

// reader is the part of a lane that only its readers need.
type reader struct {
	cursor cursor
	head   head
	// overtaken is the ready messages that others have passed while their key was busy.
	overtaken rangeset.Set
}

func (l *lane) needReader() *reader {
	if l.reader == nil {
		l.reader = new(reader)
	}
	return l.reader
}

func (l *lane) hasOvertaken() bool { return l.reader != nil && l.overtaken.Len() > 0 }

func (l *lane) open(index uint16, stream *store.Stream) {
	state := stream.State()
	*l = lane{
		index:      index,
		stream:     stream,
		tail:       state.Tail,
		ready:      state.Live,
		readyBytes: state.LiveBytes,
		delivered:  state.Delivered,
		attempts:   state.Attempts,
	}
}

func (l *lane) isEmpty() bool { return l.ready.Len() == 0 }

// mayHaveBeenSeen tells whether the delivery of a ready message would be a redelivery.
func (l *lane) mayHaveBeenSeen(seq uint64) bool {
	return seq < l.delivered && (!l.hasOvertaken() || !l.overtaken.Contains(seq))
}

// noteDelivered takes a message that has just stopped being ready.
func (l *lane) noteDelivered(seq uint64) {
	if seq > l.delivered {
		for r := range l.ready.Within(l.delivered, seq) {
			l.needReader().overtaken.Add(r.First, r.End)
		}
	}
	l.delivered = max(l.delivered, seq+1)
}

func (l *lane) purge(b *store.Batch) {
	left, bytes := l.ready.Len(), l.readyBytes
	for r := range l.ready.All() {
		// Only the sum is known, so each range takes its share of it.
		count := r.End - r.First
		share := bytes
		if count < left {
			share = int64(float64(bytes) * float64(count) / float64(left))
		}
		b.End(l.stream, r.First, count, share, retention.Ending{Outcome: retention.Purged})
		left, bytes = left-count, bytes-share
	}
	for seq := range l.attempts {
		if l.ready.Contains(seq) {
			l.forgetAttempts(seq)
		}
	}
	l.ready.Clear()
	if l.hasOvertaken() {
		l.overtaken.Clear()
	}
	l.readyBytes = 0
}

// setAttempts changes a message's attempts here and, through b, in the store.
func (l *lane) setAttempts(b *store.Batch, seq uint64, attempts store.Attempts) {
	if l.attempts == nil {
		l.attempts = make(map[uint64]store.Attempts)
	}
	l.attempts[seq] = attempts
	b.SetAttempts(l.stream, seq, attempts)
}

func (l *lane) forgetAttempts(seq uint64) {
	if len(l.attempts) > 0 {
		delete(l.attempts, seq)
		if len(l.attempts) == 0 {
			l.attempts = nil // a map never shrinks
		}
	}
}

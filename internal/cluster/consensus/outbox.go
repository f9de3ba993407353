package consensus

import (
	"sync"

	pb "go.etcd.io/raft/v3/raftpb"
)

// maxOutbox bounds what waits for one connection. Beyond it, appends are dropped and
// Raft sends them again; other messages have as much again.
const maxOutbox = 64 << 20

// outbox holds the messages that wait for one connection.
type outbox struct {
	filled chan struct{}

	mu       sync.Mutex
	messages []Message
	weight   int
	// large has the large appends that wait or are being written. A leader that probes
	// a follower repeats its append at each heartbeat, many times while one is on its way.
	large map[appendID]bool
}

// appendID is the same for two appends that carry the same entries.
type appendID struct {
	group       GroupID
	to          ReplicaID
	term, after uint64
	count       int
}

func largeAppendID(m *Message) (id appendID, ok bool) {
	if m.traffic != trafficBulk || m.raft.GetType() != pb.MsgApp || !m.isLarge() {
		return id, false
	}
	return appendID{m.group, m.to, m.raft.GetTerm(), m.raft.GetIndex(), len(m.raft.GetEntries())}, true
}

func (o *outbox) add(m Message) {
	limit := 2 * maxOutbox
	if len(m.raft.GetEntries()) > 0 {
		limit = maxOutbox
	}
	id, isLarge := largeAppendID(&m)
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.weight >= limit || isLarge && o.large[id] {
		return
	}
	if isLarge {
		if o.large == nil {
			o.large = make(map[appendID]bool)
		}
		o.large[id] = true
	}
	o.messages, o.weight = append(o.messages, m), o.weight+m.weight()
	select {
	case o.filled <- struct{}{}:
	default:
	}
}

// take swaps the waiting messages for an empty list. Either written or discard must follow.
func (o *outbox) take(spare []Message) []Message {
	o.mu.Lock()
	defer o.mu.Unlock()
	taken := o.messages
	o.messages, o.weight = emptied(spare), 0
	return taken
}

func (o *outbox) written(taken []Message) {
	for i := range taken {
		if id, isLarge := largeAppendID(&taken[i]); isLarge {
			o.mu.Lock()
			delete(o.large, id)
			o.mu.Unlock()
		}
	}
}

// discard drops all that waits, after the connection has failed.
func (o *outbox) discard() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.messages, o.weight, o.large = nil, 0, nil
}

// Package history keeps the last messages of recent-history exchanges. They are held
// in memory, so that a backfill never waits for the disk while it holds up publishers.
//
// Each message reaches a new binding once: live, or in the backfill, which is the
// copy of the history that the binding is given when it is added. The histories of a vhost
// share a lock for that. A publisher holds it from finding the route to writing the
// message, and a bind from writing the backfill to adding the binding. Without it a
// publisher could route by the old bindings and join the history just after the backfill.
//
// In a cluster only the home node keeps a history, and messages are relayed there to
// be routed. While that node is down they are routed where they are, and not kept.
//
// Any goroutine may call a History. Methods that take a batch lock it until that is committed.
package history

import (
	"sync"
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/router"
)

const (
	// maxBytes bounds one history, whatever its length.
	maxBytes = 16 << 20
	// overhead is charged for each message in it.
	overhead = 128
)

// History is the last messages of one exchange.
type History struct {
	address remote.Address
	home    atomic.Uint32
	lock    *sync.Mutex

	length  int64
	entries []entry
	bytes   int
	// stream is a durable copy, if the exchange asks for one.
	stream  *store.Stream
	nextSeq uint64
}

type entry struct {
	codec.Message
	seq uint64
}

func sizeOf(m *codec.Message) int { return len(m.Route) + len(m.Props) + len(m.Body) + overhead }

// IsDurable tells whether an exchange has a history that survives a restart.
func IsDurable(def *topology.Exchange) bool {
	asked, _ := def.Arguments.Table().Get("x-recent-history-durable")
	durable, _ := asked.Bool()
	return durable && def.Durable && def.Routing() == router.RecentHistory
}

// Open returns an exchange's history, under its vhost's lock. It reads the durable
// copy, unless that is nil.
func Open(def *topology.Exchange, lock *sync.Mutex, stream *store.Stream) *History {
	h := &History{address: remote.Address{Kind: remote.Exchange, VHost: def.VHost, Name: def.Name}, lock: lock, stream: stream}
	h.configure(def)
	if stream == nil {
		return h
	}
	state := stream.State()
	reader := store.NewReader()
	defer reader.Close()
	for r := range state.Live.All() {
		for h.nextSeq = r.First; h.nextSeq < r.End; h.nextSeq++ {
			// The store has reported whatever cannot be read.
			if e, err := reader.Read(stream, h.nextSeq); err == nil {
				h.keep(&e.Message)
			}
		}
	}
	h.nextSeq = state.Tail.End
	return h
}

func (h *History) configure(def *topology.Exchange) {
	h.home.Store(def.Home)
	h.length, _ = router.HistoryLength(def.Arguments.Table()) // the plan has checked it
}

// Alter keeps as much of the history as its new definition allows.
func (h *History) Alter(b *queue.Batch, def *topology.Exchange) {
	b.Lock(h.lock)
	h.configure(def)
	h.trim(b.Changes())
}

// SetStream makes an empty stream the durable copy, or with nil leaves the history
// without one. It returns the copy that there was.
func (h *History) SetStream(b *queue.Batch, stream *store.Stream) (old *store.Stream) {
	b.Lock(h.lock)
	old, h.stream, h.nextSeq = h.stream, stream, uint64(len(h.entries))
	for i := range h.entries {
		h.entries[i].seq = uint64(i)
		if stream != nil {
			b.Append(stream, &h.entries[i].Message)
		}
	}
	return old
}

// Stream returns the durable copy, if there is one and it is kept on this node.
func (h *History) Stream(host *queue.Host) *store.Stream {
	h.lock.Lock()
	defer h.lock.Unlock()
	if !host.IsHere(h.home.Load()) {
		return nil
	}
	return h.stream
}

// Messages returns the history, oldest first, for a backfill in b.
func (h *History) Messages(b *queue.Batch) []codec.Message {
	b.Lock(h.lock)
	messages := make([]codec.Message, len(h.entries))
	for i := range h.entries {
		messages[i] = h.entries[i].Message
	}
	return messages
}

// Remember adds a message that has passed through the exchange, at its home.
func (h *History) Remember(b *queue.Batch, m *message.Message) {
	header, _ := m.Properties.Header("x-recent-history-no-store")
	if skip, _ := header.Bool(); skip || sizeOf(&m.Message) > maxBytes {
		return
	}
	if host, home := b.Host(), h.home.Load(); !host.IsHere(home) {
		if host.Cluster.Up(home) {
			b.Send(home, h.address, &m.Message)
		}
		return
	}
	b.Lock(h.lock)
	h.keep(&m.Message)
	h.nextSeq++
	if h.stream != nil {
		b.Append(h.stream, &m.Message)
	}
	h.trim(b.Changes())
}

// Relay sends a publish to be routed at the history's home, if that is another node and is up.
func (h *History) Relay(b *queue.Batch, m *message.Message) bool {
	host, home := b.Host(), h.home.Load()
	if host.IsHere(home) || !host.Cluster.Up(home) {
		return false
	}
	b.Relay(home, remote.Address{Kind: remote.Exchange, VHost: h.address.VHost}, &m.Message)
	return true
}

// IsHere tells whether this node keeps the history.
func (h *History) IsHere(host *queue.Host) bool { return host.IsHere(h.home.Load()) }

// trim forgets the oldest messages until the history is within its limits.
func (h *History) trim(b *store.Batch) {
	for int64(len(h.entries)) > h.length || h.bytes > maxBytes {
		oldest := &h.entries[0]
		if h.stream != nil {
			b.Settle(h.stream, oldest.seq, 1, int64(len(oldest.Body)))
		}
		h.bytes -= sizeOf(&oldest.Message)
		*oldest = entry{}
		h.entries = h.entries[1:]
	}
}

// keep copies m to the end of the history, as message nextSeq.
func (h *History) keep(m *codec.Message) {
	h.entries = append(h.entries, entry{m.Clone(), h.nextSeq})
	h.bytes += sizeOf(m)
}

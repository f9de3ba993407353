package broker

import (
	"slices"
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/router"
)

const (
	// maxHistoryBytes bounds one exchange's history, whatever its length.
	maxHistoryBytes = 16 << 20
	// historyOverhead is charged for each message in it.
	historyOverhead = 128
)

// history is the last messages of a recent-history exchange. They are held in
// memory, so that a replay never waits for the disk while it holds up publishers.
//
// Broker.historyMu guards it. A publisher holds that from finding the route to
// writing the message, and a bind from writing the replay to adding the
// binding. So each message reaches a new binding once: replayed or live.
//
// In a cluster only the home node keeps it, and messages are relayed there to
// be routed. While that node is down they are routed where they are, and not kept.
type history struct {
	address remote.Address
	home    atomic.Uint32
	length  int64
	entries []historyEntry
	bytes   int
	// stream is a durable copy, if the exchange asks for one.
	stream  *store.Stream
	nextSeq uint64
}

type historyEntry struct {
	store.Message
	seq uint64
}

func historySize(m *store.Message) int {
	return len(m.Route) + len(m.Props) + len(m.Body) + historyOverhead
}

func hasDurableHistory(def *topology.Exchange) bool {
	asked, _ := def.Arguments.Table().Get("x-recent-history-durable")
	durable, _ := asked.Bool()
	return durable && def.Durable && def.Routing() == router.RecentHistory
}

func (a *applier) openHistory(def *topology.Exchange) *history {
	h := &history{address: remote.Address{Kind: remote.Exchange, VHost: def.VHost, Name: def.Name}}
	if h.configure(def); !hasDurableHistory(def) {
		return h
	}
	h.stream = a.durableStreams(def, 1)[0]
	state := h.stream.State()
	reader := store.NewReader()
	defer reader.Close()
	for r := range state.Live.All() {
		for h.nextSeq = r.First; h.nextSeq < r.End; h.nextSeq++ {
			// The store has reported whatever cannot be read.
			if entry, err := reader.Read(h.stream, h.nextSeq); err == nil {
				h.keep(&entry.Message)
			}
		}
	}
	h.nextSeq = state.Tail.End
	return h
}

func (h *history) configure(def *topology.Exchange) {
	h.home.Store(def.Home)
	h.length, _ = router.HistoryLength(def.Arguments.Table()) // the plan has checked it
}

// alterHistory keeps as much of a history as its new length allows.
func (a *applier) alterHistory(old, def *topology.Exchange, h *history) {
	a.stage.holdHistory()
	h.configure(def)
	h.trim(&a.stage.batch)
	if !hasDurableHistory(def) {
		a.dropHistory(old, h)
	} else if h.stream == nil {
		h.stream, h.nextSeq = a.durableStreams(def, 1)[0], uint64(len(h.entries))
		for i := range h.entries {
			h.entries[i].seq = uint64(i)
			a.stage.batch.Append([]*store.Stream{h.stream}, &h.entries[i].Message)
		}
	}
}

// dropHistory drops a history's durable copy, if it has one.
func (a *applier) dropHistory(def *topology.Exchange, h *history) {
	if a.stage.holdHistory(); h.stream != nil {
		a.dropStreams(def, h.stream)
		a.discarded, h.stream = append(a.discarded, h.stream), nil
	}
}

// trim forgets the oldest messages until the history is within its limits.
func (h *history) trim(b *store.Batch) {
	for int64(len(h.entries)) > h.length || h.bytes > maxHistoryBytes {
		oldest := &h.entries[0]
		if h.stream != nil {
			b.Settle(h.stream, oldest.seq, 1, int64(len(oldest.Body)))
		}
		h.bytes -= historySize(&oldest.Message)
		*oldest = historyEntry{}
		h.entries = h.entries[1:]
	}
}

// keep copies m to the end of the history, as message nextSeq.
func (h *history) keep(m *store.Message) {
	data := slices.Concat(m.Route, m.Props, m.Body)
	propsAt, bodyAt := len(m.Route), len(m.Route)+len(m.Props)
	h.entries = append(h.entries, historyEntry{
		Message: store.Message{Route: data[:propsAt], Props: data[propsAt:bodyAt], Body: data[bodyAt:], TTL: m.TTL},
		seq:     h.nextSeq,
	})
	h.bytes += historySize(m)
}

// remember adds m to the histories that it has passed through, and tells
// whether any of them is durable.
func (s *Stage) remember(m *message.Message, exchanges []*Exchange) (durable bool) {
	if len(exchanges) == 0 || historySize(&m.Message) > maxHistoryBytes {
		return false
	}
	header, _ := m.Properties.Headers().Get("x-recent-history-no-store")
	if skip, _ := header.Bool(); skip {
		return false
	}
	for _, x := range exchanges {
		h := x.history
		if home := h.home.Load(); !s.broker.isHere(home) {
			if s.broker.cluster.Up(home) {
				s.forward(destination{node: home, address: h.address}, &m.Message, incidental)
			}
			continue
		}
		h.keep(&m.Message)
		h.nextSeq++
		if h.stream != nil {
			s.batch.Append([]*store.Stream{h.stream}, &m.Message)
			durable = true
		}
		h.trim(&s.batch)
	}
	return durable
}

// relay sends a publish that passes through histories to be routed at their
// home, if that is another node and is up.
func (s *Stage) relay(m *message.Message, exchanges []*Exchange) bool {
	h := exchanges[0].history // those of a vhost share their home
	home := h.home.Load()
	if s.broker.isHere(home) || !s.broker.cluster.Up(home) {
		return false
	}
	s.forward(destination{node: home, address: remote.Address{Kind: remote.Exchange, VHost: h.address.VHost}}, &m.Message, s.publishNumber())
	s.outbox.publishes++
	return true
}

// publishRelayed is the other end of relay. The first node has checked permissions.
func (s *Stage) publishRelayed(v *vhost, m *message.Message, result *route) Outcome {
	s.holdHistory()
	routeMessage(v, m, result)
	s.makeRoom(result.Queues, len(m.Body))
	outcome, _ := s.enqueue(m, result.Queues, false)
	outcome.Durable = s.remember(m, result.Histories) || outcome.Durable
	return outcome
}

// rememberRelayed keeps a dead letter that another node has routed through x.
func (s *Stage) rememberRelayed(x *Exchange, m *message.Message) Outcome {
	if x == nil || x.history == nil || !s.broker.isHere(x.history.home.Load()) {
		return Outcome{}
	}
	s.holdHistory()
	return Outcome{Durable: s.remember(m, []*Exchange{x})}
}

// replay stages a history for the destination of a new binding.
func (a *applier) replay(h *history, b *topology.Binding) {
	s, v := a.stage, a.vhost(b.VHost)
	s.holdHistory()
	var m message.Message
	var result route
	// A refusal can be dead-lettered into this very history.
	for _, entry := range slices.Clone(h.entries) {
		m.Load(&entry.Message)
		if !b.ToExchange {
			s.enqueue(&m, []*Queue{a.queue(b.VHost, b.Destination)}, false)
			continue
		}
		v.router.Replay(b.Source, b.Destination, forRouter(&m), &result)
		s.enqueue(&m, result.Queues, false)
		s.remember(&m, result.Histories)
	}
}

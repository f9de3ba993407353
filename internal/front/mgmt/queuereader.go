package mgmt

import (
	"cmp"
	"context"
	"math"
	"math/bits"
	"sync"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/lazyqueue"
)

// queueReader is what one request learns of some queues, wherever they are served.
// Other nodes are asked about all of them at once, when the first needs it.
type queueReader struct {
	*call
	queues []*queue.Queue
	places map[*queue.Queue]cluster.GroupStatus
	trends map[uint64]queueTrend
}

// readQueues covers the queues of some vhosts.
func (c *call) readQueues(vhosts ...string) *queueReader {
	s := &queueReader{call: c}
	for _, vhost := range vhosts {
		for def := range c.state.Queues(vhost) {
			if q := c.Broker.Queue(vhost, def.Name); q != nil {
				s.queues = append(s.queues, q)
			}
		}
	}
	return s
}

// readQueuesWithHolding also covers the holding queues of delayed exchanges, whose
// members need the same care as any other's.
func (c *call) readQueuesWithHolding(vhosts ...string) *queueReader {
	s := c.readQueues(vhosts...)
	for _, vhost := range vhosts {
		for def := range c.state.HoldingQueues(vhost) {
			if q := c.Broker.QueueByID(def.ID); q != nil {
				s.queues = append(s.queues, q)
			}
		}
	}
	return s
}

// readNamedQueue covers the queue in the path.
func (c *call) readNamedQueue() (*queueReader, *queue.Queue, error) {
	q := c.Broker.Queue(c.params["vhost"], c.params["queue"])
	if q == nil {
		return nil, nil, errNotFound
	}
	return &queueReader{call: c, queues: []*queue.Queue{q}}, q, nil
}

func (s *queueReader) definitions() []*topology.Queue {
	defs := make([]*topology.Queue, len(s.queues))
	for i, q := range s.queues {
		defs[i] = q.Definition()
	}
	return defs
}

func (s *queueReader) place(q *queue.Queue) cluster.GroupStatus {
	if s.Cluster == nil {
		return s.onlyHere()
	}
	if s.places == nil {
		s.places = make(map[*queue.Queue]cluster.GroupStatus, len(s.queues))
		for i, status := range s.Cluster.QueueStatuses(s.r.Context(), s.definitions()) {
			s.places[s.queues[i]] = status
		}
	}
	return s.places[q]
}

// reading is a queue's present figures, with what has been sampled of it.
type reading struct {
	lazyqueue.Stats
	counters counters
	capacity float64
}

// read returns false if no node serves the queue.
func (s *queueReader) read(q *queue.Queue) (reading, bool) {
	if s.Cluster != nil && s.trends == nil {
		s.fetchFigures()
	}
	if !q.Available() {
		return reading{}, false
	}
	stats, trend := q.Stats(), s.trends[q.Definition().ID]
	if s.Cluster == nil {
		trend = s.rates.queueTrend(q)
	}
	trend.Traffic.setBacklog(stats)
	return reading{stats, counters{queueCountNames, trend.Traffic, trend.Rates}, trend.Room.capacity(stats)}, true
}

// headTimestamp is 0 if there is none. It follows read.
func (s *queueReader) headTimestamp(q *queue.Queue) uint64 {
	return cmp.Or(s.trends[q.Definition().ID].HeadTimestamp, servedHeadTimestamp(q))
}

func servedHeadTimestamp(q *queue.Queue) (seconds uint64) {
	if served := q.Server(); served != nil {
		seconds, _ = served.Core().HeadTimestamp()
	}
	return seconds
}

func (s *queueReader) fetchFigures() {
	// The figures are shared with other requests, so this one's end must not blank them.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.r.Context()), peerPatience)
	defer cancel()
	var refreshing sync.WaitGroup
	refreshing.Go(func() { s.Broker.RefreshStats(ctx, s.queues) })
	s.trends = make(map[uint64]queueTrend)
	ids := make([]uint64, len(s.queues))
	for i, def := range s.definitions() {
		ids[i] = def.ID
	}
	for _, trends := range trendsService.askAll(s.call, ids) {
		for id, trend := range trends {
			s.trends[id] = trend.plus(s.trends[id])
		}
	}
	refreshing.Wait()
}

// queueSum adds up the counters of some queues.
type queueSum struct {
	counters counters
	// unread counts those that no node serves, which add nothing.
	unread int
	// isUnknown is set if the rest would say nothing of the whole: none of the queues
	// could be read, or the others may be served by a majority that is out of reach.
	isUnknown bool
}

func (s *queueReader) sum(queues []*queue.Queue) queueSum {
	sum := queueSum{counters: counters{names: queueCountNames}}
	for _, q := range queues {
		r, ok := s.read(q)
		if !ok {
			sum.unread++
		}
		sum.counters.add(r.counters)
	}
	sum.isUnknown = sum.unread > 0 && (sum.unread == len(queues) || !s.Broker.HasQuorum())
	return sum
}

// backlogSum is the backlog of several queues, which is absent if it is unknown.
type backlogSum struct {
	*backlog
	Unread int `json:"queues_without_figures,omitzero"`
}

func (s queueSum) backlog() backlogSum {
	if s.isUnknown {
		return backlogSum{Unread: s.unread}
	}
	return backlogSum{new(backlogOf(s.counters)), s.unread}
}

func (s queueSum) messages() *int64 { return s.ifKnown(backlogOf(s.counters).Messages) }

func (s queueSum) consumers() *int64 { return s.ifKnown(s.counters.counts[consumerCount]) }

func (s queueSum) ifKnown(figure int64) *int64 {
	if s.isUnknown {
		return nil
	}
	return &figure
}

// queueTrend is what one node knows of a queue: the traffic of its own clients
// and, if it serves the queue, the rest.
type queueTrend struct {
	Traffic       counts             `json:",omitzero"`
	Rates         [maxCounts]float64 `json:",omitzero"`
	Room          roomHistory        `json:",omitzero"`
	HeadTimestamp uint64             `json:",omitzero"`
}

func (t queueTrend) plus(other queueTrend) queueTrend {
	sum := counters{counts: t.Traffic, rates: t.Rates}
	sum.add(counters{counts: other.Traffic, rates: other.Rates})
	return queueTrend{sum.counts, sum.rates, cmp.Or(t.Room, other.Room), cmp.Or(t.HeadTimestamp, other.HeadTimestamp)}
}

func (r *sampler) queueTrend(q *queue.Queue) queueTrend {
	id := q.Definition().ID
	return queueTrend{Traffic: trafficCounts(q), Rates: r.queues.read(id, nil, counts{}).rates, Room: (*r.room.Load())[id]}
}

// queueTrends leaves out the queues of which this node knows nothing.
func (a *API) queueTrends(ids []uint64) map[uint64]queueTrend {
	trends := make(map[uint64]queueTrend)
	for _, id := range ids {
		q := a.Broker.QueueByID(id)
		if q == nil {
			continue
		}
		trend := a.rates.queueTrend(q)
		trend.HeadTimestamp = servedHeadTimestamp(q)
		if trend != (queueTrend{}) {
			trends[id] = trend
		}
	}
	return trends
}

// roomHistory has a bit for each of the latest samples of a queue with
// consumers, which is set if one of them had room for a message.
type roomHistory struct {
	Bits    uint16
	Samples int
}

func (h roomHistory) with(hasRoom bool) roomHistory {
	h.Bits <<= 1
	if hasRoom {
		h.Bits |= 1
	}
	h.Samples = min(h.Samples+1, 16)
	return h
}

// capacity estimates the share of the time in which the queue could deliver at once.
func (h roomHistory) capacity(now lazyqueue.Stats) float64 {
	if now.Consumers == 0 {
		return 0
	}
	h = h.with(now.HasRoom)
	return math.Round(100*float64(bits.OnesCount16(h.Bits))/float64(h.Samples)) / 100
}

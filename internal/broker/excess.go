package broker

import (
	"context"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/broker/routing"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/lazyqueue"
)

// excessQuestion asks a queue's server which ready messages some settings would remove.
type excessQuestion struct {
	policy.Settings
	// Death, unless nil, also asks where their dead letters would go. It has only the exchange and the key.
	Death *message.Death `json:",omitempty"`
}

// excess is the answer to an excessQuestion.
type excess struct {
	Count     int64
	IsPartial bool
	// Routed has the dead letters that would reach a queue, by its id. One that reaches several counts for the first.
	Routed map[uint64]lazyqueue.Amount `json:",omitempty"`
	// Unread are those that there was no time to route.
	Unread int64 `json:",omitempty"`
}

// countExcess stops in time for the part that it has counted to reach the node that has asked.
func (b *Broker) countExcess(ctx context.Context, s *queue.Server, question *excessQuestion) excess {
	ctx, cancel := context.WithTimeout(ctx, countingLimit/2)
	defer cancel()
	// A length limit alone is counted with no read, so that count is whole even if the routing is not.
	count, err := s.Excess(ctx, question.Settings, nil)
	found := excess{Count: count, IsPartial: err != nil}
	def := s.Queue().Definition()
	v := b.liveVHost(def.VHost)
	if question.Death == nil || count == 0 || v == nil {
		return found
	}
	found.Routed, found.Unread = make(map[uint64]lazyqueue.Amount), count
	death := *question.Death
	death.Queue, death.Time = def.Name, time.Now()
	var route routing.Route
	_, err = s.Excess(ctx, question.Settings, func(d *lazyqueue.Delivery, reason lazyqueue.Reason) {
		if found.Unread == 0 { // more have arrived or aged since they were counted
			found.Count++
		} else {
			found.Unread--
		}
		var m message.Message
		m.Load(&codec.Message{Route: d.Route, Props: d.Props})
		death.Reason = reason.String()
		dead, visited := m.DeadLetter(death)
		v.table.Peek(dead, &route)
		if i := slices.IndexFunc(route.Queues, func(q *queue.Queue) bool { return !slices.Contains(visited, q.Definition().Name) }); i >= 0 {
			id := route.Queues[i].Definition().ID
			found.Routed[id] = lazyqueue.Amount{Count: found.Routed[id].Count + 1, Bytes: found.Routed[id].Bytes + int64(len(d.Body))}
		}
	})
	if err == nil { // the rest have been consumed meanwhile
		found.Count, found.Unread = found.Count-found.Unread, 0
	}
	found.IsPartial = found.IsPartial || err != nil
	return found
}

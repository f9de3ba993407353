package queue

import (
	"context"
	"errors"
	"time"

	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/idindex"
	"github.com/stowmq/stowmq/lazyqueue"
	"github.com/stowmq/stowmq/wal"
)

// maxDeaths bounds the entries of x-death that a Copy has, since a client can write any number.
const maxDeaths = 16

// Wait is what a waiting message waits for.
type Wait string

// The waits.
const (
	ForRetry Wait = "retry"
	// ForDelay is that of a message in a delayed exchange.
	ForDelay Wait = "delay"
	// ForDeadLettering is that of a message which has died, and has yet to be passed on.
	ForDeadLettering Wait = "dead_lettering"
)

// Copy is a message that a search has found in one queue. It has no body.
type Copy struct {
	ID      MessageID
	Matched message.IDKind
	// State is ready, unacked or waiting, or the name of a retention.Outcome.
	State string
	// Wait is set if it is waiting, and Cause if it has ended by dying.
	Wait  Wait
	Cause string
	// The times are in Unix milliseconds, and 0 where they do not apply.
	Arrived, Due, Ended int64
	Deliveries          uint32
	Deaths              []message.CountedDeath

	Exchange, Key, MessageID, CorrelationID string
	Size                                    int
}

// Findings are what a search has come to in one queue.
type Findings struct {
	Copies []Copy `json:",omitempty"`
	// Unread and Damaged count the messages of which it is not known whether they have the id.
	Unread, Damaged uint64 `json:",omitempty"`
}

// Find looks for an id in those of the queues that are served here, until it has limit copies
// or ctx ends. It returns the findings of each such queue by its id. It has no effect on the
// queues, does not count as a use of them, and waits for the disk.
func (h *Host) Find(ctx context.Context, id string, queues []*Queue, limit int) (map[uint64]*Findings, error) {
	type lane struct {
		server   *Server
		index    uint16
		findings *Findings
	}
	var lanes []lane
	var targets []idindex.Target
	all := make(map[uint64]*Findings)
	for _, q := range queues {
		s := q.Server()
		if s == nil {
			continue
		}
		findings := new(Findings)
		all[q.Definition().ID] = findings
		for i, stream := range s.core.Streams() {
			if stream.Tail().End > 0 {
				lanes = append(lanes, lane{s, uint16(i), findings})
				targets = append(targets, idindex.Target{Stream: stream, Header: idHeader(q.Options())})
			}
		}
	}
	err := h.IDs.Search(ctx, id, targets, func(m *idindex.Match) bool {
		l := lanes[m.Target]
		switch c, err := l.server.describe(lazyqueue.Place{Lane: l.index, Seq: m.Seq}, m); {
		case err == nil:
			l.findings.Copies = append(l.findings.Copies, c)
			limit--
		case errors.Is(err, wal.ErrDamaged), !errors.Is(err, store.ErrGone):
			l.findings.Damaged++
		}
		return limit > 0
	})
	if err != nil {
		return nil, err
	}
	for i, t := range targets {
		lanes[i].findings.Unread += t.Unread
		lanes[i].findings.Damaged += t.Damaged
	}
	return all, nil
}

// describe fails with store.ErrGone if the message has been settled and is not retained.
func (s *Server) describe(place lazyqueue.Place, match *idindex.Match) (Copy, error) {
	e := match.Entry
	var m message.Message
	m.Load(&e.Message)
	ids := new(message.IDReader).Read(&e.Message, "")
	d := lazyqueue.Delivery{Ref: place.Ref(len(e.Body)), Route: e.Route, Props: e.Props, Body: e.Body}
	c := Copy{
		ID: identify(&d, e.Time), Matched: match.Kind, Arrived: e.Time, Deaths: m.Deaths(maxDeaths),
		Exchange: string(m.Exchange), Key: string(m.Key), Size: len(m.Body),
		MessageID: string(ids[message.MessageID]), CorrelationID: string(ids[message.CorrelationID]),
	}
	// The queue is asked before the store. The other way round, a message that is purged between
	// the two would be live to the store and taken to the queue, and so would pass for unacked.
	standing := s.core.StandingOf(place)
	if stream := s.core.StreamOf(d.Ref); stream.CountLive(place.Seq, place.Seq+1) == 0 {
		ending, err := stream.EndingOf(place.Seq)
		c.State, c.Cause, c.Ended, c.Deliveries = ending.Outcome.String(), ending.Cause.String(), ending.Time, ending.Deliveries
		return c, err
	}
	if s.queue.isHolding {
		due, _ := message.Due(&e.Message)
		c.State, c.Wait, c.Due = StateWaiting, ForDelay, time.Unix(0, due).UnixMilli()
		return c, nil
	}
	c.Deliveries = standing.Deliveries
	switch standing.Phase {
	case lazyqueue.PhaseReady:
		c.State = StateReady
	case lazyqueue.PhaseWaiting:
		c.State, c.Wait, c.Due = StateWaiting, ForRetry, standing.Due
	case lazyqueue.PhaseDying:
		c.State, c.Wait = StateWaiting, ForDeadLettering
	case lazyqueue.PhaseTaken:
		c.State = StateUnacked
	}
	return c, nil
}

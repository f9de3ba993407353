package linking

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/topology"
)

const (
	statusService  = "links.status"
	restartService = "links.restart"
	voteService    = "links.vote"

	// peerPatience bounds the wait for a node that is up but slow.
	peerPatience = 2 * time.Second
)

// ErrNotFound says that no link has an ID.
var ErrNotFound = errors.New("there is no such link")

func (m *Manager) offerServices() {
	cluster.Handle(m.Cluster, statusService, func(context.Context, struct{}) ([]links.Status, error) { return m.OwnStatuses(), nil })
	cluster.Handle(m.Cluster, restartService, func(_ context.Context, id links.ID) (struct{}, error) {
		m.restartOwn(id)
		return struct{}{}, nil
	})
	cluster.Handle(m.Cluster, voteService, func(_ context.Context, caller string) (ballot, error) { return m.placement.ballotFor(caller), nil })
}

// askPeers returns the responses of the other nodes that answer.
func askPeers[Response, Request any](ctx context.Context, m *Manager, service string, request Request) (responses []Response) {
	if m.Cluster == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, peerPatience)
	defer cancel()
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, n := range m.Broker.State().Nodes() {
		if n.Name == m.NodeName {
			continue
		}
		calls.Go(func() {
			if response, err := cluster.Call[Response](ctx, m.Cluster, n.Name, service, request); err == nil {
				mu.Lock()
				defer mu.Unlock()
				responses = append(responses, response)
			}
		})
	}
	calls.Wait()
	return responses
}

// OwnStatuses describes the links that are on this node, in order of ID. It asks no other.
func (m *Manager) OwnStatuses() []links.Status {
	m.mu.Lock()
	running := slices.Collect(maps.Values(m.running))
	m.mu.Unlock()
	statuses := make([]links.Status, len(running))
	for i, l := range running {
		statuses[i] = l.Status()
	}
	return sortByID(statuses)
}

func sortByID(statuses []links.Status) []links.Status {
	slices.SortFunc(statuses, func(a, b links.Status) int { return a.Compare(b.ID) })
	return statuses
}

// Statuses describes every link that is defined, on whichever node, in order of ID.
func (m *Manager) Statuses(ctx context.Context) []links.Status {
	defined := m.definitions()
	if len(defined) == 0 {
		return nil
	}
	reported := make(map[links.ID]links.Status)
	for _, s := range slices.Concat(append(askPeers[[]links.Status](ctx, m, statusService, struct{}{}), m.OwnStatuses())...) {
		if s.Since.After(reported[s.ID].Since) { // a link that moves meanwhile is reported twice
			reported[s.ID] = s
		}
	}
	statuses := make([]links.Status, 0, len(defined))
	for id, d := range defined {
		s, isOnNode := reported[id]
		if !isOnNode || !d.mayRun {
			s = m.idleStatus(d)
		}
		if !isOnNode && d.mayRun {
			if node := m.placement.holderOf(id); node != "" {
				s.Node, s.Reason = node, "its node has not answered"
			}
		}
		statuses = append(statuses, s)
	}
	return sortByID(statuses)
}

// Unplaced describes the links that no node has, in order of ID. It asks no other, since their votes have told.
func (m *Manager) Unplaced() (statuses []links.Status) {
	defined := m.definitions()
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, d := range defined {
		if m.running[id] == nil && m.placement.holderOf(id) == "" {
			statuses = append(statuses, m.idleStatus(d))
		}
	}
	return sortByID(statuses)
}

// idleStatus is that of a link which no node has.
func (m *Manager) idleStatus(d *definedLink) links.Status {
	s := d.initialStatus()
	switch {
	case d.Fault != nil:
		s.State, s.Reason = links.Stopped, links.Reason(d.Fault)
	case !d.mayRun:
		s.State, s.Reason = links.Stopped, "it was stored by an earlier release, copied, restored, or set by a user who is gone: restart it, or set it again, to run it"
	case !m.Broker.HasQuorum():
		s.Reason = "this node reaches no majority"
	case m.Cluster != nil:
		s.Reason = "it is waiting for a node"
	}
	return s
}

func (d *definedLink) initialStatus() links.Status {
	return links.Status{
		ID: d.ID, State: links.Starting, Source: d.Source, Destination: d.Destination, Federation: d.Federation,
		Progress: links.Progress{Remaining: links.Unlimited},
	}
}

// ErrStopped says that a link has no permit.
var ErrStopped = errors.New("the link is stopped")

// Reconnect has a link connect anew, with the rights that it has. The error may be
// ErrNotFound, ErrStopped or a *links.InvalidError.
func (m *Manager) Reconnect(ctx context.Context, by event.Actor, id links.ID) error {
	d := m.definitions()[id]
	switch {
	case d == nil:
		return ErrNotFound
	case d.Fault != nil:
		return d.Fault
	case !d.mayRun:
		return ErrStopped
	}
	m.restartOwn(id)
	askPeers[struct{}](ctx, m, restartService, id) // a node that does not answer is losing its links
	p := d.Parameter
	m.Broker.Events().Record(event.Event{Kind: event.LinkRestarted, Actor: by, VHost: p.VHost, Name: p.Name, Details: event.ParameterDetails(p)})
	return nil
}

// Restart is Reconnect, but a link that is stopped is validated, and gets the rights of
// user, who may be topology.Operator; so do the other links of its parameter. So the caller
// checks that the user may set parameters.
func (m *Manager) Restart(ctx context.Context, by event.Actor, id links.ID, user topology.Setter) error {
	if err := m.Reconnect(ctx, by, id); !errors.Is(err, ErrStopped) {
		return err
	}
	d := m.definitions()[id]
	if d == nil {
		return ErrNotFound
	}
	return m.Broker.Change(by, func(plan *topology.Plan) error {
		p, ok := plan.Find(d.Parameter).(*topology.Parameter) // as it is now
		if !ok {
			return ErrNotFound
		}
		return plan.Permit(p, user)
	})
}

func (m *Manager) restartOwn(id links.ID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if l := m.running[id]; l != nil {
		l.stop(errRestarted)
	}
}

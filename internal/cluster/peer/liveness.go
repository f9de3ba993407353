package peer

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/time/rate"
)

const pingService = "ping"

// A member is a peer in the address book. One goroutine pings it.
type member struct {
	forget context.CancelFunc
	heard  chan struct{} // it has dialled us, so pinging it now is worthwhile

	// Guarded by Node.mu.
	Member
	up      bool
	boot    uint64
	failure error
	// dials ends when a ping fails, and with it the dials that are under way.
	dials   context.Context
	abandon context.CancelFunc
}

// SetMembers replaces the address book; an entry for this node is ignored. A
// new address applies to new connections. A peer that is left out goes down.
func (n *Node) SetMembers(members []Member) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil {
		return
	}
	previous := n.members
	n.members = make(map[uint32]*member, len(members))
	for _, entry := range members {
		if entry.Number == n.self.Number || n.members[entry.Number] != nil {
			continue
		}
		m := previous[entry.Number]
		delete(previous, entry.Number)
		if m == nil {
			ctx, forget := context.WithCancel(n.ctx)
			m = &member{forget: forget, heard: make(chan struct{}, 1)}
			m.dials, m.abandon = context.WithCancel(ctx)
			n.workers.Go(func() { n.monitor(ctx, entry.Number, m) })
		}
		m.Member = entry
		n.members[entry.Number] = m
	}
	for _, m := range previous {
		m.forget()
	}
}

// Up reports whether a node answers pings. This node is always up, and another
// is down until it has answered once.
func (n *Node) Up(node uint32) bool {
	_, up := n.Peer(node)
	return up
}

// Peer returns a node's identity as last seen, and whether it is up.
func (n *Node) Peer(node uint32) (peer Identity, up bool) {
	if node == n.self.Number {
		return n.self, true
	}
	n.mu.RLock()
	defer n.mu.RUnlock()
	m := n.members[node]
	if m == nil {
		return Identity{}, false
	}
	return Identity{Number: node, Name: m.Name, Boot: m.boot}, m.up
}

// Failure returns why a member is down, or nil if it is up or has not been tried.
func (n *Node) Failure(node uint32) error {
	n.mu.RLock()
	defer n.mu.RUnlock()
	if m := n.members[node]; m != nil {
		return m.failure
	}
	return nil
}

// Watch has changed called whenever a peer goes up or down from now on. A
// restart, however quick, is a down and then an up. Calls come one at a time and
// must be brief.
func (n *Node) Watch(changed func(node uint32, up bool)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.watchers = append(n.watchers, changed)
}

func (n *Node) heardFrom(peer Identity) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	if m := n.members[peer.Number]; m != nil && !m.up {
		select {
		case m.heard <- struct{}{}:
		default:
		}
	}
}

// monitor keeps the state of one member until it is forgotten.
func (n *Node) monitor(ctx context.Context, node uint32, m *member) {
	complaints := rate.Sometimes{Interval: complaintInterval}
	for ctx.Err() == nil {
		began := time.Now()
		err := n.ping(ctx, node, m)
		// A broken connection is redialled before the peer is called down, but
		// silence for DownAfter is proof enough.
		if err != nil && ctx.Err() == nil {
			if n.Up(node) {
				began = time.Now()
			}
			// First, or those who lose their connections would dial it again and hang.
			n.setState(m, 0, err)
			n.mu.Lock()
			m.abandon()
			m.dials, m.abandon = context.WithCancel(ctx)
			n.mu.Unlock()
			n.disconnect(func(c *conn) bool { return c.peer.Number == node && c.opened.Before(began) })
			if misconfigured(err) && !errors.Is(err, ErrNoService) { // which is only a node that has yet to join
				complaints.Do(func() { n.cfg.Logger.Error("cannot connect to a cluster node", "number", node, "error", err) })
			}
		}
		select {
		case <-ctx.Done():
		case <-m.heard:
		case <-time.After(n.cfg.PingInterval - time.Since(began)):
		}
	}
	if n.ctx.Err() == nil {
		n.disconnect(func(c *conn) bool { return c.peer.Number == node })
		n.setState(m, 0, ErrNotMember)
	}
}

// ping dials a member and pings it for as long as that works. It returns nil
// if the connection broke, and an error if the member cannot be reached.
func (n *Node) ping(ctx context.Context, node uint32, m *member) error {
	dialCtx, cancel := context.WithTimeout(ctx, n.cfg.DownAfter)
	c, err := n.dialMember(dialCtx, node, pingService)
	cancel()
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }()
	n.disconnect(func(old *conn) bool { return old.peer.Number == node && old.peer.Boot != c.peer.Boot })
	if last, up := n.Peer(node); up && last.Boot != c.peer.Boot {
		n.setState(m, 0, errRestarted)
	}
	n.setState(m, c.peer.Boot, nil)

	ticker := time.NewTicker(n.cfg.PingInterval)
	defer ticker.Stop()
	for beat := make([]byte, 1); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		err = c.SetDeadline(time.Now().Add(n.cfg.DownAfter))
		if err == nil {
			_, err = c.Write(beat)
		}
		if err == nil {
			_, err = io.ReadFull(c, beat)
		}
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			return errSilent
		case err != nil:
			return nil // only a failure to redial says that the member is down
		}
	}
}

var (
	errRestarted = errors.New("it has restarted")
	errSilent    = errors.New("it does not answer pings")
)

// setState records that a member is up in the given boot, or down for a reason.
func (n *Node) setState(m *member, boot uint64, failure error) {
	n.announcing.Lock()
	defer n.announcing.Unlock()
	up := failure == nil
	n.mu.Lock()
	changed, entry, watchers := m.up != up, m.Member, n.watchers
	m.up, m.failure = up, failure
	if up {
		m.boot = boot
	}
	n.mu.Unlock()
	if !changed {
		return
	}
	if up {
		n.cfg.Logger.Info("cluster node is up", "node", entry.Name)
	} else {
		n.cfg.Logger.Warn("cluster node is down", "node", entry.Name, "reason", failure)
	}
	for _, watcher := range watchers {
		watcher(entry.Number, up)
	}
}

func answerPings(c net.Conn, _ Identity) {
	_, _ = io.CopyBuffer(c, c, make([]byte, 1)) // ends with the connection
}

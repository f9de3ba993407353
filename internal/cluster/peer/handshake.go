package peer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"
)

const (
	maxHelloSize      = 4 << 10
	maxHandshakes     = 128 // in progress at once; further callers wait in the listen queue
	handshakeTimeout  = 5 * time.Second
	acceptRetryDelay  = 100 * time.Millisecond
	complaintInterval = 10 * time.Second
)

// Dial connects to a service of a member. Dialling this node itself gives an
// unbuffered in-process pipe. ctx limits only the dialling, which also ends when
// the member fails to answer a ping.
func (n *Node) Dial(ctx context.Context, node uint32, service string) (net.Conn, error) {
	c, err := n.dialMember(ctx, node, service)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// DialAddr connects to a service of whichever node listens at addr. It is how a
// guest reaches the cluster.
func (n *Node) DialAddr(ctx context.Context, addr, service string) (net.Conn, error) {
	c, err := n.dial(ctx, Member{Addr: addr}, service, n.cfg.Key)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// TryKey tells whether this node and a member would accept each other if this one had another key.
func (n *Node) TryKey(ctx context.Context, node uint32, key *Key) error {
	c, err := n.dialWith(ctx, node, pingService, key)
	if err == nil {
		_ = c.Close() // the greeting was all
	}
	return err
}

func (n *Node) dialMember(ctx context.Context, node uint32, service string) (*conn, error) {
	return n.dialWith(ctx, node, service, n.cfg.Key)
}

func (n *Node) dialWith(ctx context.Context, node uint32, service string, key *Key) (*conn, error) {
	if node == n.self.Number {
		return n.dialSelf(service)
	}
	n.mu.RLock()
	m := n.members[node]
	if m == nil {
		n.mu.RUnlock()
		return nil, fmt.Errorf("%w: node number %d", ErrNotMember, node)
	}
	to, dials := m.Member, m.dials
	n.mu.RUnlock()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(dials, func() { cancel(errSilent) })()
	return n.dial(ctx, to, service, key)
}

func (n *Node) dialSelf(name string) (*conn, error) {
	n.mu.RLock()
	s, ok := n.services[name]
	n.mu.RUnlock()
	if !ok {
		return nil, fmt.Errorf("%w: %q", ErrNoService, name)
	}
	near, far := net.Pipe()
	served, err := n.track(far, far, n.self)
	if err != nil {
		return nil, err
	}
	if !n.Go(func() { s.serve(served) }) {
		return nil, ErrClosed
	}
	return n.track(near, near, n.self)
}

func (s service) serve(c *conn) {
	defer func() { _ = c.Close() }()
	s.handler(c, c.peer)
}

func (n *Node) dial(ctx context.Context, to Member, service string, key *Key) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	defer context.AfterFunc(n.ctx, cancel)()
	var dialer net.Dialer
	transport, err := dialer.DialContext(ctx, "tcp", to.Addr)
	if err != nil {
		return nil, err
	}
	stream := tls.Client(&socket{Conn: transport}, key.config())
	c, err := n.establish(ctx, stream, func() (Identity, error) {
		err := writeJSON(stream, hello{
			Speaks: n.spoken(), Cluster: n.cfg.Cluster, From: n.self, To: to.Name, Service: service, Replaces: n.cfg.Replaces,
		})
		if err != nil {
			return Identity{}, err
		}
		w, err := readJSON[welcome](stream, maxHelloSize)
		if err != nil {
			return Identity{}, err
		}
		n.checkReplaced(w.From, w.Replaces)
		return w.peer(to, n.spoken())
	})
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", to.Addr, err)
	}
	return c, nil
}

// establish runs one side of the greeting within ctx, and closes the stream if it fails.
func (n *Node) establish(ctx context.Context, stream *tls.Conn, greet func() (Identity, error)) (c *conn, err error) {
	transport := stream.NetConn()
	stop := context.AfterFunc(ctx, func() { transport.Close() })
	peer, err := greet()
	if !stop() {
		return nil, context.Cause(ctx)
	}
	if err == nil {
		c, err = n.track(stream, transport, peer)
	}
	if err != nil {
		transport.Close()
	}
	// crypto/tls has no type for the alert by which a peer rejects our key.
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" && op.Err.Error() == "tls: bad certificate" {
		err = ErrWrongSecret
	}
	return c, err
}

// Serve accepts peers from l in the background. Close closes l.
func (n *Node) Serve(l net.Listener) {
	started := n.Go(func() {
		defer l.Close()
		defer context.AfterFunc(n.ctx, func() { l.Close() })()
		n.acceptAll(l)
	})
	if !started {
		l.Close()
	}
}

func (n *Node) acceptAll(l net.Listener) {
	handshakes := make(chan struct{}, maxHandshakes)
	for {
		transport, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			n.refusals.Do(func() { n.cfg.Logger.Warn("cannot accept a cluster connection", "error", err) })
			time.Sleep(acceptRetryDelay)
			continue
		}
		handshakes <- struct{}{}
		n.workers.Go(func() {
			c, s, err := n.accept(transport)
			<-handshakes
			switch {
			case err == nil:
				n.heardFrom(c.peer)
				s.serve(c)
			case misconfigured(err) && !errors.Is(err, ErrNoService): // services appear one by one at start-up
				n.refusals.Do(func() {
					n.cfg.Logger.Error("refused a cluster connection", "from", transport.RemoteAddr().String(), "error", err)
				})
			}
		})
	}
}

func (n *Node) accept(transport net.Conn) (c *conn, s service, err error) {
	ctx, cancel := context.WithTimeout(n.ctx, handshakeTimeout)
	defer cancel()
	stream := tls.Server(&socket{Conn: transport}, n.cfg.Key.config())
	c, err = n.establish(ctx, stream, func() (peer Identity, err error) {
		h, err := readJSON[hello](stream, maxHelloSize)
		if err != nil {
			return Identity{}, err
		}
		n.checkReplaced(h.From, h.Replaces)
		peer, s, err = n.admit(h)
		if err != nil {
			// The refusal is the error to report.
			_ = writeJSON(stream, welcome{From: n.self, Refusal: err.Error(), Replaces: n.cfg.Replaces})
			return Identity{}, err
		}
		return peer, writeJSON(stream, welcome{Version: n.spoken().newestWith(h.Speaks), From: n.self})
	})
	return c, s, err
}

// admit decides whether a hello is welcome, and as whom.
func (n *Node) admit(h hello) (peer Identity, s service, err error) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	peer = h.From
	if m := n.members[peer.Number]; m == nil || m.Name != peer.Name || h.Cluster == "" {
		peer.Number = 0
	}
	s, offered := n.services[h.Service]
	switch spoken := n.spoken(); {
	case spoken.newestWith(h.Speaks) == 0:
		err = mismatch(peer.Name, h.Speaks, n.self.Name, spoken)
	case h.Cluster != "" && n.cfg.Cluster == "":
		err = fmt.Errorf("%w: %q has yet to join", ErrNoService, n.self.Name)
	case h.Cluster != "" && h.Cluster != n.cfg.Cluster:
		err = fmt.Errorf("%w: %q is in %q and %q is in %q", ErrWrongCluster, peer.Name, h.Cluster, n.self.Name, n.cfg.Cluster)
	case h.To != "" && h.To != n.self.Name:
		err = fmt.Errorf("%w: %q dialled %q and reached %q", ErrWrongNode, peer.Name, h.To, n.self.Name)
	case !offered:
		err = fmt.Errorf("%w: %q on %q", ErrNoService, h.Service, n.self.Name)
	case peer.Number == 0 && !s.guests:
		err = fmt.Errorf("%w: %q does not know %q as node number %d", ErrNotMember, n.self.Name, peer.Name, h.From.Number)
	}
	return peer, s, err
}

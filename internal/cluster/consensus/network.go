package consensus

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/store"
)

const (
	messageService  = "raft"
	snapshotService = "raft-snapshot"

	// wireBuffer is the size of a write. A buffer of over four times that is not kept.
	wireBuffer  = 512 << 10
	readBuffer  = 16 << 10 // larger frames bypass it
	smallFrame  = 256      // holds any message without entries
	dialTimeout = 2 * time.Second
	redialPause = 100 * time.Millisecond
)

// network is the Transport over package peer. All groups share one connection to each peer for each kind of traffic.
type network struct {
	node *peer.Node
	host *Host

	mu       sync.RWMutex
	outboxes map[way]*outbox
}

// way is one kind of traffic to one peer.
type way struct {
	node    uint32
	traffic traffic
}

// Connect returns a host that reaches its peers through node. Close the host,
// then the node, then the store.
func Connect(st *store.Store, node *peer.Node, logger *slog.Logger) *Host {
	n := &network{node: node, outboxes: map[way]*outbox{}}
	n.host = NewHost(Options{Store: st, Transport: n, Logger: logger})
	node.Handle(messageService, n.serve)
	node.Handle(snapshotService, func(conn net.Conn, _ peer.Identity) { n.host.ServeSnapshot(conn) })
	node.Watch(func(from uint32, _ bool) { n.host.PeerChanged(from) })
	return n.host
}

func (n *network) Up(node uint32) bool { return n.node.Up(node) }

func (n *network) Dial(ctx context.Context, node uint32) (net.Conn, error) {
	return n.dial(ctx, node, snapshotService)
}

func (n *network) dial(ctx context.Context, node uint32, service string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	return n.node.Dial(ctx, node, service)
}

func (n *network) Send(node uint32, m Message) {
	if n.Up(node) {
		n.outbox(way{node, m.traffic}).add(m)
	}
}

func (n *network) outbox(w way) *outbox {
	n.mu.RLock()
	o := n.outboxes[w]
	n.mu.RUnlock()
	if o != nil {
		return o
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	o = n.outboxes[w]
	if o == nil {
		o = &outbox{filled: make(chan struct{}, 1)}
		n.outboxes[w] = o
		n.host.tasks.Go(func() { n.keepSending(w.node, o) })
	}
	return o
}

func (n *network) keepSending(node uint32, o *outbox) {
	ctx := n.host.ctx
	for {
		select {
		case <-o.filled:
		case <-ctx.Done():
			return
		}
		err := n.pump(ctx, node, o)
		if ctx.Err() != nil {
			return
		}
		n.host.logger.Debug("Lost the consensus connection to a node", "node", node, "error", err)
		select {
		case <-time.After(redialPause):
		case <-ctx.Done():
		}
		o.discard()
		n.host.PeerChanged(node)
	}
}

// pump connects, and sends until that fails or the host closes.
func (n *network) pump(ctx context.Context, node uint32, o *outbox) error {
	conn, err := n.dial(ctx, node, messageService)
	if err != nil {
		return err
	}
	defer conn.Close()
	// A closing host has a moment to say that it leads no more.
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now().Add(redialPause)) })()
	// The peer never writes, so the read ends with the connection, even an idle one.
	broken := make(chan error, 1)
	go func() {
		_, err := conn.Read(make([]byte, 1))
		broken <- err
	}()

	var messages []Message
	var buf []byte
	for closing := false; ; {
		messages = o.take(messages)
		for i := range messages {
			buf, err = messages[i].appendFrame(buf)
			if err != nil {
				return err
			}
			if len(buf) >= wireBuffer || i == len(messages)-1 {
				if _, err := conn.Write(buf); err != nil {
					return err
				}
				buf = reusable(buf)
			}
		}
		o.written(messages)
		clear(messages)
		if closing {
			return nil
		}
		select {
		case <-o.filled:
		case err := <-broken:
			return err
		case <-ctx.Done():
			closing = true
		}
	}
}

func reusable(buf []byte) []byte {
	if cap(buf) > 4*wireBuffer {
		return nil
	}
	return buf[:0]
}

func (n *network) serve(conn net.Conn, from peer.Identity) {
	in := bufio.NewReaderSize(conn, readBuffer)
	scratch := make([]byte, smallFrame)
	for {
		m, err := readMessage(in, scratch)
		if errors.Is(err, errMalformed) || errors.Is(err, peer.ErrFrameTooLarge) {
			n.host.logger.Warn("A node sent a bad consensus message", "node", from.Name, "error", err)
		}
		if err != nil {
			n.host.PeerChanged(from.Number)
			return
		}
		n.host.Receive(m)
	}
}

// readMessage leaves a message's entries where they were read, unless that is scratch.
func readMessage(in io.Reader, scratch []byte) (Message, error) {
	frame, err := peer.ReadFrame(in, scratch, maxFrame)
	if err != nil {
		return Message{}, err
	}
	m, err := parseMessage(frame, peerTypes...)
	if len(frame) <= len(scratch) {
		for _, e := range m.raft.GetEntries() {
			e.Data = slices.Clone(e.Data)
		}
	}
	return m, err
}

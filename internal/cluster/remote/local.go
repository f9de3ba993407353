package remote

import (
	"context"
	"encoding/binary"
	"sync"

	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/wal"
)

// Most clients are connected to the node that leads their queues. Between a Client and the
// Server of its own node, each end's writer hands its frames to the other end's handler. That
// keeps every rule of a connection, without a pipe, its copies, or a reader to wake.

// Beside tells the client of its own node's server.
func (c *Client) Beside(s *Server) { c.own.Store(s) }

// serveLocally serves a client's connection until ctx ends or a handler fails, and returns why.
func (s *Server) serveLocally(ctx context.Context, service string, near *clientConn) error {
	ctx, cancel := context.WithCancelCause(ctx)
	far := s.newPublishEnd(near.node)
	if service == consumeService {
		far = s.newConsumeEnd(ctx)
	}
	var writer sync.WaitGroup
	writer.Go(func() {
		cancel(far.conn.write(ctx, far.beforeWrite, func(o *output) error { return o.dispatch(near.blocks, near.handle) }))
	})
	cancel(near.write(ctx, nil, func(o *output) error { return o.dispatch(&s.blocks, far.handle) }))
	writer.Wait()
	near.close()
	far.conn.close()
	// A request may wait for a group, and groups stop only after the client has closed.
	if !s.node.Go(far.finish) {
		far.finish()
	}
	return context.Cause(ctx)
}

// dispatch gives handle each frame in a block of its own, as frameConn.read does.
func (o *output) dispatch(blocks *wal.Pool, handle func(*frame) error) error {
	var f frame
	spans := o.spans
	for at := 0; at < len(o.buf); {
		size := int(binary.BigEndian.Uint32(o.buf[at:]))
		at += peer.FrameHeaderSize
		f = frame{block: blocks.Get(size)}
		rest := f.block.Data
		for ; len(spans) > 0 && spans[0].at-at < len(rest); spans = spans[1:] {
			rest = rest[copy(rest, o.buf[at:spans[0].at]):]
			rest, at = rest[copy(rest, spans[0].data):], spans[0].at
		}
		at += copy(rest, o.buf[at:])
		f.decoder = newDecoder(f.block.Data)
		err := f.dispatch(handle)
		f.block.Release()
		if err != nil {
			return err
		}
	}
	return nil
}

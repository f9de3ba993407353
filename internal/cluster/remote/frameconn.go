package remote

import (
	"bufio"
	"context"
	"encoding/binary"
	"math"
	"net"
	"sync"

	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/wal"
)

const (
	socketBufferSize = 64 << 10
	// Byte strings from spanSize up are written from where they lie.
	spanSize = 16 << 10
	// maxKeptOutput is the largest output buffer that a connection keeps for reuse.
	maxKeptOutput = 2 << 20
)

// output is frames on their way out: buf, with spans to be put in between.
type output struct {
	buf       []byte
	spans     []span
	spanBytes int
}

type span struct {
	at    int // in buf
	data  []byte
	block *store.Block // keeps data valid
}

// mark is the start of a frame.
type mark struct{ at, size int }

func (o *output) size() int { return len(o.buf) + o.spanBytes }

func (o *output) begin(k kind, id uint64) mark {
	m := mark{size: o.size()}
	o.buf, m.at = peer.BeginFrame(o.buf)
	o.buf = codec.AppendUvarints(o.buf, uint64(k), id)
	return m
}

// end completes a frame and returns the size of its payload.
func (o *output) end(m mark) int {
	size := o.size() - m.size - peer.FrameHeaderSize
	binary.BigEndian.PutUint32(o.buf[m.at:], uint32(size))
	return size
}

// add appends data, which lies in block.
func (o *output) add(data []byte, block *store.Block) {
	if len(data) < spanSize {
		o.buf = append(o.buf, data...)
		return
	}
	block.Retain()
	o.spans = append(o.spans, span{len(o.buf), data, block})
	o.spanBytes += len(data)
}

func (o *output) writeTo(w *bufio.Writer) error {
	// The writer's first error sticks, and Flush returns it.
	from := 0
	for _, s := range o.spans {
		_, _ = w.Write(o.buf[from:s.at])
		_, _ = w.Write(s.data)
		from = s.at
	}
	_, _ = w.Write(o.buf[from:])
	return w.Flush()
}

func (o *output) reset() {
	for _, s := range o.spans {
		s.block.Release()
	}
	clear(o.spans)
	if cap(o.buf) > maxKeptOutput {
		o.buf = nil
	}
	*o = output{buf: o.buf[:0], spans: o.spans[:0]}
}

// frame is a frame that has arrived. Its bytes last until its handler returns,
// unless that retains the block.
type frame struct {
	decoder
	kind  kind
	id    uint64
	block *store.Block
}

// frameConn is one end of a connection. Any goroutine may send without blocking, and
// whatever gathers during one write leaves in the next.
type frameConn struct {
	blocks *wal.Pool
	wake   store.Signal // of the writer

	mu     sync.Mutex
	out    output
	closed bool
}

func newFrameConn(blocks *wal.Pool) *frameConn {
	return &frameConn{blocks: blocks, wake: store.NewSignal()}
}

// compose lets add append frames, unless the connection has ended.
func (w *frameConn) compose(add func(*output)) bool {
	w.mu.Lock()
	open := !w.closed
	if open {
		add(&w.out)
	}
	w.mu.Unlock()
	w.wake.Wake()
	return open
}

// send sends a frame whose body is numbers.
func (w *frameConn) send(k kind, id uint64, numbers ...uint64) {
	w.compose(func(o *output) {
		m := o.begin(k, id)
		o.buf = codec.AppendUvarints(o.buf, numbers...)
		o.end(m)
	})
}

// reply answers a call with err or, if that is nil, with what result appends.
func (w *frameConn) reply(id uint64, err error, result func(*output)) {
	w.compose(func(o *output) {
		m := o.begin(kindReply, id)
		o.buf = appendStatus(o.buf, err)
		if err == nil && result != nil {
			result(o)
		}
		o.end(m)
	})
}

// run carries frames until conn fails, ctx ends or handle returns an error, and
// returns why. The writer calls beforeWrite, unless that is nil, each time it wakes.
func (w *frameConn) run(ctx context.Context, conn net.Conn, handle func(*frame) error, beforeWrite func()) error {
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { conn.Close() })
	var writer sync.WaitGroup
	writer.Go(func() {
		defer cancel()
		socket := bufio.NewWriterSize(conn, socketBufferSize)
		_ = w.write(ctx, beforeWrite, func(o *output) error { return o.writeTo(socket) }) // the read fails too
	})
	err := w.read(conn, handle)
	cancel()
	writer.Wait()
	w.close()
	return err
}

func (w *frameConn) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	w.out.reset()
	w.out = output{}
}

// write passes send whatever has gathered, until that fails or ctx ends.
func (w *frameConn) write(ctx context.Context, beforeWrite func(), send func(*output) error) error {
	defer context.AfterFunc(ctx, w.wake.Wake)()
	var taken output
	for {
		<-w.wake
		if err := ctx.Err(); err != nil {
			return err
		}
		if beforeWrite != nil {
			beforeWrite()
		}
		w.mu.Lock()
		taken, w.out = w.out, taken
		w.mu.Unlock()
		err := send(&taken)
		taken.reset()
		if err != nil {
			return err
		}
	}
}

func (w *frameConn) read(conn net.Conn, handle func(*frame) error) error {
	socket := bufio.NewReaderSize(conn, socketBufferSize)
	var f frame
	for {
		header, err := socket.Peek(peer.FrameHeaderSize)
		if err != nil {
			return err
		}
		size := binary.BigEndian.Uint32(header)
		if size > maxFrameSize {
			return errMalformed
		}
		f = frame{block: w.blocks.Get(int(size))}
		payload, err := peer.ReadFrame(socket, f.block.Data, int(size))
		if err == nil {
			f.decoder = newDecoder(payload)
			err = f.dispatch(handle)
		}
		f.block.Release()
		f = frame{}
		if err != nil {
			return err
		}
	}
}

func (f *frame) dispatch(handle func(*frame) error) error {
	f.kind, f.id = kind(f.UpTo(math.MaxUint8)), f.Uvarint()
	if f.Err() != nil {
		return f.Err()
	}
	if err := handle(f); err != nil {
		return err
	}
	return f.Err()
}

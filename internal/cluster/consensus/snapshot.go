package consensus

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http/httputil"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/stowmq/stowmq/internal/cluster/peer"
)

// A snapshot has a connection to itself. The sender writes a MsgSnap as a frame,
// then the machine's bytes in HTTP's chunked coding, whose explicit end tells a
// whole snapshot from a cut one. The receiver answers with one byte.
const (
	snapshotBuffer    = 64 << 10
	maxSnapshotHeader = 64 << 10
	snapshotStall     = 30 * time.Second
)

// patientConn gives up on a peer that makes no progress for snapshotStall.
type patientConn struct{ net.Conn }

func (c patientConn) Read(b []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(snapshotStall)) // fails only if the read will
	return c.Conn.Read(b)
}

func (c patientConn) Write(b []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(snapshotStall)) // fails only if the write will
	return c.Conn.Write(b)
}

// await runs f on the worker and waits for it. It fails if the replica has halted.
func (g *Group) await(f func()) error {
	result := make(chan error, 1)
	g.Do(func() {
		if g.fault == nil {
			g.guard(f)
		}
		result <- g.fault
	})
	return <-result
}

// sendSnapshot carries out Raft's request, on a goroutine of its own.
func (g *Group) sendSnapshot(request *pb.Message) {
	outcome := raft.SnapshotFinish
	if err := g.streamSnapshot(request); errors.Is(err, ErrDamaged) {
		g.Do(func() { g.halt(err) })
	} else if err != nil {
		outcome = raft.SnapshotFailure
		g.logger.Debug("A snapshot was not delivered", "to", ReplicaID(request.GetTo()).String(), "error", err)
	}
	g.whileRunning(func() { g.node.ReportSnapshot(request.GetTo(), outcome) })
}

func (g *Group) streamSnapshot(request *pb.Message) error {
	select {
	case g.host.snapshotSlots <- struct{}{}:
		defer func() { <-g.host.snapshotSlots }()
	case <-g.ctx.Done():
		return ErrStopped
	}
	// The state is captured only now, so a snapshot that waits its turn holds no memory.
	to := ReplicaID(request.GetTo())
	var header Message
	var write func(io.Writer) error
	err := g.await(func() {
		if g.role == raft.StateLeader && g.log.hard.Term == request.GetTerm() {
			request.Snapshot, _ = g.log.Snapshot()
			header, write = g.message(to, kindRaft, request), g.machine.Snapshot()
		}
	})
	if err != nil || write == nil {
		return ErrNotLeader
	}
	frame, err := header.appendFrame(nil)
	if err != nil {
		return err
	}
	conn, err := g.host.transport.Dial(g.ctx, to.Node())
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(g.ctx, func() { conn.Close() })()
	return writeSnapshot(patientConn{conn}, frame, write)
}

func writeSnapshot(conn io.ReadWriter, header []byte, write func(io.Writer) error) error {
	out := bufio.NewWriterSize(conn, snapshotBuffer)
	if _, err := out.Write(header); err != nil {
		return err
	}
	chunks := httputil.NewChunkedWriter(out)
	if err := write(chunks); err != nil {
		return err
	}
	if err := errors.Join(chunks.Close(), out.Flush()); err != nil {
		return err
	}
	_, err := io.ReadFull(conn, make([]byte, 1))
	return err
}

// ServeSnapshot receives a snapshot from a connection that Transport.Dial made, and closes it.
func (h *Host) ServeSnapshot(conn net.Conn) {
	defer conn.Close()
	if err := h.receiveSnapshot(patientConn{conn}); err != nil {
		h.logger.Debug("A snapshot was not received", "error", err)
	}
}

func (h *Host) receiveSnapshot(conn net.Conn) error {
	in := bufio.NewReaderSize(conn, snapshotBuffer)
	frame, err := peer.ReadFrame(in, nil, maxSnapshotHeader)
	if err != nil {
		return err
	}
	m, err := parseMessage(frame, pb.MsgSnap)
	if err != nil || m.kind != kindRaft {
		return errors.Join(err, errMalformed)
	}
	g := h.addressee(m)
	if g == nil || !g.restoring.CompareAndSwap(false, true) {
		return fmt.Errorf("replica %v of group %d is absent or busy", m.to, m.group)
	}
	defer g.restoring.Store(false)
	defer context.AfterFunc(g.ctx, func() { conn.Close() })()
	if err := g.await(g.stir); err != nil {
		return err
	}

	chunks := httputil.NewChunkedReader(in)
	staged, err := g.machine.Restore(chunks)
	if errors.Is(err, ErrCannotApply) {
		g.Do(func() { g.halt(fmt.Errorf("a snapshot: %w", err)) })
	}
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, chunks)
	if err != nil {
		g.Do(staged.Discard)
		return err
	}
	if err := g.offer(m.raft, staged); err != nil {
		return err
	}
	_, err = conn.Write([]byte{1})
	return err
}

// offer lets Raft decide whether a staged snapshot is still of use.
func (g *Group) offer(m *pb.Message, staged Staged) error {
	installed := false
	err := g.await(func() {
		defer func() { installed, g.staged = g.staged == nil, nil }()
		g.staged = staged
		g.stepRaft(m)
		g.drainReady()
	})
	if !installed {
		g.Do(staged.Discard)
	}
	return err
}

package remote

import (
	"context"
	"errors"
	"log/slog"
	"net"

	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/lazyqueue"
	"github.com/stowmq/stowmq/wal"
)

// Server offers a host's queues to the cluster.
type Server struct {
	node   *peer.Node
	host   Host
	log    *slog.Logger
	blocks wal.Pool
}

// Serve offers the host's queues to the cluster until node is closed. By then
// all that was out with consumers has been requeued.
func Serve(node *peer.Node, host Host, log *slog.Logger) *Server {
	s := &Server{node: node, host: host, log: log}
	node.Handle(publishService, s.servePublishes)
	node.Handle(consumeService, s.serveConsumers)
	return s
}

// serverEnd is the server's end of either kind of connection.
type serverEnd struct {
	conn        *frameConn
	handle      func(*frame) error
	beforeWrite func() // may be nil
	finish      func() // follows the end of the connection
}

func (s *Server) servePublishes(conn net.Conn, from peer.Identity) {
	s.serve(s.newPublishEnd(from.Number), conn, from)
}

func (s *Server) serveConsumers(conn net.Conn, from peer.Identity) {
	s.serve(s.newConsumeEnd(context.Background()), conn, from)
}

func (s *Server) serve(end serverEnd, conn net.Conn, from peer.Identity) {
	logIfMalformed(s.log, from.Number, end.conn.run(context.Background(), conn, end.handle, end.beforeWrite))
	end.finish()
}

// logIfMalformed reports the one end of a connection that package peer does not.
func logIfMalformed(log *slog.Logger, node uint32, err error) {
	if errors.Is(err, errMalformed) {
		log.Error("Dropped a cluster connection", "node_number", node, "error", err)
	}
}

// publishServer is the server's end of a publish connection. It belongs to the reader.
type publishServer struct {
	host     Host
	peer     uint32
	wire     *frameConn
	messages []codec.Message
	// bouncing holds the queues of which a batch was turned away. Those behind it
	// must be too, or they would overtake it, until the client says that it knows.
	bouncing map[uint64]error
}

func (s *Server) newPublishEnd(from uint32) serverEnd {
	in := &publishServer{host: s.host, peer: from, wire: newFrameConn(&s.blocks), bouncing: make(map[uint64]error)}
	return serverEnd{conn: in.wire, handle: in.handle, finish: func() {}}
}

func (s *publishServer) handle(f *frame) error {
	defer func() { clear(s.messages) }()
	switch f.kind {
	case kindPublish, kindStampedPublish:
		var stamp Stamp
		if f.kind == kindStampedPublish {
			stamp = f.stamp(s.peer)
		}
		queue := f.Uvarint()
		s.messages = f.messages(s.messages[:0])
		if f.Err() == nil {
			s.publish(f.id, queue, stamp)
		}
	case kindSend:
		to := f.address()
		s.messages = f.messages(s.messages[:0])
		if f.Err() == nil {
			s.host.Receive(to, s.messages, s.completion(f.id))
		}
	case kindResume:
		delete(s.bouncing, f.id)
	default:
		return errMalformed
	}
	return nil
}

func (s *publishServer) publish(call, queue uint64, stamp Stamp) {
	err := s.bouncing[queue]
	if err == nil {
		var served Served
		served, err = s.host.Resolve(queue)
		if err == nil {
			if served.Publish(stamp, s.messages, s.completion(call)) {
				return
			}
			err = &NotHereError{}
		}
	}
	if isNotHere(err) {
		s.bouncing[queue] = err
	}
	s.wire.reply(call, err, nil)
}

func (s *publishServer) completion(call uint64) Completion {
	return func(refused []int, err error) {
		// It is too late to have the batch sent again, or to say that the queue is gone:
		// later batches may have been taken, and a retired core may just have moved.
		if isNotHere(err) || errors.Is(err, lazyqueue.ErrDeleted) {
			err = ErrLost
		}
		s.wire.reply(call, err, func(o *output) {
			for _, i := range refused {
				o.buf = codec.AppendUvarints(o.buf, uint64(i))
			}
		})
	}
}

func isNotHere(err error) bool {
	_, ok := errors.AsType[*NotHereError](err)
	return ok
}

package remote

import (
	"context"
	"errors"
	"log/slog"
	"net"

	"github.com/stowmq/stowmq/internal/cluster/link"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/lazyqueue"
	"github.com/stowmq/stowmq/wal"
)

// server offers a host's queues to the cluster.
type server struct {
	host   Host
	log    *slog.Logger
	blocks wal.Pool
}

// Serve offers the host's queues to the cluster until node is closed. By then
// all that was out with consumers has been requeued.
func Serve(node *link.Node, host Host, log *slog.Logger) {
	s := &server{host: host, log: log}
	node.Handle(publishService, s.servePublishes)
	node.Handle(consumeService, s.serveConsumers)
}

// logIfMalformed reports the one end of a connection that the link does not.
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

func (s *server) servePublishes(conn net.Conn, peer link.Peer) {
	in := &publishServer{host: s.host, peer: peer.Number, wire: newFrameConn(&s.blocks), bouncing: make(map[uint64]error)}
	logIfMalformed(s.log, peer.Number, in.wire.run(context.Background(), conn, in.handle, nil))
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

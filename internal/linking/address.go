package linking

import (
	"context"
	"errors"
	"sync"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/amqp10/amqp10client"
	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/clientsock"
	"github.com/stowmq/stowmq/internal/model/links"
)

// addressEnd is a linkEnd over AMQP 1.0: a connection with one link to or from an address.
type addressEnd struct {
	uri          links.URI
	socketConfig clientsock.Config
	linkConfig   amqp10client.Config
	// side is nil until the relay has begun. Nothing is read before that.
	side  addressSide
	close func() error

	// These are replaced by attach, while no goroutine reads. mu guards link, and the side's own state.
	socket *clientsock.Socket
	mu     sync.Mutex
	link   *amqp10client.Link
	spare  []byte
}

// addressSide is the source or the destination of an addressEnd. Its methods are called with the end's lock, but for wakeRelay.
type addressSide interface {
	amqp10client.Handler
	// endRead follows the frames that were read together. No more is read until a channel that it returns is closed.
	endRead() (resume <-chan struct{})
	// finish precedes the close.
	finish()
	wakeRelay()
}

// connectAddress attaches a link with the given role, address and name.
func (l *runningLink) connectAddress(ctx context.Context, uri links.URI, cfg amqp10client.Config) (*addressEnd, error) {
	socket, err := l.socketTo(uri)
	if err != nil {
		return nil, err
	}
	cfg.Hostname, cfg.User, cfg.Password, cfg.Mechanisms = uri.Hostname, uri.User, uri.Password, uri.Mechanisms
	cfg.IdleTimeout, cfg.MaxMessage = uri.Heartbeat, l.manager.MaxMessageSize+amqp.MaxSectionsSize
	e := &addressEnd{uri: uri, socketConfig: socket, linkConfig: cfg}
	e.close = sync.OnceValue(e.sayGoodbye)
	return e, e.attach(ctx)
}

func (e *addressEnd) attach(ctx context.Context) error {
	var socket *clientsock.Socket
	var link *amqp10client.Link
	err := clientsock.Dial(ctx, e.socketConfig, func(s *clientsock.Socket) (err error) {
		socket = s
		link, err = amqp10client.Attach(s.Direct(), &e.linkConfig)
		return err
	})
	if err == nil {
		e.socket, e.link = socket, link
	}
	return err
}

// start follows each attach.
func (e *addressEnd) start(side addressSide) {
	e.side = side
	e.socket.Start(clientsock.Protocol{
		Read: e.read, Written: side.wakeRelay,
		Heartbeat: []byte(amqp10.EmptyFrame), SendEvery: e.link.Heartbeat, Patience: 2 * e.uri.Heartbeat,
	})
}

func (e *addressEnd) read() {
	var err error
	for err == nil {
		err = e.socket.Fill()
		if err == nil {
			err = e.takeFrames()
		}
	}
	if errors.Is(err, amqp10client.ErrClosed) {
		err = clientsock.ErrClosed
	}
	e.socket.Fail(err)
	e.side.wakeRelay()
}

func (e *addressEnd) takeFrames() error {
	e.mu.Lock()
	unread := e.socket.Unread()
	rest, err := e.link.Read(unread, e.side)
	e.socket.Consume(len(unread) - len(rest))
	e.flush()
	resume := e.side.endRead()
	e.mu.Unlock()
	e.side.wakeRelay()
	if err == nil {
		e.socket.Pause(resume)
	}
	return err
}

// flush passes the link's output to the socket, and returns where it ends there. It needs mu.
func (e *addressEnd) flush() uint64 {
	frames := e.link.Output(e.spare)
	e.spare = frames
	if cap(frames) > 2*maxUnsent {
		e.spare = nil
	}
	return e.socket.Write(func(out []byte) []byte { return append(out, frames...) })
}

func (e *addressEnd) sayGoodbye() error {
	if e.side == nil {
		e.socket.Fail(clientsock.ErrClosed) // it has carried no message
		return nil
	}
	e.mu.Lock()
	e.side.finish()
	e.link.Close()
	e.flush()
	e.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), stopGrace)
	defer cancel()
	return e.socket.AwaitClose(ctx)
}

func (e *addressEnd) URI() links.URI { return e.uri }
func (e *addressEnd) Close() error   { return e.close() }

func (e *addressEnd) newSource(r *relayRoute) source {
	return &addressSource{end: e, route: r, arrivals: arrivals{window: remoteWindow{all: r.windows}}}
}

func (e *addressEnd) newDestination() mover.Destination { return &addressDestination{end: e} }

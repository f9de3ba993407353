package amqp10

import (
	"cmp"
	"log/slog"
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
	wire "github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/front/endpoint"
)

// maxLinkName is the most bytes of a link's name.
const maxLinkName = 1024

// link is an *incomingLink or an *outgoingLink.
type link interface {
	endpoint.ChannelProtocol
	common() *linkEnd
	// attach finds the link's node, and then calls accept or refuse. The request is its own.
	attach(request *wire.Attach)
	handleFlow(flow *wire.Flow)
	// dropReserved lets go of what it has reserved memory for. Closing ends the reservation, and the client may never answer the detach.
	dropReserved()
}

// linkEnd is what the broker's end of a link has in either direction.
type linkEnd struct {
	*endpoint.Channel
	session *session
	name    string
	handle  uint32
	// address is that of the broker's node.
	address               string
	credit, deliveryCount uint32

	// isEnding is set once either side has begun to detach it, and the others as each has done so.
	isEnding, brokerDetached, clientDetached bool
}

func (l *linkEnd) common() *linkEnd { return l }

func (s *session) handleAttach(f *wire.Frame) error {
	var request wire.Attach
	if err := request.Decode(f.Fields.Clone()); err != nil { // it outlives the read
		return err
	}
	switch {
	case request.Handle > handleMax:
		return wire.Errorf(wire.ResourceLimitExceeded, "handle %d is above the handle-max of %d", request.Handle, handleMax)
	case s.links[request.Handle] != nil:
		return wire.Errorf(wire.HandleInUse, "handle %d is already in use", request.Handle)
	case len(request.Name) > min(maxLinkName, s.conn.maxOutgoingFrame-errorOverhead): // a refusal would have to repeat it
		return wire.Errorf(wire.InvalidField, "a link's name of %d bytes is too long", len(request.Name))
	}
	var l link = &incomingLink{}
	if request.Role == wire.Receiver {
		l = &outgoingLink{}
	}
	end := l.common()
	*end = linkEnd{Channel: s.OpenLink(l), session: s, name: request.Name, handle: request.Handle}
	s.links[request.Handle] = l
	switch {
	case request.Coordinator:
		end.refuse(&request, wire.Errorf(wire.NotImplemented, "transactions are not supported over AMQP 1.0"))
	case request.SettleSecond:
		end.refuse(&request, wire.Errorf(wire.NotImplemented, "rcv-settle-mode second is not supported"))
	default:
		l.attach(&request)
	}
	return nil
}

// accept answers a request with the termini and the settle mode that the link has left in it.
// It returns false if it has had to refuse after all.
func (l *linkEnd) accept(request *wire.Attach, maxMessageSize uint64) bool {
	s := l.session
	answer := wire.Attach{
		Name: l.name, Handle: l.handle, Role: !request.Role, SettleMode: request.SettleMode,
		Source: request.Source, Target: request.Target, MaxMessageSize: maxMessageSize,
	}
	if l.address == managementAddress {
		answer.Properties = request.Properties // which say that it is one of a pair
	}
	frame := answer.AppendFrame(nil, s.channel)
	if len(frame) > s.conn.maxOutgoingFrame {
		l.refuse(request, wire.Errorf(wire.FrameSizeTooSmall, "the answer to this attach needs a frame of %d bytes", len(frame)))
		return false
	}
	out := s.conn.socket.Out()
	*out = append(*out, frame...)
	return true
}

// refuse answers a request without termini, and detaches the link.
func (l *linkEnd) refuse(request *wire.Attach, err error) {
	answer := wire.Attach{Name: l.name, Handle: l.handle, Role: !request.Role, SettleMode: request.SettleMode}
	out := l.session.conn.socket.Out()
	*out = answer.AppendFrame(*out, l.session.channel)
	l.fail(err)
}

func (s *session) handleDetach(f *wire.Frame) error {
	var detach wire.Detach
	if err := detach.Decode(f.Fields); err != nil {
		return err
	}
	l, err := s.link(detach.Handle)
	if err != nil {
		return err
	}
	end := l.common()
	end.clientDetached = true
	end.detach(detach.Closed, nil)
	end.removeIfDetached()
	return nil
}

// fail detaches the link with an error.
func (l *linkEnd) fail(err error) {
	if s := l.session; !l.isEnding && !s.ended {
		s.conn.port.Log(slog.LevelInfo, "Detaching link", "channel", s.channel, "link", l.name, "reason", s.conn.explain(err).Error())
		l.detach(true, err)
	}
}

// detach tells the client once the link's publishes are answered and its outcomes durable.
func (l *linkEnd) detach(closed bool, reason error) {
	if l.isEnding {
		return
	}
	l.isEnding = true
	s := l.session
	if s.isClosing { // which has closed the link, and ends it with no detach
		return
	}
	s.links[l.handle].dropReserved()
	l.Close(func(err error) {
		s.afterBacklog(func() {
			detach := wire.Detach{Handle: l.handle, Closed: closed, Error: s.conn.explain(cmp.Or(reason, err))}
			out := s.conn.socket.Out()
			*out = detach.AppendFrame(*out, s.channel)
			l.brokerDetached = true
			l.removeIfDetached()
		})
	})
}

func (l *linkEnd) removeIfDetached() {
	s := l.session
	if l.brokerDetached && l.clientDetached {
		delete(s.links, l.handle)
		s.recent = nil
		s.outgoing = slices.DeleteFunc(s.outgoing, func(other *outgoingLink) bool { return other.common() == l })
	}
}

func (l *linkEnd) sendFlow(drain bool) {
	l.session.sendFlow(wire.Flow{Handle: wire.Some(l.handle), DeliveryCount: wire.Some(l.deliveryCount), LinkCredit: wire.Some(l.credit), Drain: drain})
}

// Fail implements endpoint.ChannelProtocol.
func (l *linkEnd) Fail(reason *amqp.Error) { l.fail(reason) }

// ConsumerCancelled implements endpoint.ChannelProtocol.
func (l *linkEnd) ConsumerCancelled(string) {
	l.fail(wire.Errorf(wire.ResourceDeleted, "the queue of '%s' has been deleted, or may no longer be read", l.address))
}

package amqp10

import (
	"log/slog"
	"math"

	wire "github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/front/endpoint"
)

const (
	// handleMax is the highest handle of a session's links.
	handleMax = 255
	// incomingWindow is how many transfer frames a client may have on their way. It is renewed as they
	// are read, since the endpoint holds a client back by not reading.
	incomingWindow = 1 << 16
	// outgoingWindow is announced only: the broker sets itself no such limit.
	outgoingWindow = math.MaxInt32
)

// session is one AMQP session.
type session struct {
	// Channel is nil if the session was refused.
	*endpoint.Channel
	conn    *connection
	channel uint16
	// isClosing is set once the client's end has come, and ended once the broker has nothing more to send.
	isClosing, ended bool

	links  map[uint32]link
	recent *incomingLink // spares most transfers the lookup
	// outgoing has the links that deliver, with the one that was last answered first.
	outgoing []*outgoingLink

	// These count transfer frames.
	nextIncomingID, incomingWindow       uint32
	nextOutgoingID, remoteIncomingWindow uint32
	remoteOutgoingWindow                 uint32

	// lastSent is the tag of the last delivery that has begun to be sent. Its id is one less.
	lastSent uint64
	backlog  backlog
}

func (c *connection) begin(f *wire.Frame) error {
	var begin wire.Begin
	if err := begin.Decode(f.Fields); err != nil {
		return err
	}
	switch {
	case int(f.Channel) >= c.port.ChannelMax:
		return wire.Errorf(wire.FramingError, "channel %d is above the channel-max of %d", f.Channel, c.port.ChannelMax-1)
	case begin.RemoteChannel.Set:
		return wire.Errorf(wire.IllegalState, "the begin on channel %d answers none of the broker's", f.Channel)
	}
	s := &session{
		conn: c, channel: f.Channel, links: make(map[uint32]link),
		nextIncomingID: begin.NextOutgoingID, incomingWindow: incomingWindow,
		remoteIncomingWindow: begin.IncomingWindow, remoteOutgoingWindow: begin.OutgoingWindow,
	}
	if c.sessions == nil {
		c.sessions = make(map[uint16]*session)
	}
	c.sessions[f.Channel] = s
	answer := wire.Begin{RemoteChannel: wire.Some(uint32(f.Channel)), IncomingWindow: incomingWindow, OutgoingWindow: outgoingWindow, HandleMax: handleMax}
	out := c.socket.Out()
	*out = answer.AppendFrame(*out, f.Channel)

	var err error
	s.Channel, err = c.endpoint.OpenChannel(f.Channel, nil) // only its links publish and consume
	if err != nil {
		s.fail(err)
	}
	return nil
}

func (s *session) handleFrame(f *wire.Frame, input int) {
	if s.ended {
		if f.Kind == wire.DescriptorEnd {
			s.remove()
		}
		return
	}
	if s.StallIfBusy() {
		return
	}
	var err error
	switch f.Kind {
	case wire.DescriptorTransfer:
		err = s.handleTransfer(f, input)
	case wire.DescriptorDisposition:
		err = s.handleDisposition(f)
	case wire.DescriptorFlow:
		err = s.handleFlow(f)
	case wire.DescriptorAttach:
		err = s.handleAttach(f)
	case wire.DescriptorDetach:
		err = s.handleDetach(f)
	case wire.DescriptorEnd:
		s.isClosing = true
		s.Close(func(err error) {
			s.sendEnd(err)
			s.remove()
		})
	default:
		err = wire.Errorf(wire.IllegalState, "unexpected performative %#x in a session", uint64(f.Kind))
	}
	if err != nil {
		s.fail(err)
	}
}

func (s *session) link(handle uint32) (link, error) {
	l := s.links[handle]
	if l == nil {
		return nil, wire.Errorf(wire.UnattachedHandle, "no link has the handle %d", handle)
	}
	return l, nil
}

func (s *session) handleTransfer(f *wire.Frame, input int) error {
	var t wire.Transfer
	if err := t.Decode(f.Fields); err != nil {
		return err
	}
	if s.recent == nil || s.recent.handle != t.Handle {
		l, err := s.link(t.Handle)
		if err != nil {
			return err
		}
		s.recent, _ = l.(*incomingLink)
		if s.recent == nil {
			l.common().fail(wire.Errorf(wire.IllegalState, "a transfer has come from the receiver of a link"))
		}
	}
	if l := s.recent; l != nil && !l.isEnding {
		l.take(&t, f.Payload, input)
	}
	if s.conn.stalled() {
		return nil
	}
	s.nextIncomingID++
	if s.incomingWindow > 0 { // or else it was on its way when an alarm shut the window
		s.incomingWindow--
		if s.incomingWindow == incomingWindow/2 {
			s.sendFlow(wire.Flow{})
		}
	}
	return nil
}

func (s *session) handleFlow(f *wire.Frame) error {
	var flow wire.Flow
	if err := flow.Decode(f.Fields); err != nil {
		return err
	}
	s.remoteOutgoingWindow = flow.OutgoingWindow
	s.remoteIncomingWindow = wire.Remaining(flow.IncomingWindow, flow.NextIncomingID.Value, s.nextOutgoingID)
	s.sendBacklog()
	if !flow.Handle.Set {
		if flow.Echo {
			s.sendFlow(wire.Flow{})
		}
		return nil
	}
	l, err := s.link(flow.Handle.Value)
	if err == nil && !l.common().isEnding {
		l.handleFlow(&flow)
	}
	return err
}

// sendFlow adds the session's state to that of a link, if there is one, and renews the window unless it is to be shut.
func (s *session) sendFlow(flow wire.Flow) {
	if s.ended {
		return
	}
	s.incomingWindow = incomingWindow
	if s.mustWait() {
		s.incomingWindow = 0
	}
	flow.NextIncomingID, flow.IncomingWindow = wire.Some(s.nextIncomingID), s.incomingWindow
	flow.NextOutgoingID, flow.OutgoingWindow = s.nextOutgoingID, outgoingWindow
	out := s.conn.socket.Out()
	*out = flow.AppendFrame(*out, s.channel)
}

// sendDisposition settles the deliveries from first to last, in which the broker has the given role.
func (s *session) sendDisposition(role wire.Role, first, last uint32, outcome wire.State) {
	if !s.ended {
		d := wire.Disposition{Role: role, First: first, Last: last, Settled: true, State: outcome}
		out := s.conn.socket.Out()
		*out = d.AppendFrame(*out, s.channel)
	}
}

// fail ends the session with an error. It keeps its channel until the client has answered.
func (s *session) fail(err error) {
	s.conn.port.Log(slog.LevelInfo, "Ending session", "channel", s.channel, "reason", s.conn.explain(err).Error())
	if s.Channel != nil {
		s.Abort()
	}
	s.sendEnd(err)
}

func (s *session) sendEnd(err error) {
	if !s.ended {
		s.markEnded()
		out := s.conn.socket.Out()
		*out = (&wire.End{Error: s.conn.explain(err)}).AppendFrame(*out, s.channel)
	}
}

// markEnded has the session send nothing more, and drops its links. The endpoint has closed it, or is about to.
func (s *session) markEnded() {
	s.ended = true
	s.links, s.recent, s.outgoing = nil, nil, nil
	s.discardBacklog()
}

func (s *session) remove() {
	delete(s.conn.sessions, s.channel)
	s.conn.recent = nil
}

package amqp10

import (
	wire "github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/store"
)

// This file sends the messages that need several frames, or have to wait for the client's session window.

const (
	// maxBacklogForReplies is the size of backlog at which direct replies are dropped.
	maxBacklogForReplies = 8 << 20
	// maxConnectionBacklog is the size of all a connection's backlogs at which none of its sessions takes
	// more messages. Without it, a client could hold a backlog on each of its thousands of sessions.
	maxConnectionBacklog = 64 << 20
	// framingStep is about the most of a message that is framed at a time.
	framingStep = 256 << 10
)

// parts is a payload that lies in several places.
type parts [3][]byte

func (p *parts) size() int { return len(p[0]) + len(p[1]) + len(p[2]) }

// cut removes the first size bytes, or all if there are fewer, and returns them.
func (p *parts) cut(size int) (front parts) {
	for i, part := range p {
		n := min(size, len(part))
		front[i], p[i], size = part[:n], part[n:], size-n
	}
	return front
}

// outgoingMessage is a message, or a stretch of one, that has yet to be framed. It implements netio.Source.
type outgoingMessage struct {
	link  *outgoingLink
	tag   uint64
	parts parts
	// block is where the parts lie, unless it is nil.
	block *store.Block
	// isBegun is set if the message has frames before these, and isCut if it has frames after them.
	isBegun, isCut bool
}

// framePayload is how much of a message each of its frames carries.
func (c *connection) framePayload() int { return c.maxOutgoingFrame - wire.MaxTransferOverhead }

// Next implements netio.Source.
func (m *outgoingMessage) Next(dst []byte) ([]byte, bool) {
	for limit := len(dst) + framingStep; m.parts.size() > 0 && len(dst) < limit; m.isBegun = true {
		start, payload := len(dst), m.parts.cut(m.link.session.conn.framePayload())
		dst = m.link.appendTransfer(dst, m.tag, !m.isBegun)
		if m.isCut || m.parts.size() > 0 {
			wire.SetMore(dst, len(dst))
		}
		dst = wire.EndFrame(append(append(append(dst, payload[0]...), payload[1]...), payload[2]...), start)
	}
	return dst, m.parts.size() == 0
}

// Close implements netio.Source.
func (m *outgoingMessage) Close() {
	if m.block != nil {
		m.block.Release()
	}
}

func (m *outgoingMessage) retain() {
	if m.block != nil {
		m.block.Retain()
	}
}

// backlog is what a session cannot send until its client opens the window.
type backlog struct {
	messages []*outgoingMessage
	bytes    int
	// then sends the frames that must not overtake the messages: at most a flow and a detach for each link.
	then []func()
}

func (b *backlog) isEmpty() bool { return len(b.messages) == 0 }

func (c *connection) isBacklogFull() bool { return c.backlogBytes >= maxConnectionBacklog }

// isHeldBack tells whether the session's links must leave their messages in the queues.
func (s *session) isHeldBack() bool { return !s.backlog.isEmpty() || s.conn.isBacklogFull() }

func (s *session) dropsReplies() bool {
	return s.backlog.bytes >= maxBacklogForReplies || s.conn.isBacklogFull()
}

// countBacklog adds to the size of the backlog. If that takes the connection over its
// limit, or back under it, all its sessions stop or go on.
func (s *session) countBacklog(bytes int) {
	c := s.conn
	wasFull := c.isBacklogFull()
	s.backlog.bytes += bytes
	c.backlogBytes += bytes
	if c.isBacklogFull() == wasFull || c.state != running {
		return
	}
	for _, other := range c.sessions {
		if other.isHeldBack() {
			other.passCredit()
		} else {
			other.resume()
		}
	}
}

func (s *session) discardBacklog() {
	for _, m := range s.backlog.messages {
		m.Close()
	}
	s.countBacklog(-s.backlog.bytes)
	s.backlog = backlog{}
}

// send sends a message as far as the window allows, and keeps the rest.
func (s *session) send(m *outgoingMessage) {
	b := &s.backlog
	wasEmpty := b.isEmpty()
	if wasEmpty && s.sendFrames(m) {
		return
	}
	m.retain()
	b.messages = append(b.messages, m)
	s.countBacklog(m.parts.size())
	if wasEmpty {
		s.passCredit()
	}
}

func (s *session) passCredit() {
	for _, l := range s.outgoing {
		l.passCredit()
	}
}

// sendFrames sends those of a message that the window has room for, and tells whether they were all.
func (s *session) sendFrames(m *outgoingMessage) bool {
	each := s.conn.framePayload()
	frames := min(uint32((m.parts.size()+each-1)/each), s.remoteIncomingWindow)
	if frames == 0 {
		return false
	}
	stretch := *m
	stretch.parts = m.parts.cut(int(frames) * each)
	stretch.isCut, m.isBegun = m.parts.size() > 0, true
	s.countSent(m.tag, frames)
	if stretch.parts.size() > framingStep {
		// The socket takes it from the store's own copy, so that many slow consumers do not each buffer it.
		stretch.retain()
		s.conn.socket.Stream(&stretch)
	} else {
		out := s.conn.socket.Out()
		for done := false; !done; {
			*out, done = stretch.Next(*out)
		}
	}
	return !stretch.isCut
}

func (s *session) countSent(tag uint64, frames uint32) {
	s.lastSent = tag
	s.nextOutgoingID += frames
	s.remoteIncomingWindow -= frames
}

// sendBacklog follows a change of the window.
func (s *session) sendBacklog() {
	b := &s.backlog
	if b.isEmpty() {
		return
	}
	for !b.isEmpty() {
		m := b.messages[0]
		before := m.parts.size()
		isSent := s.sendFrames(m)
		s.countBacklog(m.parts.size() - before)
		if !isSent {
			return
		}
		m.Close()
		b.messages[0], b.messages = nil, b.messages[1:]
	}
	then := b.then
	*b = backlog{}
	for _, send := range then {
		send()
	}
	s.resume()
}

// resume takes up what the session's links have put off for a backlog.
func (s *session) resume() {
	s.passCredit()
	for _, l := range s.outgoing {
		l.sendReplies()
		if l.drain && l.credit > 0 && !l.isEnding {
			s.conn.endpoint.Post(func() { l.AwaitAvailable(l.endDrain) })
		}
	}
}

// afterBacklog calls send once the messages so far have been sent, unless the session ends first.
func (s *session) afterBacklog(send func()) {
	switch {
	case s.ended:
	case s.backlog.isEmpty():
		send()
	default:
		s.backlog.then = append(s.backlog.then, send)
	}
}

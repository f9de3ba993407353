package amqp10

import (
	"bytes"
	"slices"

	wire "github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/front/amqpmgmt"
)

// This file is the pair of links, of one name on one session, that carries management requests and their replies.

const (
	managementAddress = "/management"
	// maxWaitingReplies is how many replies may await credit. Some clients
	// send their first request before they have given any.
	maxWaitingReplies = 16
)

// takeRequest leaves the session busy until there is a reply, so its requests are served in order.
func (l *incomingLink) takeRequest(a arrival, payload []byte) error {
	s := l.session
	at := slices.IndexFunc(s.outgoing, func(other *outgoingLink) bool {
		return other.address == managementAddress && other.name == l.name && !other.isEnding
	})
	if at < 0 {
		return wire.Errorf(wire.PreconditionFailed, "no link named '%s' receives from %s", l.name, managementAddress)
	}
	pair := s.outgoing[at]
	if len(pair.replies) >= maxWaitingReplies {
		return wire.Errorf(wire.ResourceLimitExceeded, "%d replies await credit", maxWaitingReplies)
	}
	client, request := s.conn.endpoint.Client(), bytes.Clone(payload)
	var reply []byte
	s.Run(func() (fatal error) {
		reply, fatal = amqpmgmt.Serve(client, request)
		return fatal
	}, func(fatal error) {
		if fatal != nil {
			s.conn.fail(fatal)
			return
		}
		pair.reply(reply)
	})
	if !a.settled {
		s.sendDisposition(wire.Receiver, a.id, a.id, wire.State{Kind: wire.DescriptorAccepted})
	}
	return nil
}

// reply sends a reply, or keeps it until the link can.
func (l *outgoingLink) reply(payload []byte) {
	switch {
	case l.isEnding:
	case len(l.replies) == 0 && l.canReply():
		l.sendReply(payload)
	default:
		if err := l.Reserve(int64(len(payload))); err != nil {
			l.fail(err)
			return
		}
		l.replies = append(l.replies, payload)
	}
}

func (l *outgoingLink) canReply() bool { return l.credit > 0 && l.session.backlog.isEmpty() }

// sendReplies follows new credit or a wider window.
func (l *outgoingLink) sendReplies() {
	for len(l.replies) > 0 && l.canReply() {
		payload := l.replies[0]
		l.replies = slices.Delete(l.replies, 0, 1)
		l.Unreserve(int64(len(payload)))
		l.sendReply(payload)
	}
}

func (l *outgoingLink) sendReply(payload []byte) {
	l.spendCredit(1)
	l.session.send(&outgoingMessage{link: l, tag: l.TakeTags(1), parts: parts{payload}})
}

package amqp10

import (
	"maps"
	"slices"

	wire "github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/front/amqpport"
)

var settleModeNames = [...]string{wire.SendUnsettled: "unsettled", wire.SendSettled: "settled", wire.SendMixed: "mixed"}

// Sessions implements amqpport.Handler.
func (c *connection) Sessions() []amqpport.SessionInfo {
	infos := []amqpport.SessionInfo{}
	for _, channel := range slices.Sorted(maps.Keys(c.sessions)) {
		if s := c.sessions[channel]; !s.ended {
			infos = append(infos, s.describe())
		}
	}
	return infos
}

func (s *session) describe() amqpport.SessionInfo {
	info := amqpport.SessionInfo{
		Channel: s.channel, HandleMax: handleMax,
		NextIncomingID: s.nextIncomingID, IncomingWindow: s.incomingWindow, NextOutgoingID: s.nextOutgoingID,
		RemoteIncomingWindow: s.remoteIncomingWindow, RemoteOutgoingWindow: s.remoteOutgoingWindow,
		Incoming: []amqpport.IncomingLink{}, Outgoing: []amqpport.OutgoingLink{},
	}
	for _, handle := range slices.Sorted(maps.Keys(s.links)) {
		if s.links[handle].common().isEnding {
			continue
		}
		switch l := s.links[handle].(type) {
		case *incomingLink:
			described := amqpport.IncomingLink{
				LinkInfo: l.describe(uint64(l.maxMessageSize())), SettleMode: settleModeNames[l.settleMode], Unconfirmed: l.unconfirmed.count,
			}
			if l.address != "" {
				described.Target = new(l.address)
			}
			info.Incoming = append(info.Incoming, described)
		case *outgoingLink:
			info.Unsettled += l.Unacked()
			info.Outgoing = append(info.Outgoing, amqpport.OutgoingLink{
				LinkInfo: l.describe(l.maxMessageSize), Source: l.address, Queue: l.queue, SendSettled: l.NoAck, Unsettled: l.Unacked(),
				Filters: append([]amqpport.FilterInfo{}, l.filters...),
			})
		}
	}
	return info
}

func (l *linkEnd) describe(maxMessageSize uint64) amqpport.LinkInfo {
	return amqpport.LinkInfo{Handle: l.handle, Name: l.name, MaxMessageSize: maxMessageSize, DeliveryCount: l.deliveryCount, Credit: l.credit}
}

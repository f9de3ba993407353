package amqp10

import (
	"github.com/stowmq/stowmq/internal/amqp"
	wire "github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/front/endpoint"
)

// incomingCredit is how many messages of a link may be on their way or without an outcome.
const incomingCredit = 1 << 14

// incomingLink is a link on which the client sends.
type incomingLink struct {
	linkEnd
	settleMode wire.SenderSettleMode
	target     address
	// route is nil if each message has its own.
	route amqp.Route
	// lastTo is the last address that a message has named, and lastToRoute its route.
	lastTo      string
	lastToRoute amqp.Route

	// hasLostQueue is set once the queue that is its target has been found gone. The link is about to end.
	hasLostQueue bool

	partial     *partialMessage
	unconfirmed unconfirmed
}

// arrival is what a message's transfers say about it.
type arrival struct {
	id      uint32
	settled bool
}

// partialMessage is one that comes in several frames.
type partialMessage struct {
	arrival
	payload endpoint.Body
	// isWhole is set once it has its last frame, which a stall may yet leave unread.
	isWhole bool
}

func (l *incomingLink) attach(request *wire.Attach) {
	l.settleMode, l.deliveryCount = request.SettleMode, request.InitialDeliveryCount
	if request.Target == nil {
		l.refuse(request, wire.Errorf(wire.InvalidField, "Attach refused: a sender needs a target"))
		return
	}
	terminus := &request.Target.Terminus
	done := func(err error) {
		if err != nil {
			l.refuse(request, err)
		} else if l.accept(request, uint64(l.maxMessageSize())) {
			l.renewCredit()
		}
	}
	if !terminus.Dynamic && (terminus.Address == "" || terminus.Address == managementAddress) {
		l.address = terminus.Address
		done(nil)
		return
	}
	n, ok := newNode(l.session.conn.endpoint.Client(), terminus)
	err := checkDynamic(terminus)
	if !ok {
		err = errAddress("target", terminus.Address, "/queues/QUEUE, /exchanges/EXCHANGE or /exchanges/EXCHANGE/KEY")
	}
	if err != nil {
		done(err)
		return
	}
	l.prepare(n, terminus, n.prepareTarget, func(err error) {
		l.target = n.address
		if !n.keyIsSubject {
			l.route = n.appendRoute(nil)
		}
		done(err)
	})
}

func (l *incomingLink) maxMessageSize() int { return int(l.session.conn.port.Options.MaxMessageSize) }

// renewCredit gives more once half has been used and answered.
func (l *incomingLink) renewCredit() {
	if waiting := uint32(l.unconfirmed.count); l.credit+waiting <= incomingCredit/2 && !l.isEnding {
		l.credit = incomingCredit - waiting
		l.sendFlow(false)
	}
}

func (l *incomingLink) dropReserved() { l.partial = nil }

func (l *incomingLink) handleFlow(flow *wire.Flow) {
	// Its delivery-count is not taken over: only a drain lets a sender advance that, and the broker asks for none.
	if flow.Echo {
		l.sendFlow(false)
	}
}

// take handles a transfer, with which so much input begins. It may stall.
func (l *incomingLink) take(t *wire.Transfer, payload []byte, input int) {
	var err error
	if l.partial == nil {
		err = l.checkFirst(t, len(payload))
	}
	switch {
	case err != nil:
	case t.Aborted:
		l.endMessage()
	case l.partial == nil && !t.More:
		l.takeMessage(arrival{t.DeliveryID.Value, t.Settled}, payload, input)
	default:
		err = l.takePart(t, payload, input)
	}
	if err != nil {
		l.fail(err)
	}
}

func (l *incomingLink) checkFirst(t *wire.Transfer, size int) error {
	switch {
	case l.credit == 0:
		return wire.Errorf(wire.TransferLimitExceeded, "a message has come without link credit")
	case !t.DeliveryID.Set:
		return wire.Errorf(wire.InvalidField, "the first transfer of a message needs a delivery-id")
	case t.MessageFormat != 0:
		return wire.Errorf(wire.NotImplemented, "message-format %d is not supported", t.MessageFormat)
	case t.SettleSecond:
		return wire.Errorf(wire.NotImplemented, "rcv-settle-mode second is not supported")
	}
	return l.checkSize(size)
}

func (l *incomingLink) checkSize(size int) error {
	if limit := l.maxMessageSize(); size > limit {
		return wire.Errorf(wire.MessageSizeExceeded, "the message is larger than the limit of %d bytes", limit)
	}
	return nil
}

// takePart may stall.
func (l *incomingLink) takePart(t *wire.Transfer, piece []byte, input int) error {
	if l.partial == nil {
		if !l.MayPublish(input) {
			return nil
		}
		l.partial = &partialMessage{arrival: arrival{id: t.DeliveryID.Value}, payload: endpoint.Body{Size: l.maxMessageSize(), IsSizeLimit: true}}
	}
	p := l.partial
	if id := t.DeliveryID.Or(p.id); id != p.id {
		return wire.Errorf(wire.InvalidField, "delivery %d has begun before delivery %d has ended", id, p.id)
	}
	if !p.isWhole {
		if err := l.checkSize(p.payload.Len() + len(piece)); err != nil {
			return err
		}
		if err := l.Gather(&p.payload, piece); err != nil || l.session.conn.stalled() {
			return err
		}
		p.settled, p.isWhole = p.settled || t.Settled, !t.More
	}
	if p.isWhole {
		l.takeMessage(p.arrival, p.payload.Bytes(), p.payload.Len())
	}
	return nil
}

// takeMessage may stall.
func (l *incomingLink) takeMessage(a arrival, payload []byte, input int) {
	var err error
	if l.address == managementAddress {
		err = l.takeRequest(a, payload)
	} else {
		err = l.publish(a, payload, input)
	}
	if err == nil && l.session.conn.stalled() {
		return
	}
	l.endMessage()
	if err != nil {
		l.reject(a, err)
	}
}

// endMessage counts a message that has been taken, refused or aborted.
func (l *incomingLink) endMessage() {
	if l.partial != nil {
		l.Unreserve(l.partial.payload.Reserved())
		l.partial = nil
	}
	l.credit--
	l.deliveryCount++
	l.renewCredit()
}

// reject tells the client why a message was not taken. The link ends as well if that is the only way
// to tell, if its target has gone, or if the user has tried what is not permitted.
func (l *incomingLink) reject(a arrival, err error) {
	reason := l.session.conn.explain(err)
	if !a.settled {
		l.session.sendDisposition(wire.Receiver, a.id, a.id, wire.State{Kind: wire.DescriptorRejected, Error: reason})
	}
	if a.settled || reason.Condition == wire.UnauthorizedAccess || reason.Condition == wire.NotFound && l.address != "" {
		l.fail(reason)
	}
}

package amqp10

import (
	"slices"

	"github.com/stowmq/stowmq/confirm"
	"github.com/stowmq/stowmq/internal/amqp"
	wire "github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/front/amqpport"
	"github.com/stowmq/stowmq/internal/front/endpoint"
	"github.com/stowmq/stowmq/internal/model/message"
)

var outcomeNames = []string{"amqp:accepted:list", "amqp:rejected:list", "amqp:released:list", "amqp:modified:list"}

// outgoingLink is a link on which the client receives. It implements endpoint.Receiver.
type outgoingLink struct {
	linkEnd
	endpoint.Consumer
	queue       string
	readsStream bool
	filters     []amqpport.FilterInfo
	// maxMessageSize is the client's limit, or 0.
	maxMessageSize uint64
	// hasMetOversize is set once a message has been too large for that. The link is about to end.
	hasMetOversize bool
	// drain is what the client's last flow has said.
	drain bool
	// isFlowDue is set while a flow waits behind the session's backlog.
	isFlowDue bool
	// replies are those of the management node that await credit. They are reserved.
	replies [][]byte
}

func (l *outgoingLink) attach(request *wire.Attach) {
	source := request.Source
	if source == nil {
		l.refuse(request, wire.Errorf(wire.InvalidField, "Attach refused: a receiver needs a source"))
		return
	}
	l.Tag, l.NoAck, l.Credited = l.name, request.SettleMode == wire.SendSettled, true
	l.maxMessageSize = request.MaxMessageSize
	if priority, ok := request.Properties.Get("rabbitmq:priority").Int(); ok {
		l.Arguments.Set("x-priority", amqp.Int64(priority))
	}
	switch {
	case source.Dynamic && slices.Contains(source.Capabilities, volatileQueue):
		l.attachToReplies(request)
	case !source.Dynamic && source.Address == managementAddress:
		l.address, l.NoAck = managementAddress, true
		l.answer(request, nil)
	default:
		l.attachToQueue(request)
	}
}

func (l *outgoingLink) attachToReplies(request *wire.Attach) {
	l.Consume(broker.ReplyQueue, l, func(err error) {
		if err == nil {
			l.queue = l.ReplyAddress()
			l.address = amqp.QueueAddress(l.queue)
			request.Source.Address = l.address
		}
		l.answer(request, err)
	})
}

func (l *outgoingLink) attachToQueue(request *wire.Attach) {
	terminus := &request.Source.Terminus
	n, ok := newNode(l.session.conn.endpoint.Client(), terminus)
	err := checkDynamic(terminus)
	canBind := n.isVersion1 && n.exchange != "" && !n.keyIsSubject
	if !ok || !n.isDynamic && n.queue == "" && !canBind {
		err = errAddress("source", terminus.Address, "/queues/QUEUE")
	}
	if err == nil {
		err = l.takeFilters(request.Source)
	}
	if err != nil {
		l.refuse(request, err)
		return
	}
	l.prepare(n, terminus, n.prepareSource, func(err error) {
		if err != nil {
			l.refuse(request, err)
			return
		}
		l.queue = n.queue
		l.Consume(n.queue, l, func(err error) { l.answer(request, err) })
	})
}

// answer accepts or refuses a request. The source that it sends has what is in force.
func (l *outgoingLink) answer(request *wire.Attach, err error) {
	if err != nil {
		l.refuse(request, err)
		return
	}
	source := request.Source
	l.readsStream = l.ReadsStream()
	if l.readsStream {
		source.DistributionMode, l.filters = "copy", describeFilters(source.Filter)
	} else {
		source.DistributionMode, source.Filter = "move", wire.Value{}
	}
	source.DefaultOutcome, source.Outcomes = wire.State{Kind: wire.DescriptorReleased}, outcomeNames
	if l.accept(request, 0) {
		l.session.outgoing = append(l.session.outgoing, l)
	}
}

func (l *outgoingLink) dropReserved() { l.replies = nil }

func (l *outgoingLink) handleFlow(flow *wire.Flow) {
	if flow.LinkCredit.Set {
		l.credit = wire.Remaining(flow.LinkCredit.Value, flow.DeliveryCount.Value, l.deliveryCount)
	}
	l.drain = flow.Drain
	l.passCredit()
	l.sendReplies()
	if l.drain {
		l.AwaitAvailable(l.endDrain)
	} else if flow.Echo {
		l.sendState()
	}
}

// passCredit tells the queue how many more messages the link can take. That is none while the
// session is held back, so its backlog holds no more than was on its way by then.
func (l *outgoingLink) passCredit() {
	if l.session.isHeldBack() {
		l.SetCredit(0)
	} else {
		l.SetCredit(int(l.credit))
	}
}

// endDrain gives up the credit for which the queue has had no messages.
func (l *outgoingLink) endDrain() {
	switch {
	case !l.drain || l.isEnding:
	case l.credit > 0 && l.session.isHeldBack():
		// The queue may have more. The session starts the drain again when it resumes.
	default:
		l.WithdrawCredit()
		l.deliveryCount, l.credit = l.deliveryCount+l.credit, 0
		l.sendState()
	}
}

// sendState sends a flow, behind the transfers that its count includes.
func (l *outgoingLink) sendState() {
	if l.isFlowDue {
		return
	}
	l.isFlowDue = true
	l.session.afterBacklog(func() {
		l.isFlowDue = false
		if !l.isEnding {
			l.sendFlow(l.drain)
		}
	})
}

// Confirm implements endpoint.ChannelProtocol, for a link on which the client does not publish.
func (*outgoingLink) Confirm(confirm.Confirm) {}

// Return is like Confirm.
func (*outgoingLink) Return(uint64, *message.Message) {}

package amqp091

import (
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/front/endpoint"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/lazyqueue"
)

func (ch *channel) handleQos(m *amqp.BasicQos) error {
	if m.PrefetchSize != 0 {
		return amqp.Errorf(amqp.NotImplemented, "prefetch_size!=0 (%d)", m.PrefetchSize)
	}
	if m.Global {
		ch.SetSharedPrefetch(int(m.PrefetchCount))
	} else {
		ch.SetPrefetch(int(m.PrefetchCount))
		ch.SetSharedPrefetch(0) // as in RabbitMQ
	}
	ch.send(&amqp.BasicQosOk{})
	return nil
}

func (ch *channel) handleConsume(m *amqp.BasicConsume) {
	if m.ConsumerTag == "" {
		m.ConsumerTag = topology.GenerateName("amq.ctag-")
	}
	k := &consumer{channel: ch, Consumer: endpoint.Consumer{Tag: m.ConsumerTag, NoAck: m.NoAck, Exclusive: m.Exclusive, Arguments: m.Arguments}}
	ch.Consume(m.Queue, k, ch.answerWhenDone(m.ID(), m.NoWait, &amqp.BasicConsumeOk{ConsumerTag: k.Tag}))
}

// ConsumerCancelled implements endpoint.ChannelProtocol.
func (ch *channel) ConsumerCancelled(tag string) {
	if ch.conn.wantsCancel {
		ch.send(&amqp.BasicCancel{ConsumerTag: tag, NoWait: true})
	}
}

// handleSettlement takes a basic.ack, basic.nack or basic.reject.
func (ch *channel) handleSettlement(payload []byte) error {
	s, err := amqp.ParseSettlement(payload)
	if err != nil {
		return err
	}
	answer := lazyqueue.Ack
	switch {
	case !s.Rejected:
	case !s.Requeue:
		answer = lazyqueue.Reject
	case amqp.PeekMethod(payload) == amqp.IDBasicReject:
		answer = lazyqueue.Fail
	default:
		answer = lazyqueue.Requeue
	}
	return ch.Settle(s.DeliveryTag, s.Multiple, answer)
}

func (ch *channel) handleRecover(requeue, noWait bool) error {
	if !requeue {
		return amqp.Errorf(amqp.NotImplemented, "requeue=false")
	}
	ch.Recover()
	if !noWait {
		ch.send(&amqp.BasicRecoverOk{})
	}
	return nil
}

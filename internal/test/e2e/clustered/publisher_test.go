package clustered

import (
	"context"
	"net"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

const (
	// window is how many publishes may be unanswered, and a consumer's prefetch.
	window = 64
	// A publisher sends a burst at each pace, which leaves a small machine room for the nodes.
	burst     = 8
	pace      = 16 * time.Millisecond
	frameSize = 128 << 10
)

// publisher sends numbered messages on one connection. It reads the answers off
// the wire, because the library would hide one that came twice.
type publisher struct {
	net.Conn
	pipeline *pipeline
	id, node int
	stop     func()
	unparsed []byte // belongs to the library's reader

	orders      []order // by delivery tag, less one
	acks, nacks int
	// newest is when the latest confirmed message was sent.
	newest                 time.Time
	abandoned, mayBeNacked bool
}

func (p *pipeline) startPublisher(node int) {
	t, w := p.cluster.t, &publisher{pipeline: p, id: len(p.publishers), node: node}
	conn, err := amqp091.DialConfig(p.cluster.nodes[node].URL, amqp091.Config{
		FrameSize: frameSize,
		Dial: func(network, addr string) (_ net.Conn, err error) {
			w.Conn, err = amqp091.DefaultDial(amqptest.Patience)(network, addr)
			return w, err
		},
	})
	require.NoError(t, err)
	t.Cleanup(func() { w.Close() })
	ch, err := conn.Channel()
	require.NoError(t, err)
	require.NoError(t, ch.Confirm(false))
	p.locked(func() { p.publishers = append(p.publishers, w) })

	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	w.stop = func() {
		cancel()
		<-stopped
	}
	go func() {
		defer close(stopped)
		for ctx.Err() == nil && w.sendBurst(ch) == nil {
			time.Sleep(pace)
		}
	}()
}

func (w *publisher) sendBurst(ch *amqp091.Channel) error {
	var from, to int
	w.pipeline.locked(func() {
		from = len(w.orders)
		to = min(from+burst, w.acks+w.nacks+window)
		for range to - from {
			w.orders = append(w.orders, order{sent: time.Now()})
		}
	})
	for seq := from; seq < to; seq++ {
		if err := ch.Publish(w.pipeline.exchange, "", false, false, amqptest.Persistent(body(w.id, seq))); err != nil {
			return err
		}
	}
	return nil
}

func (w *publisher) Read(buf []byte) (int, error) {
	n, err := w.Conn.Read(buf)
	w.unparsed = append(w.unparsed, buf[:n]...)
	for {
		frame, used, _ := amqp.ParseFrame(w.unparsed, frameSize) // the library reports a bad frame
		if used == 0 {
			return n, err
		}
		w.unparsed = w.unparsed[used:]
		if id := amqp.PeekMethod(frame.Payload); frame.Type == amqp.FrameMethod && (id == amqp.IDBasicAck || id == amqp.IDBasicNack) {
			w.pipeline.locked(func() { w.noteAnswer(frame.Payload) })
		}
	}
}

func (w *publisher) noteAnswer(method []byte) {
	answer, err := amqp.ParseSettlement(method)
	last := answer.DeliveryTag - 1
	if err != nil || last >= uint64(len(w.orders)) || w.orders[last].answered {
		w.pipeline.fault("an answer on %s to a publish that awaits none: %+v", nodeName(w.node), answer)
		return
	}
	first := last
	if answer.Multiple {
		first = 0
	}
	for seq := first; seq <= last; seq++ {
		o := &w.orders[seq]
		if o.answered {
			continue
		}
		o.answered, o.confirmed = true, !answer.Rejected
		if o.confirmed {
			w.acks, w.newest = w.acks+1, o.sent
		} else {
			w.nacks++
		}
	}
}

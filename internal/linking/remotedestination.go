package linking

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/amqp/amqpclient"
	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/store"
)

// contentHeaderOverhead is what a content header frame has beside the properties.
const contentHeaderOverhead = amqp.FrameOverhead + 12

// remoteDestination is a mover.Destination, and the amqpclient.Handler of its channel.
type remoteDestination struct {
	conn    *amqpclient.Conn
	wake    store.Waiter
	demands mover.Demands
	// channel is nil if the server has closed the last one.
	channel *amqpclient.Channel
	err     error

	// sent are the publishes that have had no outcome, and first is the number of the first.
	sent  []publish
	first uint64

	mu      sync.Mutex
	answers []answer
	spare   []answer
}

// answer is a confirm, or a return if that is not nil.
type answer struct {
	amqp.Settlement
	returned *amqpclient.Content
}

func (d *remoteDestination) Start(ctx context.Context, w store.Waiter, demands mover.Demands) error {
	d.wake, d.demands = w, demands
	return d.open(ctx)
}

func (d *remoteDestination) open(ctx context.Context) (err error) {
	d.first = 1
	d.channel, err = d.conn.Open(ctx, d)
	if err == nil && d.demands.Confirms {
		_, err = d.channel.Call(ctx, &amqp.ConfirmSelect{})
	}
	return atSide(destinationSide, err)
}

func (d *remoteDestination) Blocked() string { return d.conn.Blocked() }

func (d *remoteDestination) Send(ctx context.Context, _ mover.Source, originals []mover.Delivery) (count int) {
	room, frameMax := maxUnsent-d.conn.Unsent(), d.conn.FrameMax()
	if room <= 0 || d.Blocked() != "" || len(d.sent) >= maxUnconfirmed {
		return 0
	}
	// The server would close the whole connection for this.
	fitsFrame := func(o *mover.Delivery) bool {
		return len(amqp.WithoutSections(o.Props))+contentHeaderOverhead <= frameMax
	}
	if !fitsFrame(&originals[0]) {
		if len(d.sent) > 0 {
			return 0
		}
		d.first-- // it takes no number
		d.sent = append(d.sent, publish{isAnswered: true, refusal: fmt.Errorf("its properties do not fit the destination's frame_max of %d", frameMax)})
		return 1
	}
	if d.channel == nil {
		d.err = d.open(ctx)
		if d.err != nil {
			d.wake.Wake()
			return 0
		}
	}
	id, mandatory := d.channel.ID(), d.demands.Confirms && !d.demands.DropsUnroutable
	for count < min(len(originals), maxUnconfirmed-len(d.sent)) && room > 0 && fitsFrame(&originals[count]) {
		room -= originals[count].Size()
		count++
	}
	end := d.channel.Write(func(out []byte) []byte {
		for i := range originals[:count] {
			o := &originals[i]
			out = amqp.AppendContent(amqp.AppendPublish(out, id, o.Route, mandatory), id, o.Props, o.Body, frameMax)
		}
		return out
	})
	for range count {
		d.sent = append(d.sent, publish{end: end})
	}
	return count
}

func (d *remoteDestination) Outcomes(into []mover.Outcome, unanswered []mover.Delivery) ([]mover.Outcome, error) {
	// The channel's end is read first, so that all the answers from before it are seen.
	var closed error
	if d.channel != nil {
		closed = d.channel.Err()
	}
	d.takeAnswers(unanswered)
	lost := d.conn.Err()
	// A missing exchange, a missing permission or a message that is too large closes the
	// channel. That is a refusal like any other, and no reason to let go of the source.
	if closed != nil && lost == nil && d.demands.Confirms {
		refuseUnanswered(d.sent, closed)
		d.channel, closed = nil, nil
	}
	into, count := appendOutcomes(into, d.sent, d.demands.Confirms, d.conn.Written())
	d.sent, d.first = slices.Delete(d.sent, 0, count), d.first+uint64(count)
	if d.err == nil {
		d.err = atSide(destinationSide, cmp.Or(lost, closed))
	}
	return into, d.err
}

func (d *remoteDestination) takeAnswers(unanswered []mover.Delivery) {
	d.mu.Lock()
	answers := d.answers
	d.answers = d.spare[:0]
	d.mu.Unlock()
	for _, a := range answers {
		if a.returned != nil {
			d.noteReturn(a.returned, unanswered)
		} else if a.DeliveryTag >= d.first && a.DeliveryTag-d.first < uint64(len(d.sent)) {
			d.noteConfirm(int(a.DeliveryTag-d.first), a.Settlement)
		}
	}
	clear(answers)
	d.spare = answers
}

func (d *remoteDestination) noteConfirm(last int, confirm amqp.Settlement) {
	first := last
	if confirm.Multiple {
		first = 0
	}
	for i := first; i <= last; i++ {
		p := &d.sent[i]
		if confirm.Rejected && !p.isAnswered {
			p.refusal = errNacked
		}
		p.isAnswered = true
	}
}

// noteReturn keeps the confirm that follows a return from settling its original. A return
// names no publish, so all that it could be are refused: a wrong guess would lose a message.
// The properties are not compared whole, since a broker may have edited them.
func (d *remoteDestination) noteReturn(returned *amqpclient.Content, unanswered []mover.Delivery) {
	refusal, id := mover.UnroutableError(returned.Route), messageID(returned.Props)
	refuse := func(couldBe func(*mover.Delivery) bool) (found bool) {
		for i := range d.sent {
			if p := &d.sent[i]; !p.isAnswered && couldBe(&unanswered[i]) {
				p.refusal, found = refusal, true
			}
		}
		return found
	}
	isAlike := func(o *mover.Delivery) bool {
		return bytes.Equal(o.Route, returned.Route) && bytes.Equal(o.Body, returned.Body) && bytes.Equal(messageID(o.Props), id)
	}
	if !refuse(isAlike) {
		refuse(func(*mover.Delivery) bool { return true })
	}
}

func messageID(props []byte) []byte {
	var p amqp.Properties
	_ = p.Parse(props) // leaves none if it fails
	return p.Text(amqp.PropMessageID)
}

func (d *remoteDestination) add(a answer) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.answers) >= 2*maxUnconfirmed { // a return and a confirm for each
		return errUnexpected("confirms")
	}
	d.answers = append(d.answers, a)
	return nil
}

// Content implements part of amqpclient.Handler.
func (d *remoteDestination) Content(c *amqpclient.Content) error {
	if !c.IsReturn {
		return errUnexpected("a delivery")
	}
	return d.add(answer{returned: new(*c)})
}

// Confirm implements part of amqpclient.Handler.
func (d *remoteDestination) Confirm(s amqp.Settlement) error { return d.add(answer{Settlement: s}) }

// Method implements part of amqpclient.Handler.
func (*remoteDestination) Method(m amqp.Method) error { return errUnexpected(m.ID().String()) }

// EndRead implements part of amqpclient.Handler.
func (d *remoteDestination) EndRead() <-chan struct{} {
	d.wake.Wake()
	return nil
}

// Wake implements part of amqpclient.Handler.
func (d *remoteDestination) Wake() { d.wake.Wake() }

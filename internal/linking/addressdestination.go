package linking

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/amqp10/amqp10client"
	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/store"
)

// addressDestination is a mover.Destination over AMQP 1.0.
type addressDestination struct {
	end      *addressEnd
	wake     store.Waiter
	confirms bool
	head     []byte
	// isDetached is set from the refusal that has ended a link until the next is attached.
	isDetached bool
	err        error

	// sent are the publishes that have had no outcome, and first is the delivery id of the first.
	// They belong to the end's lock.
	sent  []publish
	first uint32
}

func (d *addressDestination) Start(_ context.Context, w store.Waiter, demands mover.Demands) error {
	d.wake, d.confirms = w, demands.Confirms
	d.end.start(d)
	return nil
}

// Blocked tells of a destination that takes nothing, and owes no outcome that might change that.
func (d *addressDestination) Blocked() string {
	d.end.mu.Lock()
	defer d.end.mu.Unlock()
	link := d.end.link
	if !d.isDetached && (link.Credit() == 0 && len(d.sent) == 0 || link.IsHolding() && len(d.sent) == 1) {
		return "it grants no credit"
	}
	return ""
}

func (d *addressDestination) Send(ctx context.Context, _ mover.Source, originals []mover.Delivery) (count int) {
	if d.isDetached {
		return d.attachAgain(ctx)
	}
	d.end.mu.Lock()
	defer d.end.mu.Unlock()
	link, room := d.end.link, maxUnsent-d.end.socket.Unsent()
	for ; count < len(originals) && link.Unsent() < room && link.CanSend() && len(d.sent) < maxUnconfirmed; count++ {
		o := &originals[count]
		head, body, tail := amqp.AppendSections(d.head[:0], amqp.Outgoing{Route: o.Route, Props: o.Props, Body: o.Body})
		d.head = head
		if size := len(head) + len(body) + len(tail); size > link.MaxSent { // the server would end the link
			if len(d.sent) > 0 {
				break
			}
			d.refuseUnsent(fmt.Errorf("a message of %d bytes is larger than the %d that the destination takes", size, link.MaxSent))
			return 1
		}
		link.Send(head, body, tail)
		d.sent = append(d.sent, publish{end: unwritten})
	}
	d.noteWritten()
	return count
}

// unwritten is the end of a publish that the socket has not yet been given whole.
const unwritten = math.MaxUint64

// noteWritten needs the lock.
func (d *addressDestination) noteWritten() {
	end, whole := d.end.flush(), d.sent
	if d.end.link.IsHolding() {
		whole = whole[:max(len(whole)-1, 0)]
	}
	for i := len(whole) - 1; i >= 0 && whole[i].end == unwritten; i-- {
		whole[i].end = end
	}
}

// refuseUnsent gives the next original a bad outcome. It needs the lock, and none to be in flight.
func (d *addressDestination) refuseUnsent(refusal error) {
	d.first-- // it takes no delivery id
	d.sent = append(d.sent, publish{isAnswered: true, refusal: refusal})
}

// attachAgain is Send after a detach. While the server refuses the link, so is each try refused.
func (d *addressDestination) attachAgain(ctx context.Context) (count int) {
	if len(d.sent) > 0 {
		return 0
	}
	defer d.wake.Wake()
	_ = d.end.socket.AwaitClose(ctx) // it has ended, and its reader has to be gone
	switch err := d.end.attach(ctx); {
	case errors.Is(err, amqp10client.ErrDetached):
		d.refuseUnsent(err)
		return 1
	case err != nil:
		d.err = err
	default:
		d.isDetached, d.first = false, 0
		d.end.start(d)
	}
	return 0
}

func (d *addressDestination) Outcomes(into []mover.Outcome, _ []mover.Delivery) ([]mover.Outcome, error) {
	// The socket's end is read first, so that all the outcomes from before it are seen.
	lost := d.end.socket.Err()
	d.end.mu.Lock()
	defer d.end.mu.Unlock()
	// A queue that is deleted or a message that is not allowed ends the link or its session. That
	// is a refusal like any other, and no reason to let go of the source.
	if d.confirms && errors.Is(lost, amqp10client.ErrDetached) {
		refuseUnanswered(d.sent, lost)
		d.isDetached, lost = true, nil
	}
	into, count := appendOutcomes(into, d.sent, d.confirms, d.end.socket.Written())
	d.sent, d.first = slices.Delete(d.sent, 0, count), d.first+uint32(count)
	if d.err == nil {
		d.err = lost
	}
	return into, atSide(destinationSide, d.err)
}

// Outcome implements part of amqp10client.Handler.
func (d *addressDestination) Outcome(first, last uint32, state *amqp10.State) error {
	// Ids wrap around, and a range may begin with some that have had their outcome.
	from, to := int(int32(first-d.first)), int(int32(last-d.first))
	refusal := refusalIn(state)
	for i := max(from, 0); i <= min(to, len(d.sent)-1); i++ {
		if p := &d.sent[i]; !p.isAnswered {
			p.isAnswered, p.refusal = true, refusal
		}
	}
	return nil
}

var errReleased = errors.New("the destination has released it, as it does when it routes a message to no queue")

func refusalIn(state *amqp10.State) error {
	switch {
	case state.Kind == amqp10.DescriptorAccepted:
		return nil
	case state.Kind == amqp10.DescriptorReleased:
		return errReleased
	case state.Error != nil:
		return fmt.Errorf("the destination has rejected it: %w", state.Error)
	}
	return errNacked
}

// Message implements part of amqp10client.Handler.
func (*addressDestination) Message(*amqp10client.Message) error { return errUnexpected("a message") }

// endRead notes what a wider window has let out.
func (d *addressDestination) endRead() <-chan struct{} {
	d.noteWritten()
	return nil
}

func (*addressDestination) finish()      {}
func (d *addressDestination) wakeRelay() { d.wake.Wake() }

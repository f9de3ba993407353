package amqp10client

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/stowmq/stowmq/internal/amqp10"
)

const (
	// sessionWindow is so wide that only the link's credit holds the server back. Each grant renews it.
	sessionWindow = math.MaxInt32
	// minHeartbeat keeps a server from having the client spin.
	minHeartbeat = 50 * time.Millisecond
)

// ErrEnded is wrapped by the error of a link, session or connection that the server has ended.
var ErrEnded = errors.New("the server has ended")

// ErrDetached is an ErrEnded of the link or its session. The server itself is there, and has refused something.
var ErrDetached = fmt.Errorf("%w", ErrEnded)

// ErrClosed is what Read returns for the answer to Close.
var ErrClosed = errors.New("the connection has been closed")

// Link is an attached link, with its session and its connection.
type Link struct {
	// ServerProperties are those of the server's open.
	ServerProperties amqp10.Value
	// Heartbeat is how often the owner must write something, if only amqp10.EmptyFrame. 0 is never.
	Heartbeat time.Duration
	// MaxSent is the size of the largest message that the server takes.
	MaxSent int

	role       amqp10.Role
	isSettled  bool
	isClosing  bool
	frameMax   int
	maxMessage int

	// framesIn and framesOut count transfers, and window is how many more the server takes.
	framesIn, framesOut, window uint32
	// deliveryCount counts messages, and credit is how many more may follow.
	deliveryCount, credit uint32
	nextID                uint32

	out []byte
	// held has the transfers that wait for the window. They are the rest of one message.
	held []byte

	// incoming is the message under way, if isGathering.
	incoming    Message
	isGathering bool
	// outcome is here so that handing it to a Handler allocates nothing.
	outcome amqp10.Disposition
}

// Message is one that a receiver has got.
type Message struct {
	ID uint32
	// Payload has its sections, but no more than Config.MaxMessage bytes of them. Size counts all.
	Payload []byte
	Size    int
}

// Handler takes what the server sends. What it is given is valid only during the call, and an error ends Read.
type Handler interface {
	// Message is called on a receiver.
	Message(*Message) error
	// Outcome is called on a sender, for the deliveries from first to last.
	Outcome(first, last uint32, state *amqp10.State) error
}

// Output returns what is to be written, and gathers what follows in spare.
func (l *Link) Output(spare []byte) []byte {
	out := l.out
	l.out = spare[:0]
	return out
}

// Unsent returns how many bytes wait for Output or for the server's window.
func (l *Link) Unsent() int { return len(l.out) + len(l.held) }

// Credit returns how many more messages the receiver has allowed.
func (l *Link) Credit() uint32 { return l.credit }

// IsHolding tells whether a part of the last message waits for the server's window.
func (l *Link) IsHolding() bool { return len(l.held) > 0 }

// CanSend tells whether Send may be called.
func (l *Link) CanSend() bool { return l.credit > 0 && !l.IsHolding() }

// Send sends the message whose sections are the parts, joined. Delivery ids count from 0.
func (l *Link) Send(parts ...[]byte) {
	var tag [4]byte
	binary.BigEndian.PutUint32(tag[:], l.nextID)
	transfer := amqp10.Transfer{DeliveryID: amqp10.Some(l.nextID), DeliveryTag: tag[:], Settled: l.isSettled}
	l.nextID, l.deliveryCount, l.credit = l.nextID+1, l.deliveryCount+1, l.credit-1
	// done is how much of parts[0] earlier frames have.
	for done, isWhole := 0, false; !isWhole; transfer.DeliveryID = (amqp10.Optional{}) {
		to := &l.held
		if l.window > 0 {
			to, l.window, l.framesOut = &l.out, l.window-1, l.framesOut+1
		}
		start := len(*to)
		b := transfer.AppendFrame(*to, 0)
		payload, end := len(b), start+l.frameMax
		for len(parts) > 0 && len(parts[0])-done <= end-len(b) {
			b, parts, done = append(b, parts[0][done:]...), parts[1:], 0
		}
		isWhole = len(parts) == 0
		if !isWhole {
			amqp10.SetMore(b, payload)
			b, done = append(b, parts[0][done:done+end-len(b)]...), done+end-len(b)
		}
		*to = amqp10.EndFrame(b, start)
	}
}

// Grant sets how many more messages a receiver takes, counting from those that Read has had.
func (l *Link) Grant(credit uint32) {
	l.credit = credit
	l.sendFlow(false)
}

func (l *Link) sendFlow(isDrained bool) {
	flow := amqp10.Flow{
		NextIncomingID: amqp10.Some(l.framesIn), IncomingWindow: sessionWindow, NextOutgoingID: l.framesOut, OutgoingWindow: sessionWindow,
		Handle: amqp10.Some(0), DeliveryCount: amqp10.Some(l.deliveryCount), LinkCredit: amqp10.Some(l.credit), Drain: isDrained,
	}
	l.out = flow.AppendFrame(l.out, 0)
}

// Accept settles the deliveries from first to last.
func (l *Link) Accept(first, last uint32) {
	accepted := amqp10.Disposition{Role: amqp10.Receiver, First: first, Last: last, Settled: true, State: amqp10.State{Kind: amqp10.DescriptorAccepted}}
	l.out = accepted.AppendFrame(l.out, 0)
}

// Close says goodbye. Read returns ErrClosed once the server has answered, and so has dealt with
// all that was sent. It ends the session first, whose answer lies behind the session's other work.
func (l *Link) Close() {
	l.isClosing, l.held = true, nil
	l.out = new(amqp10.End).AppendFrame(l.out, 0)
}

// Read takes the whole frames that in begins with, and returns the rest. It may add to the Output.
func (l *Link) Read(in []byte, h Handler) (rest []byte, err error) {
	for {
		size, err := l.ReadFrame(in, h)
		in = in[size:]
		if size == 0 || err != nil {
			return in, err
		}
	}
}

// ReadFrame takes one frame, and returns its size, or 0 if in does not hold all of it.
func (l *Link) ReadFrame(in []byte, h Handler) (size int, err error) {
	var f amqp10.Frame
	size, err = f.Parse(in, maxFrame)
	switch {
	case size == 0, f.Kind == 0:
	case l.isClosing && f.Kind == amqp10.DescriptorEnd:
		l.out = new(amqp10.Close).AppendFrame(l.out)
	case l.isClosing && f.Kind == amqp10.DescriptorClose:
		err = ErrClosed
	case l.isClosing:
	case f.Kind == amqp10.DescriptorTransfer && l.role == amqp10.Receiver:
		err = l.transfer(&f, h)
	case f.Kind == amqp10.DescriptorDisposition:
		err = l.disposition(&f, h)
	case f.Kind == amqp10.DescriptorFlow:
		err = l.flow(&f)
	default:
		err = ending(&f)
	}
	return size, err
}

func (l *Link) transfer(f *amqp10.Frame, h Handler) error {
	var transfer amqp10.Transfer
	if err := transfer.Decode(f.Fields); err != nil {
		return err
	}
	l.framesIn++
	m := &l.incoming
	if !l.isGathering {
		if !transfer.DeliveryID.Set {
			return errors.New("the server has sent a message without a delivery id")
		}
		*m = Message{ID: transfer.DeliveryID.Value}
		l.deliveryCount++
		l.credit -= min(l.credit, 1) // one may have been on its way when the credit was lowered
	}
	kept := f.Payload[:min(len(f.Payload), l.maxMessage-len(m.Payload))]
	if l.isGathering || transfer.More {
		kept = append(m.Payload, kept...)
	}
	m.Payload, m.Size = kept, m.Size+len(f.Payload)
	l.isGathering = transfer.More && !transfer.Aborted
	if l.isGathering {
		return nil
	}
	var err error
	if !transfer.Aborted {
		err = h.Message(m)
	}
	m.Payload = nil
	return err
}

func (l *Link) disposition(f *amqp10.Frame, h Handler) error {
	d := &l.outcome
	if err := d.Decode(f.Fields); err != nil || l.role != amqp10.Sender {
		return err
	}
	if !d.Settled && (d.State.Kind == 0 || d.State.Kind == amqp10.DescriptorReceived) {
		return nil
	}
	return h.Outcome(d.First, d.Last, &d.State)
}

func (l *Link) flow(f *amqp10.Frame) error {
	var flow amqp10.Flow
	if err := flow.Decode(f.Fields); err != nil {
		return err
	}
	l.window = amqp10.Remaining(flow.IncomingWindow, flow.NextIncomingID.Or(0), l.framesOut)
	sent := 0
	for ; l.window > 0 && sent < len(l.held); l.window, l.framesOut = l.window-1, l.framesOut+1 {
		sent += int(binary.BigEndian.Uint32(l.held[sent:]))
	}
	l.out, l.held = append(l.out, l.held[:sent]...), l.held[sent:]
	if !flow.Handle.Set {
		return nil
	}
	isDrained := l.role == amqp10.Sender && flow.Drain
	if l.role == amqp10.Sender && flow.LinkCredit.Set {
		l.credit = amqp10.Remaining(flow.LinkCredit.Value, flow.DeliveryCount.Or(0), l.deliveryCount)
	}
	if isDrained {
		l.deliveryCount, l.credit = l.deliveryCount+l.credit, 0
	}
	if isDrained || flow.Echo {
		l.sendFlow(isDrained)
	}
	return nil
}

// ending returns the error for a frame that has no place in a working link.
func ending(f *amqp10.Frame) error {
	var what string
	var reason *amqp10.Error
	var err error
	ended := ErrDetached
	switch f.Kind {
	case amqp10.DescriptorDetach:
		var detach amqp10.Detach
		err = detach.Decode(f.Fields)
		what, reason = "link", detach.Error
	case amqp10.DescriptorEnd:
		var end amqp10.End
		err = end.Decode(f.Fields)
		what, reason = "session", end.Error
	case amqp10.DescriptorClose:
		var closing amqp10.Close
		err = closing.Decode(f.Fields)
		what, reason, ended = "connection", closing.Error, ErrEnded
	default:
		return fmt.Errorf("the server has sent the performative %#x unasked", uint64(f.Kind))
	}
	switch {
	case err != nil:
		return err
	case reason == nil:
		return fmt.Errorf("%w the %s", ended, what)
	}
	return fmt.Errorf("%w the %s: %w", ended, what, reason)
}

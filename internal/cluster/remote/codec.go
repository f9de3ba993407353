package remote

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/streamread"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// The services, one for each of a client's connections to a node.
const (
	publishService = "queue-publish"
	consumeService = "queue-consume"
)

// A frame is a kind, an id, and a body. Numbers are varints, and byte strings
// have a length in front. The id is that of a call, which gets one reply; a
// consume or a get leaves an attachment that is known by the id of its call.
type kind uint8

const (
	// On the publish connection.
	kindPublish kind = iota + 1 // queue, then messages
	kindSend                    // address, then messages
	kindResume                  // the id is a queue whose batches need bounce no longer

	// On the consume connection.
	kindRequest // a request in JSON
	kindFlow    // bytes of window returned, a limit beside the prefetch; the first starts the consumer
	kindAnswer  // id of a call or 0, answer, then ranges of delivery numbers (first, count)
	kindCancel  // the number of the first delivery that the client has not passed on

	// From the server.
	kindReply      // status; then the call's result, a node to try, or an error's text
	kindDeliveries // deliveries, which each attachment numbers from 0
	kindDetached   // the attachment's queue is not served there any more

	// On the consume connection, only to a server that has said CanPause.
	kindPause // no body

	// From the server, only to a consumer that has asked WithActivity.
	kindActive  // it has become the single active consumer
	kindStandby // it has given way to another

	// On the publish connection, only at a feature level that has it.
	kindStampedPublish // stamp, then as kindPublish
)

const (
	maxFrameSize = math.MaxInt32
	// frameHeadSize is the most that precedes a frame's body.
	frameHeadSize = 1 + binary.MaxVarintLen64
)

// errMalformed ends the connection that it came from.
var errMalformed = codec.ErrMalformed

// decoder reads a frame. The byte strings that it returns point into the frame.
type decoder struct{ codec.Decoder }

func newDecoder(frame []byte) decoder { return decoder{codec.NewDecoder(frame)} }

// messages appends the rest of the frame to list.
func (d *decoder) messages(list []codec.Message) []codec.Message {
	for d.More() {
		list = append(list, d.Forwarded())
	}
	return list
}

func appendAddress(buf []byte, a Address) []byte {
	return codec.AppendBytes(codec.AppendBytes(codec.AppendUvarints(buf, uint64(a.Kind)), a.VHost), a.Name)
}

func (d *decoder) address() Address {
	return Address{Kind: AddressKind(d.UpTo(uint64(Reply))), VHost: string(d.Bytes()), Name: string(d.Bytes())}
}

func (o *output) delivery(d *lazyqueue.Delivery) {
	history := uint64(d.Attempts) << 1
	if d.Redelivered {
		history |= 1
	}
	o.buf = codec.AppendBytes(codec.AppendBytes(codec.AppendUvarints(o.buf, history), d.Route), d.Props)
	o.buf = codec.AppendUvarints(o.buf, uint64(len(d.Body)))
	o.add(d.Body, d.Block)
}

// delivery reads a delivery out of the frame in block, without retaining that.
func (d *decoder) delivery(ref lazyqueue.Ref, block *store.Block) lazyqueue.Delivery {
	history := d.UpTo(math.MaxUint32<<1 | 1)
	return lazyqueue.Delivery{
		Ref: ref, Block: block, Attempts: uint32(history >> 1), Redelivered: history&1 != 0,
		Route: d.Bytes(), Props: d.Bytes(), Body: d.Bytes(),
	}
}

func (o *output) place(p lazyqueue.Place) { o.buf = codec.AppendUvarints(o.buf, uint64(p.Lane), p.Seq) }

func (o *output) offset(offset uint64) { o.buf = codec.AppendUvarints(o.buf, offset) }

func (d *decoder) place() lazyqueue.Place {
	return lazyqueue.Place{Lane: uint16(d.UpTo(math.MaxUint16)), Seq: d.Uvarint()}
}

// refused reads the indexes that the reply to a batch of count messages lists.
func (d *decoder) refused(count int) (indexes []int) {
	for next := 0; d.More(); {
		i := d.Int()
		if i < next || i >= count {
			d.Fail()
			return nil
		}
		indexes, next = append(indexes, i), i+1
	}
	return indexes
}

// The statuses of a reply. Those from statusKnown on stand for knownErrors.
const (
	statusOK = iota
	statusNotHere
	statusFailed
	statusKnown
)

var knownErrors = [...]error{
	lazyqueue.ErrDeleted, lazyqueue.ErrExclusive, lazyqueue.ErrInUse, lazyqueue.ErrNotEmpty, lazyqueue.ErrEmpty, ErrLost,
	ErrUndecided, // only in reply to a kindStampedPublish
}

func appendStatus(buf []byte, err error) []byte {
	if err == nil {
		return codec.AppendUvarints(buf, statusOK)
	}
	if elsewhere, ok := errors.AsType[*NotHereError](err); ok {
		return codec.AppendUvarints(buf, statusNotHere, uint64(elsewhere.Try))
	}
	for i, known := range knownErrors {
		if errors.Is(err, known) {
			return codec.AppendUvarints(buf, uint64(statusKnown+i))
		}
	}
	return codec.AppendBytes(codec.AppendUvarints(buf, statusFailed), err.Error())
}

// status returns the error that a reply reports, or that it is malformed.
func (d *decoder) status() error {
	status := d.UpTo(uint64(statusKnown + len(knownErrors) - 1))
	switch status {
	case statusOK:
		return d.Err()
	case statusNotHere:
		return &NotHereError{Try: uint32(d.UpTo(math.MaxUint32))}
	case statusFailed:
		return errors.New(string(d.Bytes()))
	default:
		return knownErrors[status-statusKnown]
	}
}

type operation uint8

const (
	opConsume operation = iota + 1
	opGet
	opPurge
	opRetire
	opFlush
	opStats
	opRun       // see Served.Run
	opListStats // of many queues
)

// request is a call that is too rare to need an encoding of its own.
type request struct {
	Op     operation
	Queue  uint64   `json:",omitzero"`
	Queues []uint64 `json:",omitzero"`

	Prefetch  int   `json:",omitzero"`
	Priority  int64 `json:",omitzero"`
	Exclusive bool  `json:",omitzero"`
	IfUnused  bool  `json:",omitzero"`
	IfEmpty   bool  `json:",omitzero"`
	Touch     bool  `json:",omitzero"`

	// WithActivity asks a consume for kindActive and kindStandby, which a client of the first release does not know.
	WithActivity bool `json:",omitzero"`

	// WithAllowance makes the limit in each kindFlow of a consume that of a lazyqueue.Allowance. A server
	// of the first release takes it for a shared prefetch, and sends ahead what the client then holds back.
	WithAllowance bool `json:",omitzero"`

	// WithPlaces asks a consume or a get to say where its messages lie. Requeues are
	// applied before the operation. Servers of the first release ignore both.
	WithPlaces bool      `json:",omitzero"`
	Requeues   []requeue `json:",omitzero"`

	// Stream is that of a consume from a stream queue, whose deliveries are each followed by their offset.
	Stream *streamread.Options `json:",omitzero"`

	Input json.RawMessage `json:"Errand,omitzero"` // of an opRun
}

// response is the result of a request. That of a get is followed by its delivery.
type response struct {
	Count     int64        `json:",omitzero"`
	Active    bool         `json:",omitzero"`
	Stats     Stats        `json:",omitzero"`
	StatsList []queueStats `json:"Survey,omitzero"` // in the order of the request

	// CanPause answers a consume. Servers of the first release leave it out, and
	// would drop the connection at a kindPause.
	CanPause bool `json:",omitzero"`

	// WithPlaces says that each delivery is followed by its place. Only a replicated queue grants it.
	WithPlaces bool `json:",omitzero"`

	// Offset is where the consumer of a stream queue starts.
	Offset uint64 `json:",omitzero"`

	Output json.RawMessage `json:"Report,omitzero"` // of an opRun
}

// queueStats is one queue's part of the answer to an opListStats.
type queueStats struct {
	Stats *Stats `json:",omitzero"` // nil if the queue is not served there
	Try   uint32 `json:",omitzero"`
}

package remote

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/lazyqueue"
)

// callRef names a call on one connection, and the attachment that it leaves if
// it is a consume or a get. The zero value names none.
type callRef struct {
	conn *clientConn
	id   uint64
}

// answerCalls is added to the ids of calls that wait for an answer to be durable,
// which each connection numbers for itself.
const answerCalls = 1 << 62

func (c *Client) newCall(node uint32) callRef {
	return callRef{c.connTo(node, consumeService), c.lastID.Add(1)}
}

func (call callRef) ref(number uint64) lazyqueue.Ref {
	return lazyqueue.ForeignRef(uint32(call.id), number)
}

// numberOf returns the number of a delivery, and whether it is one of this attachment's.
func (call callRef) numberOf(ref lazyqueue.Ref) (uint64, bool) {
	source, number := ref.Foreign()
	return number, call.conn != nil && source == uint32(call.id)
}

func (call callRef) countOwn(refs []lazyqueue.Ref) (own int) {
	for _, ref := range refs {
		if _, ok := call.numberOf(ref); ok {
			own++
		}
	}
	return own
}

// durableAnswer is the call that waits for an answer to be durable.
type durableAnswer struct {
	done    func(error)
	partial bool // some of the messages were of an earlier attachment, and were left out
}

func (a durableAnswer) ended(_ *frame, err error) {
	if isMiss(err) || err == nil && a.partial {
		err = ErrLost
	}
	a.done(err)
}

// answer sends the answer to those of refs that this attachment delivered. Hold.Answer describes done.
func (call callRef) answer(answer lazyqueue.Answer, refs []lazyqueue.Ref, done func(error)) {
	own := call.countOwn(refs)
	sent := own > 0 && call.conn.compose(func(o *output) {
		var replyTo uint64
		if done != nil {
			call.conn.answers++
			replyTo = answerCalls + call.conn.answers
			call.conn.calls[replyTo] = durableAnswer{done: done, partial: own < len(refs)}
		}
		m := o.begin(kindAnswer, call.id)
		o.buf = call.appendRanges(codec.AppendUvarints(o.buf, replyTo, uint64(answer)), refs)
		o.end(m)
	})
	switch {
	case sent || done == nil:
	case len(refs) == 0:
		done(nil)
	default:
		done(ErrLost)
	}
}

// appendRanges encodes those of refs that are this attachment's, of which there must be one.
func (call callRef) appendRanges(buf []byte, refs []lazyqueue.Ref) []byte {
	var first, count uint64
	for _, ref := range refs {
		switch number, own := call.numberOf(ref); {
		case !own:
		case count == 0:
			first, count = number, 1
		case number == first+count:
			count++
		default:
			buf, first, count = codec.AppendUvarints(buf, first, count), number, 1
		}
	}
	return codec.AppendUvarints(buf, first, count)
}

// result is what a request came to.
type result struct {
	response
	call    callRef
	fetched lazyqueue.Delivery
	attempt *attempt // of fetched, if the server has said
	err     error
}

// pendingRequest is a call that a goroutine waits for.
type pendingRequest struct {
	result
	isGet bool
	done  chan struct{}
}

func (r *pendingRequest) ended(f *frame, err error) {
	defer close(r.done)
	r.err = err
	if err != nil {
		return
	}
	if err := json.Unmarshal(f.Bytes(), &r.response); err != nil {
		f.Fail()
	}
	if r.isGet {
		d := f.delivery(r.call.ref(0), f.block)
		if r.WithPlaces {
			r.attempt = &attempt{f.place(), d.Attempts}
		}
		if f.Err() == nil {
			f.block.Retain()
			r.fetched = d
		}
	}
	r.err = f.Err()
}

// roundTrip makes one request under the call's id, and waits for the reply.
func (call callRef) roundTrip(ctx context.Context, r request) (result, error) {
	encoded, err := json.Marshal(r)
	if err != nil {
		return result{}, fmt.Errorf("encode a request: %w", err)
	}
	pending := &pendingRequest{result: result{call: call}, isGet: r.Op == opGet, done: make(chan struct{})}
	sent := call.conn.call(call.id, pending, func(o *output) {
		m := o.begin(kindRequest, call.id)
		o.buf = append(o.buf, encoded...)
		o.end(m)
	})
	if !sent {
		return result{}, ErrLost
	}
	select {
	case <-pending.done:
	case <-ctx.Done():
		abandoned := call.conn.takeCall(call.id) != nil
		if abandoned {
			call.conn.send(kindCancel, call.id, 0) // in case it leaves an attachment
			return result{}, ErrUnavailable
		}
		// The reader took the call first, and may be retaining a message that only our caller can release.
		<-pending.done
	}
	return pending.result, pending.err
}

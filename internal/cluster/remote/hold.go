package remote

import (
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Hold is the claim to a message that Get has taken. It lapses with the server
// that handed the message out, or the connection to that.
type Hold struct {
	proxy   *Proxy
	call    callRef
	attempt *attempt // nil unless the queue is replicated
}

// Answer ends the hold on messages. If done is not nil, it is called once, under
// the rules of a Completion, when the answer is durable. It gets ErrLost if the
// hold on any of the messages had lapsed, so that they are delivered again. A
// requeue then still counts, if it finds its message ready at the next leader.
func (h Hold) Answer(answer lazyqueue.Answer, refs []lazyqueue.Ref, done func(error)) {
	if h.attempt != nil && isRequeue(answer) && len(refs) > 0 {
		done, _ = h.proxy.requeues.keep(&pendingRequeue{requeue: requeue{answer, []attempt{*h.attempt}}, sentOn: h.call.line}, done)
	}
	h.call.answer(answer, refs, done)
}

// callRef names a call on one connection, and the attachment that it leaves if
// it is a consume or a get. The zero value names none.
type callRef struct {
	line *line
	id   uint64
}

// answerCalls is added to the ids of calls that wait for an answer to be durable,
// which each line numbers for itself.
const answerCalls = 1 << 62

func (c *Client) newCall(node uint32) callRef {
	return callRef{c.line(node, consumeService), c.lastID.Add(1)}
}

func (h callRef) ref(number uint64) lazyqueue.Ref { return lazyqueue.ForeignRef(uint32(h.id), number) }

// numberOf returns the number of a delivery, and whether it is one of this attachment's.
func (h callRef) numberOf(ref lazyqueue.Ref) (uint64, bool) {
	source, number := ref.Foreign()
	return number, h.line != nil && source == uint32(h.id)
}

func (h callRef) countOwn(refs []lazyqueue.Ref) (own int) {
	for _, ref := range refs {
		if _, ok := h.numberOf(ref); ok {
			own++
		}
	}
	return own
}

// durableAnswer is the call that waits for an answer to be durable.
type durableAnswer struct {
	done   func(error)
	lapsed bool // part of the answer was not sent
}

func (a durableAnswer) ended(_ *frame, err error) {
	if isMiss(err) || err == nil && a.lapsed {
		err = ErrLost
	}
	a.done(err)
}

// answer sends the answer to those of refs that this attachment delivered. Hold.Answer describes done.
func (h callRef) answer(answer lazyqueue.Answer, refs []lazyqueue.Ref, done func(error)) {
	own := h.countOwn(refs)
	sent := own > 0 && h.line.compose(func(o *output) {
		var call uint64
		if done != nil {
			h.line.answers++
			call = answerCalls + h.line.answers
			h.line.calls[call] = durableAnswer{done: done, lapsed: own < len(refs)}
		}
		m := o.begin(kindAnswer, h.id)
		o.buf = h.appendRanges(codec.AppendUvarints(o.buf, call, uint64(answer)), refs)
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
func (h callRef) appendRanges(buf []byte, refs []lazyqueue.Ref) []byte {
	var first, count uint64
	for _, ref := range refs {
		switch number, own := h.numberOf(ref); {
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

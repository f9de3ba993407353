package remote

import (
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Hold is the client's side of an attachment: the claim to messages that one
// server has handed out over one connection. It lapses with either.
type Hold struct {
	line *line
	id   uint64
}

// answerCalls is added to the ids of calls that wait for an answer to be durable,
// which each line numbers for itself.
const answerCalls = 1 << 62

func (c *Client) newHold(node uint32) Hold {
	return Hold{c.line(node, consumeService), c.lastID.Add(1)}
}

func (h Hold) ref(number uint64) lazyqueue.Ref { return lazyqueue.ForeignRef(uint32(h.id), number) }

// numberOf returns the number of a delivery, and whether it is one of this hold's.
func (h Hold) numberOf(ref lazyqueue.Ref) (uint64, bool) {
	source, number := ref.Foreign()
	return number, h.line != nil && source == uint32(h.id)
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

// Answer ends the hold on messages. If done is not nil, it is called once, under
// the rules of a Completion, when the answer is durable. It gets ErrLost if the
// hold on any of the messages had lapsed, so that they are delivered again.
func (h Hold) Answer(answer lazyqueue.Answer, refs []lazyqueue.Ref, done func(error)) {
	own := 0
	for _, ref := range refs {
		if _, ok := h.numberOf(ref); ok {
			own++
		}
	}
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

// appendRanges encodes those of refs that are this hold's, of which there must be one.
func (h Hold) appendRanges(buf []byte, refs []lazyqueue.Ref) []byte {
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

package remote

import (
	"github.com/stowmq/stowmq/lazyqueue"
)

// Hold is the claim to a message that Get has taken. It ends with the server
// that handed the message out, or the connection to that.
type Hold struct {
	proxy   *Proxy
	call    callRef
	attempt *attempt // nil unless the queue is replicated
}

// Answer ends the hold on messages. If done is not nil, it is called once, under
// the rules of a Completion, when the answer is durable. It gets ErrLost if the
// hold on any of the messages had ended, so that they are delivered again. A
// requeue then still counts, if it finds its message ready at the next leader.
func (h Hold) Answer(answer lazyqueue.Answer, refs []lazyqueue.Ref, done func(error)) {
	if h.attempt != nil && isRequeue(answer) && len(refs) > 0 {
		done, _ = h.proxy.requeues.keep(&pendingRequeue{requeue: requeue{answer, []attempt{*h.attempt}}, sentOn: h.call.conn}, done)
	}
	h.call.answer(answer, refs, done)
}

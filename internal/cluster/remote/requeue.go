package remote

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/await"
	"github.com/stowmq/stowmq/lazyqueue"
)

// A requeue must outlive the leader that made the delivery. Say that a consumer
// nacks a message, and the leader dies before a majority has the new count and due
// time. The next leader finds the message ready, and would deliver it at once.
//
// So a replicated queue's deliveries say where their messages lie, and a Proxy
// keeps each requeue until it hears that it is durable. If it hears otherwise, or
// the attachment had ended before the answer, it sends the requeue to whoever leads
// then. That applies it only if the message is ready with the count that the
// delivery showed, so it does not matter whether the first try had worked.

const (
	// maxPendingRequeues bounds those that a Proxy keeps. Any more are sent only once.
	maxPendingRequeues = 1 << 16
	// requeueGrace is how long a new leader of a queue with a backoff keeps consumers
	// waiting. Otherwise one on the node that finds it first would get a message whose
	// requeue another node, which looks again after maxRetryDelay, is about to bring.
	requeueGrace = 2*maxRetryDelay + 100*time.Millisecond
)

// attempt names a delivery in a way that every replica understands.
type attempt struct {
	lazyqueue.Place
	Attempts uint32 `json:",omitzero"` // before this one
}

// requeue is an answer of Requeue or Fail, with the deliveries that it was for.
type requeue struct {
	Answer   lazyqueue.Answer
	Attempts []attempt
}

func isRequeue(a lazyqueue.Answer) bool { return a == lazyqueue.Requeue || a == lazyqueue.Fail }

// pendingRequeue is one that is not known to be durable.
type pendingRequeue struct {
	requeue
	// sentOn awaits the outcome of the first try. It is nil if that cannot succeed.
	sentOn *clientConn
	// failed says that the first try has ended, and left it to resend.
	failed bool
	// finished, unless nil, is called when the requeue is pending no more.
	finished func()
}

// pendingRequeues are those of one Proxy. Its lock comes after a Consumer's.
type pendingRequeues struct {
	proxy *Proxy

	mu        sync.Mutex
	all       map[*pendingRequeue]struct{}
	messages  int
	resending bool
}

// keep takes a requeue that is about to be sent, and returns the done to send it
// with, which also calls the given one. At the limit it returns that, and false.
func (rs *pendingRequeues) keep(r *pendingRequeue, done func(error)) (func(error), bool) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.messages+len(r.Attempts) > maxPendingRequeues {
		return done, false
	}
	if rs.all == nil {
		rs.all = make(map[*pendingRequeue]struct{})
	}
	rs.all[r] = struct{}{}
	rs.messages += len(r.Attempts)
	return func(err error) {
		if err == nil {
			rs.finish(r)
		} else {
			rs.markFailed(r)
		}
		if done != nil {
			done(err)
		}
	}, true
}

func (rs *pendingRequeues) finish(r *pendingRequeue) {
	rs.mu.Lock()
	delete(rs.all, r)
	rs.messages -= len(r.Attempts)
	rs.mu.Unlock()
	if r.finished != nil {
		r.finished()
	}
}

func (rs *pendingRequeues) markFailed(r *pendingRequeue) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r.sentOn, r.failed = nil, true
	if !rs.resending {
		rs.resending = true
		rs.proxy.client.spawn(rs.resend)
	}
}

// unseenOn returns the requeues that the server at the end of conn may not have had.
// A consume or a get takes them along, so that it cannot overtake them.
func (rs *pendingRequeues) unseenOn(conn *clientConn) (unseen []requeue) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for r := range rs.all {
		if r.sentOn != conn {
			unseen = append(unseen, r.requeue)
		}
	}
	return unseen
}

// resend goes on until no requeue has failed. It needs no consumer, since the
// requeue may be that of a get, or of a channel that has closed.
func (rs *pendingRequeues) resend() {
	p := rs.proxy
	for {
		failed := rs.failedOrStop()
		if len(failed) == 0 {
			return
		}
		// A flush carries them, since a server of the first release would hang up at a new operation.
		flush := request{Op: opFlush}
		for _, r := range failed {
			flush.Requeues = append(flush.Requeues, r.requeue)
		}
		_, err := p.ask(p.client.ctx, flush)
		if err == nil || errors.Is(err, lazyqueue.ErrDeleted) {
			for _, r := range failed {
				rs.finish(r)
			}
		} else if !await.Sleep(p.client.ctx, maxRetryDelay) {
			return
		}
	}
}

func (rs *pendingRequeues) failedOrStop() (failed []*pendingRequeue) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for r := range rs.all {
		if r.failed {
			failed = append(failed, r)
		}
	}
	rs.resending = len(failed) > 0
	return failed
}

// applyRequeues is the server's part.
func applyRequeues(core *lazyqueue.Queue, requeues []requeue) {
	for _, r := range requeues {
		for _, a := range r.Attempts {
			core.RequeueAt(a.Place, a.Attempts, r.Answer)
		}
	}
}

// awaitRequeues lets the requeueGrace of a new leader pass.
func awaitRequeues(ctx context.Context, core *lazyqueue.Queue) {
	if age := time.Since(core.InheritedAt()); age < requeueGrace {
		await.Sleep(ctx, requeueGrace-age)
	}
}

package remote

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

const (
	// forwardWindow is how many bytes may await completion for one queue before
	// it is congested.
	forwardWindow = 4 << 20
	// Above clientWindow for all queues together, each that has anything
	// outstanding is congested.
	clientWindow = 64 << 20
)

// forwarder carries the publishes of one proxy.
type forwarder struct {
	proxy *Proxy

	mu       sync.Mutex
	conn     *clientConn // where batches go; nil while that is being found out
	waiting  []*batch    // not sent, or to be sent again
	inFlight int
	// After a miss nothing is sent until all that was in flight has ended, so
	// that the batches that are to be sent again can go first.
	miss     error
	missedOn uint32
	misses   int         // in a row
	retry    *time.Timer // set during a pause
	bytes    int         // of all batches that have not completed
	numbers  numbering
	waiters  []store.Waiter
	finished []*batch // to complete once the lock is dropped

	largestCrowd int64 // during these misses
}

// batch is the messages of one Forward, encoded.
type batch struct {
	forwarder *forwarder
	id        uint64
	kind      kind
	body      *store.Block
	count     int
	deadline  time.Time
	done      Completion

	// These are of a kindStampedPublish.
	first       uint64 // as in its Stamp
	mayBeStored bool   // it has been sent, and no outcome has come

	refused []int
	err     error
}

// Forward copies messages and publishes them to the queue as one batch, after
// those of earlier calls. It takes them even if the proxy is congested.
//
// The error for done is a *DeletedError if the queue is gone, and ErrLost
// if the batch was sent to a server that is lost. One that was not sent waits
// for a server if the queue is replicated, and otherwise, or in the end, fails
// with ErrUnavailable. Batches may complete out of order.
func (p *Proxy) Forward(messages []codec.Message, done Completion) {
	var head [frameHeadSize]byte
	p.forwarder.forward(kindPublish, codec.AppendUvarints(head[:0], p.queue), messages, done)
}

// ForwardStamped is Forward for a replicated queue, all of whose members know stamps:
// see topology.LevelResend. A batch whose server is lost is sent to the next one.
// It fails with ErrLost only if none is found in time, or the queue is gone by then.
func (p *Proxy) ForwardStamped(messages []codec.Message, done Completion) {
	if len(messages) == 0 { // it would share its number with the next
		done(nil, nil)
		return
	}
	var head [frameHeadSize]byte
	p.forwarder.forward(kindStampedPublish, codec.AppendUvarints(head[:0], p.queue), messages, done)
}

// Congested reports whether publishers are too far ahead of the queue. If so, w
// is woken once they no longer are.
func (p *Proxy) Congested(w store.Waiter) bool { return p.forwarder.congested(w) }

func (f *forwarder) forward(k kind, head []byte, messages []codec.Message, done Completion) {
	c, size := f.proxy.client, len(head)
	for i := range messages {
		m := &messages[i]
		size += codec.MaxForwardedOverhead + len(m.Route) + len(m.Props) + len(m.Body)
	}
	if size > maxFrameSize-frameHeadSize-maxStampSize {
		done(nil, ErrTooLarge)
		return
	}
	body := c.blocks.Get(size)
	body.Data = append(body.Data[:0], head...)
	for i := range messages {
		body.Data = codec.AppendForwarded(body.Data, &messages[i])
	}
	b := &batch{forwarder: f, kind: k, body: body, count: len(messages), deadline: time.Now().Add(c.patience), done: done}
	c.outstanding.Add(int64(cap(body.Data)))

	f.mu.Lock()
	defer f.unlock()
	b.id = c.lastID.Add(1)
	if b.isStamped() {
		b.first = f.numbers.begin(b.count)
	}
	f.bytes += cap(body.Data)
	f.waiting = append(f.waiting, b)
	f.advance()
}

func (f *forwarder) congested(w store.Waiter) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.exceeds(forwardWindow) {
		return false
	}
	if !slices.Contains(f.waiters, w) {
		f.waiters = append(f.waiters, w)
	}
	return true
}

func (f *forwarder) exceeds(window int) bool {
	return f.bytes > window || f.bytes > 0 && f.proxy.client.outstanding.Load() > clientWindow
}

// advance sends what is waiting, or sees to it that it will be sent or fail.
func (f *forwarder) advance() {
	p := f.proxy
	for f.retry == nil {
		if f.miss != nil && (f.inFlight > 0 || !f.recover()) || len(f.waiting) == 0 {
			return
		}
		if err := p.unusable(); err != nil {
			f.failWaiting(len(f.waiting), err)
			return
		}
		if f.conn == nil {
			node, err := p.finder.pick()
			if err != nil {
				f.miss, f.missedOn = err, 0
				continue
			}
			f.conn = p.client.connTo(node, publishService)
		}
		f.sendWaiting()
	}
}

func (f *forwarder) sendWaiting() {
	sent := 0
	for _, b := range f.waiting {
		if !f.conn.call(b.id, b, b.encode) {
			f.noteMiss(ErrLost)
			break
		}
		sent++
	}
	f.inFlight += sent
	f.waiting = slices.Delete(f.waiting, 0, sent)
}

func (b *batch) isStamped() bool { return b.kind == kindStampedPublish }

// encode needs the forwarder's lock.
func (b *batch) encode(o *output) {
	m := o.begin(b.kind, b.id)
	if b.isStamped() {
		o.buf = appendStamp(o.buf, b.forwarder.numbers.stamp(b.first))
	}
	o.add(b.body.Data, b.body)
	o.end(m)
}

func (f *forwarder) noteMiss(err error) {
	if f.miss == nil {
		f.conn.send(kindResume, f.proxy.queue)
		f.miss, f.missedOn, f.conn = err, f.conn.node, nil
	}
}

// recover follows a miss, and tells whether to try again at once.
func (f *forwarder) recover() bool {
	slices.SortFunc(f.waiting, func(a, b *batch) int { return cmp.Compare(a.id, b.id) })
	overdue := len(f.waiting)
	if f.proxy.finder.missed(f.missedOn, f.miss) {
		now := time.Now().Add(-f.grace())
		if i := slices.IndexFunc(f.waiting, func(b *batch) bool { return b.deadline.After(now) }); i >= 0 {
			overdue = i
		}
	}
	f.failWaiting(overdue, ErrUnavailable)
	f.miss = nil
	f.misses++
	if len(f.waiting) == 0 {
		f.misses = 0
	}
	if delay := f.proxy.client.crowd.join(f.misses); delay > 0 {
		f.retry = time.AfterFunc(delay, f.endPause)
	}
	return f.retry == nil
}

func (f *forwarder) endPause() {
	f.proxy.client.crowd.leave()
	f.mu.Lock()
	defer f.unlock()
	f.retry = nil
	f.advance()
}

func (f *forwarder) failWaiting(count int, err error) {
	for _, b := range f.waiting[:count] {
		f.finish(b, err)
	}
	f.waiting = slices.Delete(f.waiting, 0, count)
}

func (f *forwarder) finish(b *batch, err error) {
	f.bytes -= cap(b.body.Data)
	f.proxy.client.outstanding.Add(-int64(cap(b.body.Data)))
	if b.isStamped() {
		f.numbers.end(b.first)
	}
	switch isGone := errors.Is(err, lazyqueue.ErrDeleted); {
	case b.mayBeStored && (isGone || errors.Is(err, ErrUnavailable)): // both would say that it was not stored
		err = ErrLost
	case isGone && b.kind != kindSend:
		err = &DeletedError{b.messages()}
	}
	b.body.Release()
	b.body, b.err = nil, err
	f.finished = append(f.finished, b)
}

// messages decodes a batch for a queue again, into bytes of their own.
func (b *batch) messages() []codec.Message {
	f := newDecoder(bytes.Clone(b.body.Data))
	f.Uvarint() // the queue
	return f.messages(nil)
}

func (b *batch) ended(reply *frame, err error) {
	if err == nil {
		b.refused = reply.refused(b.count)
		err = reply.Err()
	}
	f := b.forwarder
	f.mu.Lock()
	defer f.unlock()
	f.inFlight--
	if isMiss(err) {
		f.noteMiss(err)
	} else {
		f.misses = 0
	}
	// An ErrLost in a reply is an outcome. With no reply it is the end of the connection.
	isUnanswered := errors.Is(err, ErrUndecided) || reply == nil && errors.Is(err, ErrLost)
	switch {
	case isUnanswered && b.isStamped():
		b.noteUnanswered()
		f.waiting = append(f.waiting, b)
	case errors.Is(err, errUnsent), isNotHere(err):
		f.waiting = append(f.waiting, b)
	default:
		f.finish(b, err)
	}
	f.advance()
}

// noteUnanswered leaves a batch time for one election, even if its patience has gone
// on a slow network or disk, or on a freeze of this very node.
func (b *batch) noteUnanswered() {
	least := time.Now().Add(b.forwarder.proxy.client.patience / 2)
	if !b.mayBeStored && b.deadline.Before(least) {
		b.deadline = least
	}
	b.mayBeStored = true
}

// unlock drops the lock, and then makes the calls that became due under it.
func (f *forwarder) unlock() {
	var few [4]*batch
	finished := append(few[:0], f.finished...)
	clear(f.finished)
	f.finished = f.finished[:0]
	var waiters []store.Waiter
	if len(f.waiters) > 0 && !f.exceeds(forwardWindow/2) {
		waiters, f.waiters = f.waiters, nil
	}
	f.mu.Unlock()
	for _, b := range finished {
		b.done(b.refused, b.err)
	}
	for _, w := range waiters {
		w.Wake()
	}
}

// unusable returns why nothing more can be asked of the queue, or nil.
func (p *Proxy) unusable() error {
	switch {
	case p.closed.Load():
		return lazyqueue.ErrDeleted
	case p.client.ctx.Err() != nil:
		return ErrUnavailable
	}
	return nil
}

package remote

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/await"
	"github.com/stowmq/stowmq/internal/model/streamread"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Consumer is a subscription to a queue, wherever that is served. When its
// server is lost it looks for the next for as long as it takes, and what it held
// is delivered again. Its Receiver is cancelled if the queue is gone, or if
// another consumer has gained exclusive use of it meanwhile. That of a stream
// queue instead goes on after the last delivery that it has passed to its outlet.
//
// A shared prefetch limit is exact for the Receiver. The server applies it to
// each consumer alone, so each may have that many messages set aside.
type Consumer struct {
	proxy    *Proxy
	receiver lazyqueue.Receiver
	feed     *lazyqueue.Feed
	request  request
	prefetch int

	mu         sync.Mutex // comes before the locks of the outlet and the connection
	attachment callRef    // the present one, or the last of a cancelled consumer
	attached   bool       // the server has accepted the attachment
	started    bool
	cancelled  bool
	active     bool
	held       int // passed on and not answered, of any attachment
	inbox      inbox
	toldLimit  int // the serverLimit that the server has, or notTold
	wake       bool
	// serverPauses is false if the attachment is with a server of the first release.
	serverPauses bool

	// heldEarlier is the part of held that earlier attachments delivered, and
	// requeuedEarlier counts their deliveries whose requeues are still pending.
	heldEarlier, requeuedEarlier int
	// withPlaces says that the present attachment's deliveries come with places.
	withPlaces bool
	// attempts has those of such deliveries that are held or in the inbox, by deliveryKey.
	attempts map[uint64]attempt
	// stream is nil unless it reads a stream queue. Its Start is where the next attachment begins.
	stream *streamread.Options
}

const notTold = -1

// deliveryKey shortens a Ref to a key of the size that maps are fastest with.
func deliveryKey(ref lazyqueue.Ref) uint64 {
	source, number := ref.Foreign()
	return uint64(source)<<32 ^ number
}

// Consume adds a consumer, which gets nothing until it is started.
func (p *Proxy) Consume(ctx context.Context, o lazyqueue.ConsumerOptions) (*Consumer, error) {
	c := &Consumer{
		proxy: p, receiver: o.Receiver, prefetch: cmp.Or(o.Prefetch, lazyqueue.MaxHeld),
		request: request{Op: opConsume, Queue: p.queue, Prefetch: o.Prefetch, Priority: o.Priority, Exclusive: o.Exclusive, WithPlaces: true, WithActivity: true},
	}
	if o.Stream != nil {
		c.stream = new(*o.Stream)
	}
	c.mu.Lock()
	c.feed = lazyqueue.NewFeed(o, c.resume)
	_, c.request.WithAllowance = c.feed.Allowed()
	c.mu.Unlock()
	p.mu.Lock()
	if p.consumers == nil {
		p.consumers = make(map[*Consumer]struct{})
	}
	p.consumers[c] = struct{}{}
	p.mu.Unlock()
	err := p.untilServed(ctx, c.attach)
	if err != nil {
		c.Cancel()
		return nil, err
	}
	return c, nil
}

// attach makes one try at an attachment.
func (c *Consumer) attach(ctx context.Context, call callRef) error {
	c.mu.Lock()
	if c.cancelled {
		c.mu.Unlock()
		return lazyqueue.ErrDeleted
	}
	c.attachment = call
	call.conn.route(call.id, c)
	consume := c.request
	if c.stream != nil {
		consume.Stream = new(*c.stream)
	}
	c.mu.Unlock()

	consume.Requeues = c.proxy.requeues.unseenOn(call.conn)
	r, err := call.roundTrip(ctx, consume)

	c.mu.Lock()
	defer c.unlock()
	switch {
	case err != nil:
		c.attachment = callRef{}
		call.conn.route(call.id, nil)
		return err
	case c.attachment != call: // the server accepted it, and it was detached before we had the lock again
		return ErrLost
	case c.cancelled:
		// Cancel may have run after the attachment was chosen and before the request was
		// sent. The server then ignored that cancel, and has added the consumer since.
		call.conn.send(kindCancel, call.id, 0)
		return lazyqueue.ErrDeleted
	}
	c.attached, c.active, c.serverPauses, c.toldLimit = true, r.Active, r.CanPause, notTold
	c.withPlaces = r.WithPlaces
	c.resumeAt(r.Offset)
	if c.withPlaces && c.attempts == nil {
		c.attempts = make(map[uint64]attempt)
	}
	c.advance()
	return nil
}

// resumeAt notes where the next attachment begins, if the queue is a stream queue. Were
// it to start from "next" again, it would miss what was published during an election.
func (c *Consumer) resumeAt(offset uint64) {
	if c.stream != nil {
		c.stream.Start = streamread.Start{From: streamread.Offset, Offset: offset}
	}
}

// detach hears that an attachment has ended at the server.
func (c *Consumer) detach(call callRef) {
	c.mu.Lock()
	defer c.mu.Unlock()
	call.conn.route(call.id, nil)
	if c.attachment != call || c.cancelled {
		return
	}
	c.discardInbox()
	if c.attached {
		c.proxy.client.spawn(c.reattach)
	}
	c.attachment, c.attached, c.active, c.heldEarlier = callRef{}, false, false, c.held
}

func (c *Consumer) discardInbox() {
	for _, d := range c.inbox.waiting() {
		delete(c.attempts, deliveryKey(d.Ref))
	}
	c.inbox.discard()
}

// reattach looks for the next server until it has one, or the consumer or its queue is gone.
func (c *Consumer) reattach() {
	p := c.proxy
	var excludedSince time.Time
	for {
		err := p.untilServed(p.client.ctx, c.attach)
		switch {
		case err == nil:
			return
		case errors.Is(err, lazyqueue.ErrDeleted):
			c.cancelFromQueue()
			return
		case !errors.Is(err, lazyqueue.ErrExclusive):
		// What excludes it may be its own last attachment, whose end the server has yet to notice.
		case excludedSince.IsZero():
			excludedSince = time.Now()
		case time.Since(excludedSince) > p.client.patience:
			c.cancelFromQueue()
			return
		}
		if !await.Sleep(p.client.ctx, maxRetryDelay) || c.isCancelled() {
			return
		}
	}
}

func (c *Consumer) isCancelled() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cancelled
}

// Start lets deliveries begin.
func (c *Consumer) Start() {
	c.mu.Lock()
	defer c.unlock()
	c.started = true
	c.advance()
}

// Pause ends deliveries for good, but the consumer keeps its place in the queue
// until Cancel. A server that cannot pause goes on sending, and Cancel gives that back.
func (c *Consumer) Pause() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.started = false
	if c.attached && c.serverPauses {
		c.attachment.conn.send(kindPause, c.attachment.id)
	}
}

func (c *Consumer) resume() {
	c.mu.Lock()
	defer c.unlock()
	c.advance()
}

// Active tells whether the consumer is being served. A server of the first release
// does not say when that changes, so a delivery counts as such a notice too.
func (c *Consumer) Active() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.active
}

// Answer is Hold.Answer for the consumer's deliveries, also after Cancel. If the
// consumer shares a Credit, call its outlet's Refill afterwards.
func (c *Consumer) Answer(answer lazyqueue.Answer, refs []lazyqueue.Ref, done func(error)) {
	c.feed.Repay(len(refs))
	c.mu.Lock()
	call := c.attachment
	earlier := 0
	if c.heldEarlier > 0 {
		earlier = len(refs) - call.countOwn(refs)
	}
	c.held, c.heldEarlier = c.held-len(refs), c.heldEarlier-earlier
	if len(c.attempts) > 0 {
		if isRequeue(answer) {
			done = c.keepRequeue(answer, refs, earlier, done)
		}
		for _, ref := range refs {
			delete(c.attempts, deliveryKey(ref))
		}
	}
	if len(c.inbox.waiting()) > 0 || earlier > 0 {
		c.advance()
	}
	c.unlock()
	call.answer(answer, refs, done)
}

// keepRequeue is pendingRequeues.keep for refs, of which so many are of earlier attachments.
func (c *Consumer) keepRequeue(answer lazyqueue.Answer, refs []lazyqueue.Ref, earlier int, done func(error)) func(error) {
	r := &pendingRequeue{requeue: requeue{Answer: answer}, sentOn: c.attachment.conn}
	for _, ref := range refs {
		if a, ok := c.attempts[deliveryKey(ref)]; ok {
			r.Attempts = append(r.Attempts, a)
		}
	}
	if len(r.Attempts) == 0 {
		return done
	}
	if earlier > 0 {
		r.sentOn = nil
		r.finished = func() {
			c.mu.Lock()
			defer c.unlock()
			c.requeuedEarlier -= earlier
			c.advance()
		}
	}
	done, kept := c.proxy.requeues.keep(r, done)
	if kept {
		c.requeuedEarlier += earlier
	}
	return done
}

// Cancel ends the subscription. What has reached the outlet stays held, and the
// rest goes back to the queue. Once the consumer is started, only the goroutine
// that drains its outlet may call it.
func (c *Consumer) Cancel() {
	c.stop()
	c.feed.Close()
}

// cancelFromQueue ends the subscription against its Receiver's will, and tells that.
func (c *Consumer) cancelFromQueue() {
	if c.stop() {
		c.receiver.Cancelled()
	}
}

// stop ends deliveries, and returns false if they had ended before.
func (c *Consumer) stop() bool {
	p := c.proxy
	p.mu.Lock()
	delete(p.consumers, c)
	p.mu.Unlock()

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cancelled {
		return false
	}
	if call := c.attachment; call.conn != nil {
		call.conn.route(call.id, nil)
		passed := c.inbox.passed
		if c.attached && !c.serverPauses {
			p.beforeNextRequest(func() { p.cancelBehindStandIn(call, passed) })
		} else {
			call.conn.send(kindCancel, call.id, passed)
		}
	}
	c.discardInbox()
	c.cancelled, c.attached, c.active = true, false, false
	return true
}

// cancelBehindStandIn cancels an attachment at a server of the first release.
// That serves the standby first, and only then takes back what was on its way to
// the cancelled consumer. So a consumer that outranks all others and is never
// started becomes the single active one in between.
func (p *Proxy) cancelBehindStandIn(call callRef, passed uint64) {
	ctx, cancel := context.WithTimeout(p.client.ctx, p.client.patience)
	defer cancel()
	standIn := callRef{call.conn, p.client.lastID.Add(1)}
	// If it is refused, the queue has gone or the consumer is exclusive, and there is no standby.
	_, _ = standIn.roundTrip(ctx, request{Op: opConsume, Queue: p.queue, Priority: math.MaxInt64})
	call.conn.send(kindCancel, call.id, passed)
	call.conn.send(kindCancel, standIn.id, 0)
}

// noteActivity takes a kindActive or a kindStandby.
func (c *Consumer) noteActivity(f *frame) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.attached && c.attachment.id == f.id {
		c.active = f.kind == kindActive
	}
}

func (c *Consumer) unlock() {
	wake := c.wake
	c.wake = false
	c.mu.Unlock()
	if wake {
		c.feed.Wake()
	}
}

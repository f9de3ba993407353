package remote

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/lazyqueue"
)

// Proxy stands for one queue. While idle it has no goroutine, timer or
// connection of its own.
//
// The methods that take a context wait through an election, up to the client's
// patience, and then return ErrUnavailable. They do so at once if the queue is
// not replicated and its node is down. Their other errors are lazyqueue's.
type Proxy struct {
	client    *Client
	queue     uint64
	finder    finder
	forwarder forwarder
	requeues  pendingRequeues
	closed    atomic.Bool

	mu        sync.Mutex
	consumers map[*Consumer]struct{}
	// deferred is closed when all that beforeNextRequest was given is done. It may be nil.
	deferred chan struct{}
}

// Proxy returns a proxy for a queue. Keep one for each: it is the unit of order.
func (c *Client) Proxy(queue uint64, locate Locator) *Proxy {
	p := &Proxy{client: c, queue: queue, finder: finder{links: c.node, locate: locate}}
	p.forwarder.proxy, p.requeues.proxy = p, p
	return p
}

// Close tells the proxy that its queue is gone. Consumers are cancelled, and
// whatever waits for a server ends with lazyqueue.ErrDeleted.
func (p *Proxy) Close() {
	p.mu.Lock()
	p.closed.Store(true)
	consumers := p.consumers
	p.consumers = nil
	p.mu.Unlock()
	for c := range consumers {
		c.lose()
	}
}

// Fetched is a message that Get has taken.
type Fetched struct {
	// Delivery's Block must be released.
	lazyqueue.Delivery
	// Hold takes the answer.
	Hold      Hold
	Remaining int64
}

// Get takes the next message, or returns lazyqueue.ErrEmpty.
func (p *Proxy) Get(ctx context.Context) (Fetched, error) {
	var r result
	err := p.persist(ctx, func(ctx context.Context, h callRef) (err error) {
		r, err = h.exchange(ctx, request{Op: opGet, Queue: p.queue, WithPlaces: true, Requeues: p.requeues.unseenOn(h.line)})
		return err
	})
	return Fetched{Delivery: r.fetched, Hold: Hold{p, r.hold, r.attempt}, Remaining: r.Count}, err
}

// Purge durably discards the ready messages and returns how many there were.
func (p *Proxy) Purge(ctx context.Context) (int64, error) {
	r, err := p.ask(ctx, request{Op: opPurge})
	return r.Count, err
}

// Retire is lazyqueue.Queue.Retire. The caller then deletes the queue's definition.
func (p *Proxy) Retire(ctx context.Context, ifUnused, ifEmpty bool) (int64, error) {
	r, err := p.ask(ctx, request{Op: opRetire, IfUnused: ifUnused, IfEmpty: ifEmpty})
	return r.Count, err
}

// flushPatience is how long Flush looks for a server. Its caller is only leaving.
const flushPatience = 2 * time.Second

// Flush waits until the answers that the present server has had are durable, for
// as long as that server is there and ctx lasts. ErrUnavailable before ctx ends
// means that the queue has no server, so that no answer is still on its way to one.
// Only the done of Answer tells whether a given answer has counted.
func (p *Proxy) Flush(ctx context.Context) error {
	p.awaitDeferred(ctx)
	search, cancel := context.WithTimeout(ctx, flushPatience)
	defer cancel()
	return p.persist(search, func(_ context.Context, h callRef) error {
		_, err := h.exchange(ctx, request{Op: opFlush, Queue: p.queue})
		return err
	})
}

// Stats returns the queue's figures. With touch, asking counts as a use of it.
func (p *Proxy) Stats(ctx context.Context, touch bool) (lazyqueue.Stats, error) {
	r, err := p.ask(ctx, request{Op: opStats, Touch: touch})
	return r.Stats.Stats, err
}

// surveyRounds lets a survey try each of a queue's usual three members.
const surveyRounds = 3

// Stats returns the figures of many queues, asking each node about all of its
// own at once. It waits for no election: a queue without a server gets nil.
func (c *Client) Stats(ctx context.Context, proxies []*Proxy) []*Stats {
	ctx, cancel := context.WithTimeout(ctx, c.patience)
	defer cancel()
	stats := make([]*Stats, len(proxies))
	for range surveyRounds {
		byNode := make(map[uint32][]int)
		for i, p := range proxies {
			if stats[i] != nil {
				continue
			}
			if node, err := p.finder.pick(); err == nil {
				byNode[node] = append(byNode[node], i)
			}
		}
		var asking sync.WaitGroup
		for node, indexes := range byNode {
			asking.Go(func() {
				survey := request{Op: opSurvey}
				for _, i := range indexes {
					survey.Queues = append(survey.Queues, proxies[i].queue)
				}
				r, err := c.newCall(node).exchange(ctx, survey)
				for j, i := range indexes {
					var found surveyed
					if err == nil && j < len(r.Survey) {
						found = r.Survey[j]
					}
					if stats[i] = found.Stats; found.Stats == nil {
						proxies[i].finder.missed(node, &NotHereError{Try: found.Try})
					}
				}
			})
		}
		asking.Wait()
	}
	return stats
}

func (p *Proxy) ask(ctx context.Context, r request) (got result, err error) {
	r.Queue = p.queue
	err = p.persist(ctx, func(ctx context.Context, h callRef) (err error) {
		got, err = h.exchange(ctx, r)
		return err
	})
	return got, err
}

// beforeNextRequest does work on a goroutine, and has later requests wait for it.
func (p *Proxy) beforeNextRequest(work func()) {
	done := make(chan struct{})
	p.mu.Lock()
	earlier := p.deferred
	p.deferred = done
	p.mu.Unlock()
	p.client.spawn(func() {
		defer close(done)
		work()
		if earlier != nil {
			p.await(p.client.ctx, earlier)
		}
	})
}

func (p *Proxy) awaitDeferred(ctx context.Context) {
	p.mu.Lock()
	deferred := p.deferred
	p.mu.Unlock()
	if deferred != nil {
		p.await(ctx, deferred)
	}
}

func (p *Proxy) await(ctx context.Context, done <-chan struct{}) {
	select {
	case <-done:
	case <-ctx.Done():
	case <-p.client.ctx.Done(): // after which nothing is spawned
	}
}

// persist repeats a try, each time under a new id, until it reaches the server.
func (p *Proxy) persist(ctx context.Context, try func(context.Context, callRef) error) error {
	ctx, cancel := context.WithTimeout(ctx, p.client.patience)
	defer cancel()
	p.awaitDeferred(ctx)
	for misses := 1; ; misses++ {
		if err := p.unusable(); err != nil {
			return err
		}
		node, err := p.finder.pick()
		if err == nil {
			err = try(ctx, p.client.newCall(node))
		}
		if !isMiss(err) {
			return err
		}
		if !p.finder.missed(node, err) || !pause(ctx, retryDelay(misses)) {
			return ErrUnavailable
		}
	}
}

// pause waits, and returns false if ctx ends first.
func pause(ctx context.Context, delay time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(delay):
	}
	return ctx.Err() == nil
}

// result is what a request came to.
type result struct {
	response
	hold    callRef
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
	if r.err = err; err != nil {
		return
	}
	if err := json.Unmarshal(f.Bytes(), &r.response); err != nil {
		f.Fail()
	}
	if r.isGet {
		d := f.delivery(r.hold.ref(0), f.block)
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

// exchange makes one request under the hold's id.
func (h callRef) exchange(ctx context.Context, r request) (result, error) {
	encoded, err := json.Marshal(r)
	if err != nil {
		return result{}, fmt.Errorf("encode a request: %w", err)
	}
	pending := &pendingRequest{result: result{hold: h}, isGet: r.Op == opGet, done: make(chan struct{})}
	sent := h.line.call(h.id, pending, func(o *output) {
		m := o.begin(kindRequest, h.id)
		o.buf = append(o.buf, encoded...)
		o.end(m)
	})
	if !sent {
		return result{}, ErrLost
	}
	select {
	case <-pending.done:
	case <-ctx.Done():
		if h.line.takeCall(h.id) != nil {
			h.line.send(kindCancel, h.id, 0) // in case it leaves an attachment
			return result{}, ErrUnavailable
		}
		<-pending.done
	}
	return pending.result, pending.err
}

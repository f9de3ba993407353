package remote

import (
	"context"
	"encoding/json"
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
	p := &Proxy{client: c, queue: queue, finder: finder{network: c.node, locate: locate}}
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
		c.cancelFromQueue()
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
	err := p.untilServed(ctx, func(ctx context.Context, call callRef) (err error) {
		r, err = call.roundTrip(ctx, request{Op: opGet, Queue: p.queue, WithPlaces: true, Requeues: p.requeues.unseenOn(call.conn)})
		return err
	})
	return Fetched{Delivery: r.fetched, Hold: Hold{p, r.call, r.attempt}, Remaining: r.Count}, err
}

// Purge durably discards the ready messages and returns how many there were.
func (p *Proxy) Purge(ctx context.Context) (int64, error) {
	r, err := p.ask(ctx, request{Op: opPurge})
	return r.Count, err
}

// Retire is Served.Retire. The caller then deletes the queue's definition. It waits for
// as long as the server takes, which may have dead letters to put in safety first.
func (p *Proxy) Retire(ctx context.Context, ifUnused, ifEmpty bool) (int64, error) {
	r, err := p.askPatiently(ctx, request{Op: opRetire, IfUnused: ifUnused, IfEmpty: ifEmpty})
	return r.Count, err
}

// Run has the queue's server pass input, which means nothing to this package, to
// Served.Run. If that server is lost, the next one runs it again.
func (p *Proxy) Run(ctx context.Context, input json.RawMessage) (json.RawMessage, error) {
	r, err := p.askPatiently(ctx, request{Op: opRun, Input: input})
	return r.Output, err
}

// askPatiently is ask, except that only the search for the server is limited by the client's patience.
func (p *Proxy) askPatiently(ctx context.Context, r request) (got result, err error) {
	r.Queue = p.queue
	err = p.untilServed(ctx, func(_ context.Context, call callRef) (err error) {
		got, err = call.roundTrip(ctx, r)
		return err
	})
	return got, err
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
	return p.untilServed(search, func(_ context.Context, call callRef) error {
		_, err := call.roundTrip(ctx, request{Op: opFlush, Queue: p.queue})
		return err
	})
}

// Stats returns the queue's figures. With touch, asking counts as a use of it.
func (p *Proxy) Stats(ctx context.Context, touch bool) (lazyqueue.Stats, error) {
	r, err := p.ask(ctx, request{Op: opStats, Touch: touch})
	return r.Stats.Stats, err
}

// statsRounds lets Client.Stats try each of a queue's usual three members.
const statsRounds = 3

// Stats returns the figures of many queues, asking each node about all of its
// own at once. It waits for no election: a queue without a server gets nil.
func (c *Client) Stats(ctx context.Context, proxies []*Proxy) []*Stats {
	ctx, cancel := context.WithTimeout(ctx, c.patience)
	defer cancel()
	stats := make([]*Stats, len(proxies))
	for range statsRounds {
		byNode := make(map[uint32][]int)
		for i, p := range proxies {
			if stats[i] != nil {
				continue
			}
			node, err := p.finder.pick()
			if err == nil {
				byNode[node] = append(byNode[node], i)
			}
		}
		var asking sync.WaitGroup
		for node, indexes := range byNode {
			asking.Go(func() {
				ask := request{Op: opListStats}
				for _, i := range indexes {
					ask.Queues = append(ask.Queues, proxies[i].queue)
				}
				r, err := c.newCall(node).roundTrip(ctx, ask)
				for j, i := range indexes {
					var found queueStats
					if err == nil && j < len(r.StatsList) {
						found = r.StatsList[j]
					}
					stats[i] = found.Stats
					if found.Stats == nil {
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
	err = p.untilServed(ctx, func(ctx context.Context, call callRef) (err error) {
		got, err = call.roundTrip(ctx, r)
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

// untilServed repeats a try, each time under a new id, until it reaches the server.
func (p *Proxy) untilServed(ctx context.Context, try func(context.Context, callRef) error) error {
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
		if !p.finder.missed(node, err) || !p.client.crowd.pause(ctx, misses) {
			return ErrUnavailable
		}
	}
}

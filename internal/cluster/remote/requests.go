package remote

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// begin starts a request. It may wait for the disk or for other nodes, so it
// gets a goroutine; all that came before it on the connection has been done.
func (cs *consumeServer) begin(f *frame) error {
	var r request
	if err := json.Unmarshal(f.Rest(), &r); err != nil {
		return fmt.Errorf("%w: %w", errMalformed, err)
	}
	if r.Op < opConsume || r.Op > opListStats || r.Prefetch < 0 ||
		slices.ContainsFunc(r.Requeues, func(q requeue) bool { return !isRequeue(q.Answer) }) {
		return errMalformed
	}
	call := f.id
	var a *attachment
	if r.Op == opConsume || r.Op == opGet {
		a = &attachment{server: cs, id: call, queue: r.Queue, window: consumerWindow, held: make(map[uint64]lazyqueue.Ref)}
		cs.mu.Lock()
		_, taken := cs.attachments[call]
		if !taken {
			cs.attachments[call] = a
		}
		cs.mu.Unlock()
		if taken {
			return errMalformed
		}
	}
	cs.requests.Go(func() error {
		cs.serve(call, &r, a)
		return nil
	})
	return nil
}

func (cs *consumeServer) serve(call uint64, r *request, a *attachment) {
	var fetched lazyqueue.Delivery
	result, err := cs.perform(r, a, &fetched)
	var encoded []byte
	if err == nil {
		encoded, err = json.Marshal(result)
	}
	cs.conn.reply(call, err, func(o *output) {
		o.buf = codec.AppendBytes(o.buf, encoded)
		if fetched.Block != nil {
			a.encode(o, &fetched)
		}
	})
	if fetched.Block != nil {
		fetched.Block.Release()
	}
	if err != nil && a != nil {
		cs.mu.Lock()
		defer cs.mu.Unlock()
		a.cancel(0)
	}
}

func (cs *consumeServer) perform(r *request, a *attachment, fetched *lazyqueue.Delivery) (result response, err error) {
	if r.Op == opListStats {
		return response{StatsList: cs.listStats(r.Queues)}, nil
	}
	served, err := cs.host.Resolve(r.Queue)
	if err != nil {
		return result, err
	}
	core := served.Core()
	applyRequeues(core, r.Requeues)
	switch r.Op {
	case opConsume:
		result.WithPlaces, err = a.prepare(served, r)
		if err == nil {
			result.Active, err = a.consume(served, r)
			result.CanPause = true
		}
		if err == nil && a.withOffsets {
			result.Offset, err = a.consumer.Seek(r.Stream)
		}
	case opGet:
		result.WithPlaces, err = a.prepare(served, r)
		if err == nil {
			result.Count, err = a.get(served, fetched)
		}
		if errors.Is(err, lazyqueue.ErrEmpty) {
			err = cmp.Or(cs.confirmLeadership(r.Queue, served), err)
		}
	case opPurge:
		err = cs.await(func(done func(error)) { result.Count = served.Purge(done) })
		if err == nil && !cs.stillServes(r.Queue, core) {
			err = &NotHereError{} // a retired core purges nothing
		}
	case opRetire:
		// A leader that was replaced without knowing it has not seen what its successor
		// confirmed, and would find the queue empty. Its flush fails.
		err = cs.flushIfReplicated(served)
		if err == nil {
			result.Count, err = served.Retire(r.IfUnused, r.IfEmpty)
		}
	case opFlush:
		if len(r.Requeues) > 0 {
			err = cs.confirmLeadership(r.Queue, served) // a retired core has ignored them
		} else {
			err = cs.await(served.Flush)
		}
	case opRun:
		result.Output, err = served.Run(cs.ctx, r.Input)
	case opStats:
		if r.Touch {
			served.Touch()
		}
		result.Stats.Stats = core.Stats()
		err = lazyqueue.ErrDeleted // so a declare waits for the deletion, and then makes a new queue
		if !served.IsClosing() {
			err = cs.confirmLeadership(r.Queue, served)
		}
	}
	// A core is also retired when the queue moves, and only the host knows which it was.
	if errors.Is(err, lazyqueue.ErrDeleted) || err != nil && r.Op != opFlush && !cs.stillServes(r.Queue, core) {
		err = &NotHereError{}
	}
	return result, err
}

// confirmLeadership fails unless all that the core has shown so far will stand.
// A leader that is cut off finds its queue empty while the next one takes publishes,
// and one that has just purged shows a count that its own failure would undo.
func (cs *consumeServer) confirmLeadership(queue uint64, served Served) error {
	err := cs.flushIfReplicated(served)
	if err == nil && !cs.stillServes(queue, served.Core()) {
		return &NotHereError{}
	}
	return err
}

// flushIfReplicated fails if another leader has taken over. An unreplicated queue gets
// another server only once its core is retired, so it is spared the wait for a sync.
func (cs *consumeServer) flushIfReplicated(served Served) error {
	if !served.Core().Replicated() {
		return nil
	}
	return cs.await(served.Flush)
}

func (cs *consumeServer) stillServes(queue uint64, core *lazyqueue.Queue) bool {
	served, err := cs.host.Resolve(queue)
	return err == nil && served.Core() == core
}

// await starts something and waits for its end, or that of the connection.
func (cs *consumeServer) await(start func(done func(error))) error {
	ended := make(chan error, 1)
	start(func(err error) { ended <- err })
	select {
	case err := <-ended:
		return err
	case <-cs.ctx.Done():
		return ErrLost
	}
}

func (cs *consumeServer) listStats(queues []uint64) []queueStats {
	results := make([]queueStats, len(queues))
	for i, queue := range queues {
		served, err := cs.host.Resolve(queue)
		if elsewhere, ok := errors.AsType[*NotHereError](err); ok {
			results[i].Try = elsewhere.Try
		} else if err == nil {
			stats := &Stats{Stats: served.Core().Stats(), Deduplication: served.Deduplication()}
			stats.OldestReady, _ = served.Core().OldestReady()
			results[i].Stats = stats
		}
	}
	return results
}

// prepare waits until the queue may deliver, and tells whether deliveries will have their places.
func (a *attachment) prepare(served Served, r *request) (withPlaces bool, err error) {
	if served.Core().IsStream() != (r.Stream != nil) {
		return false, lazyqueue.ErrStream
	}
	err = served.OpenForDelivery()
	if err == nil {
		awaitRequeues(a.server.ctx, served.Core())
	}
	// Nothing reads these before consume or get has taken the lock.
	a.withOffsets = r.Stream != nil
	a.withPlaces = r.WithPlaces && served.Core().Replicated() && !a.withOffsets
	return a.withPlaces, err
}

func (a *attachment) consume(served Served, r *request) (active bool, err error) {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	if a.cancelled {
		return false, ErrLost
	}
	a.served, a.outlet, a.withActivity = served, lazyqueue.NewOutlet(a), r.WithActivity
	if r.WithAllowance {
		a.shared = lazyqueue.Allowance()
	}
	a.consumer, err = served.Core().Consume(lazyqueue.ConsumerOptions{
		Receiver: a, Outlet: a.outlet, Shared: &a.shared,
		Prefetch: r.Prefetch, Priority: r.Priority, Exclusive: r.Exclusive,
	})
	return err == nil && a.consumer.Active(), err
}

func (a *attachment) get(served Served, fetched *lazyqueue.Delivery) (int64, error) {
	for ready := store.NewSignal(); ; {
		remaining, err := a.tryGet(served, fetched, ready)
		if !errors.Is(err, lazyqueue.ErrBusy) {
			return remaining, err
		}
		select {
		case <-ready:
		case <-a.server.ctx.Done():
			return 0, ErrLost
		}
	}
}

func (a *attachment) tryGet(served Served, fetched *lazyqueue.Delivery, ready store.Signal) (int64, error) {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	if a.cancelled {
		return 0, ErrLost
	}
	var d lazyqueue.Delivery
	remaining, err := served.Core().Get(&d, ready)
	if err == nil {
		// Nothing more will be delivered, so the attachment ends with its answer.
		*fetched, a.served, a.cancelled = d, served, true
		a.Receive(fetched)
	}
	return remaining, err
}

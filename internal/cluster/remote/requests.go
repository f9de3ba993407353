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
func (d *depot) begin(f *frame) error {
	var r request
	if err := json.Unmarshal(f.Rest(), &r); err != nil {
		return fmt.Errorf("%w: %w", errMalformed, err)
	}
	if r.Op < opConsume || r.Op > opSurvey || r.Prefetch < 0 ||
		slices.ContainsFunc(r.Requeues, func(q requeue) bool { return !isRequeue(q.Answer) }) {
		return errMalformed
	}
	call := f.id
	var a *attachment
	if r.Op == opConsume || r.Op == opGet {
		a = &attachment{depot: d, id: call, queue: r.Queue, window: consumerWindow, held: make(map[uint64]lazyqueue.Ref)}
		d.mu.Lock()
		_, taken := d.attachments[call]
		if !taken {
			d.attachments[call] = a
		}
		d.mu.Unlock()
		if taken {
			return errMalformed
		}
	}
	d.requests.Go(func() error {
		d.serve(call, &r, a)
		return nil
	})
	return nil
}

func (d *depot) serve(call uint64, r *request, a *attachment) {
	var fetched lazyqueue.Delivery
	result, err := d.perform(r, a, &fetched)
	var encoded []byte
	if err == nil {
		encoded, err = json.Marshal(result)
	}
	d.wire.reply(call, err, func(o *output) {
		o.buf = codec.AppendBytes(o.buf, encoded)
		if fetched.Block != nil {
			a.encode(o, &fetched)
		}
	})
	if fetched.Block != nil {
		fetched.Block.Release()
	}
	if err != nil && a != nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		a.cancel(0)
	}
}

func (d *depot) perform(r *request, a *attachment, fetched *lazyqueue.Delivery) (result response, err error) {
	if r.Op == opSurvey {
		return response{Survey: d.survey(r.Queues)}, nil
	}
	served, err := d.host.Resolve(r.Queue)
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
	case opGet:
		result.WithPlaces, err = a.prepare(served, r)
		if err == nil {
			result.Count, err = a.get(served, fetched)
		}
		if errors.Is(err, lazyqueue.ErrEmpty) {
			err = cmp.Or(d.vouch(r.Queue, served), err)
		}
	case opPurge:
		if err = d.await(func(done func(error)) { result.Count = served.Purge(done) }); err == nil && !d.stillServes(r.Queue, core) {
			err = &NotHereError{} // a retired core purges nothing
		}
	case opRetire:
		// A leader that has been replaced may find a queue empty that is not.
		if err = d.await(served.Flush); err == nil {
			result.Count, err = served.Retire(r.IfUnused, r.IfEmpty)
		}
	case opFlush:
		if len(r.Requeues) > 0 {
			err = d.vouch(r.Queue, served) // a retired core has ignored them
		} else {
			err = d.await(served.Flush)
		}
	case opErrand:
		result.Report, err = served.Run(d.ctx, r.Errand)
	case opStats:
		if r.Touch {
			served.Touch()
		}
		result.Stats.Stats = core.Stats()
		err = d.vouch(r.Queue, served)
	}
	// A core is also retired when the queue moves, and only the host knows which it was.
	if errors.Is(err, lazyqueue.ErrDeleted) || err != nil && r.Op != opFlush && !d.stillServes(r.Queue, core) {
		err = &NotHereError{}
	}
	return result, err
}

// vouch fails unless all that the core has shown so far will stand. A leader may
// have been replaced, or have counted on a purge that no majority has synced.
func (d *depot) vouch(queue uint64, served Served) error {
	err := d.await(served.Flush)
	if err == nil && !d.stillServes(queue, served.Core()) {
		return &NotHereError{}
	}
	return err
}

func (d *depot) stillServes(queue uint64, core *lazyqueue.Queue) bool {
	served, err := d.host.Resolve(queue)
	return err == nil && served.Core() == core
}

// await starts something and waits for its end, or that of the connection.
func (d *depot) await(start func(done func(error))) error {
	ended := make(chan error, 1)
	start(func(err error) { ended <- err })
	select {
	case err := <-ended:
		return err
	case <-d.ctx.Done():
		return ErrLost
	}
}

func (d *depot) survey(queues []uint64) []surveyed {
	results := make([]surveyed, len(queues))
	for i, queue := range queues {
		served, err := d.host.Resolve(queue)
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
	err = served.OpenForDelivery()
	if err == nil {
		awaitRequeues(a.depot.ctx, served.Core())
	}
	// Nothing reads it before consume or get has taken the lock.
	a.withPlaces = r.WithPlaces && served.Core().Replicated()
	return a.withPlaces, err
}

func (a *attachment) consume(served Served, r *request) (active bool, err error) {
	a.depot.mu.Lock()
	defer a.depot.mu.Unlock()
	if a.cancelled {
		return false, ErrLost
	}
	a.served, a.outlet = served, lazyqueue.NewOutlet(a)
	a.consumer, err = served.Core().Consume(lazyqueue.ConsumerOptions{
		Receiver: a, Outlet: a.outlet, Shared: &a.shared,
		Prefetch: r.Prefetch, Priority: r.Priority, Exclusive: r.Exclusive,
	})
	return err == nil && a.consumer.Active(), err
}

func (a *attachment) get(served Served, fetched *lazyqueue.Delivery) (int64, error) {
	for atHand := store.NewSignal(); ; {
		remaining, err := a.tryGet(served, fetched, atHand)
		if !errors.Is(err, lazyqueue.ErrBusy) {
			return remaining, err
		}
		select {
		case <-atHand:
		case <-a.depot.ctx.Done():
			return 0, ErrLost
		}
	}
}

func (a *attachment) tryGet(served Served, fetched *lazyqueue.Delivery, atHand store.Signal) (int64, error) {
	a.depot.mu.Lock()
	defer a.depot.mu.Unlock()
	if a.cancelled {
		return 0, ErrLost
	}
	var d lazyqueue.Delivery
	remaining, err := served.Core().Get(&d, atHand)
	if err == nil {
		// Nothing more will be delivered, so the attachment ends with its answer.
		*fetched, a.served, a.cancelled = d, served, true
		a.Receive(fetched)
	}
	return remaining, err
}

package migrate

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/policy"
)

// leaseTick is how often leases are looked at.
const leaseTick = 50 * time.Millisecond

// leases keep the target's queues from expiring while a run lasts. Such a queue's time
// runs from the import, which may have been days ago, and a publish does not renew it.
// It could otherwise go in the middle of a move, with all that the source has given up.
type leases struct {
	target *peer
	// stop is nil until the first lease has started the goroutine that renews them.
	stop, stopped chan struct{}

	mu   sync.Mutex
	held map[definitions.Object]*lease
}

type lease struct {
	interval time.Duration
	due      time.Time
	// err is why the latest renewal failed.
	err error
}

func newLeases(target *peer) *leases {
	return &leases{target: target, held: make(map[definitions.Object]*lease)}
}

// take renews a queue that expires now, and then three times in each of its lifetimes.
func (ls *leases) take(ctx context.Context, d *destination) error {
	expires := d.treatment().Expires
	if expires == policy.Unset {
		return nil
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	interval := time.Duration(expires) * time.Millisecond / 3
	if l := ls.held[d.object()]; l != nil && l.interval == interval && l.err == nil {
		return nil
	}
	if _, err := ls.target.inspect(ctx, d.VHost, d.Name); err != nil {
		return fmt.Errorf("keep the target's queue from expiring: %w", err)
	}
	ls.held[d.object()] = &lease{interval: interval, due: time.Now().Add(interval)}
	if ls.stop == nil {
		ls.stop, ls.stopped = make(chan struct{}), make(chan struct{})
		go ls.keep(context.WithoutCancel(ctx))
	}
	return nil
}

func (ls *leases) drop(queue definitions.Object) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	delete(ls.held, queue)
}

func (ls *leases) keep(ctx context.Context) {
	defer close(ls.stopped)
	for {
		select {
		case <-time.After(leaseTick):
			ls.renewDue(ctx, false)
		case <-ls.stop:
			ls.renewDue(ctx, true)
			return
		}
	}
}

func (ls *leases) renewDue(ctx context.Context, all bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for queue, l := range ls.held {
		if now := time.Now(); all || now.After(l.due) {
			l.due = now.Add(l.interval)
			_, l.err = ls.target.inspect(ctx, queue.VHost, queue.Name)
		}
	}
}

// end renews each queue a last time, and returns why that failed for some.
func (ls *leases) end() map[definitions.Object]error {
	if ls.stop != nil {
		close(ls.stop)
		<-ls.stopped
	}
	failures := make(map[definitions.Object]error)
	for queue, l := range ls.held {
		if l.err != nil {
			failures[queue] = fmt.Errorf("the target's queue could not be kept from expiring: %w", l.err)
		}
	}
	return failures
}

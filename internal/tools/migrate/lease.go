package migrate

import (
	"fmt"
	"sync"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/model/definitions"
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

	mu    sync.Mutex
	conns map[string]*amqp091.Connection // by vhost
	held  map[definitions.Object]*lease
}

type lease struct {
	interval time.Duration
	due      time.Time
	// err is why the latest renewal failed.
	err error
}

func newLeases(target *peer) *leases {
	return &leases{target: target, conns: make(map[string]*amqp091.Connection), held: make(map[definitions.Object]*lease)}
}

// take renews a queue now, and then three times in each of its lifetimes.
func (ls *leases) take(queue definitions.Object, lifetime time.Duration) error {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if err := ls.renew(queue); err != nil {
		return fmt.Errorf("keep the target's queue from expiring: %w", err)
	}
	ls.held[queue] = &lease{interval: lifetime / 3, due: time.Now().Add(lifetime / 3)}
	if ls.stop == nil {
		ls.stop, ls.stopped = make(chan struct{}), make(chan struct{})
		go ls.keep()
	}
	return nil
}

func (ls *leases) keep() {
	defer close(ls.stopped)
	for {
		select {
		case <-time.After(leaseTick):
			ls.renewDue(false)
		case <-ls.stop:
			ls.renewDue(true)
			return
		}
	}
}

func (ls *leases) renewDue(all bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for queue, l := range ls.held {
		if now := time.Now(); all || now.After(l.due) {
			l.due, l.err = now.Add(l.interval), ls.renew(queue)
		}
	}
}

func (ls *leases) renew(queue definitions.Object) error {
	if conn := ls.conns[queue.VHost]; conn == nil || conn.IsClosed() {
		conn, err := ls.target.dial(queue.VHost, amqp091.Table{})
		if err != nil {
			return err
		}
		ls.conns[queue.VHost] = conn
	}
	ch, err := ls.conns[queue.VHost].Channel()
	if err != nil {
		return err
	}
	defer hangUp(ch)
	_, err = inspect(ch, queue.Name)
	return err
}

// end renews each queue a last time, and returns why that failed for some.
func (ls *leases) end() map[definitions.Object]error {
	if ls.stop != nil {
		close(ls.stop)
		<-ls.stopped
	}
	for _, conn := range ls.conns {
		hangUp(conn)
	}
	failures := make(map[definitions.Object]error)
	for queue, l := range ls.held {
		if l.err != nil {
			failures[queue] = fmt.Errorf("the target's queue could not be kept from expiring: %w", l.err)
		}
	}
	return failures
}

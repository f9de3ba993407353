package endpoint

import (
	"time"

	"github.com/stowmq/stowmq/internal/await"
	"github.com/stowmq/stowmq/lazyqueue"
)

// This file is for a consumer that is Credited: each delivery uses up one of the credit
// that its client has given, and no answer brings that back.

const (
	// lookInterval is the time between two looks at a queue that is being drained.
	lookInterval = 5 * time.Millisecond
	// maxIdleLooks is how often in a row a queue may have ready messages and deliver none. They may be
	// on their way from the disk, but they may also wait for their key or be meant for another consumer.
	maxIdleLooks = 40
)

// credit is the state of a Credited consumer.
type credit struct {
	allowance lazyqueue.Credit
	// taken counts its deliveries, and allowed is how many it may have had in all.
	taken, allowed int
	// awaitsAvailable is set while AwaitAvailable is under way.
	awaitsAvailable bool
}

// SetCredit lets the consumer take so many more deliveries. Should that be fewer than
// before, those that are on their way still come.
func (k *Consumer) SetCredit(count int) {
	if k.subscription != nil && !k.channel.closed {
		k.credit.allowed = k.credit.taken + count
		k.channel.conn.outlet.Allow(&k.credit.allowance, k.credit.allowed)
	}
}

// WithdrawCredit is SetCredit(0), and returns once no more deliveries can come.
func (k *Consumer) WithdrawCredit() {
	if k.subscription != nil {
		k.SetCredit(0)
		k.channel.conn.outlet.Drain()
	}
}

// AwaitAvailable calls done once the consumer has used up its credit, or has had what its queue has
// for it now. The channel is not busy meanwhile. A call that meets an earlier one leaves it to that.
func (k *Consumer) AwaitAvailable(done func()) {
	switch {
	case k.credit.awaitsAvailable:
	case k.subscription == nil:
		done()
	default:
		k.credit.awaitsAvailable = true
		k.channel.conn.commit() // what the client has just given back is available too
		k.lookAtQueue(0, 0, done)
	}
}

func (k *Consumer) lookAtQueue(pause time.Duration, idleLooks int, done func()) {
	c, s, before := k.channel.conn, k.subscription, k.credit.taken
	var stats lazyqueue.Stats
	c.start(nil, operation{
		work: func() (err error) {
			await.Sleep(c.server.ctx, pause)
			stats, err = s.Queue().Backend().Stats(c.server.ctx, false)
			return err
		},
		done: func(err error) {
			c.outlet.Drain()
			idleLooks++
			if k.credit.taken > before {
				idleLooks = 0
			}
			// Another node's figures can overtake its last deliveries.
			mayGetMore := stats.Ready.Count > 0 && s.Active() || s.Forwarded() && idleLooks < 2
			if err == nil && mayGetMore && idleLooks < maxIdleLooks && k.credit.taken < k.credit.allowed && !k.channel.closed {
				k.lookAtQueue(lookInterval, idleLooks, done)
				return
			}
			k.credit.awaitsAvailable = false
			done()
		},
	})
}

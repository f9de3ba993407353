package remote

import (
	"cmp"

	"github.com/stowmq/stowmq/lazyqueue"
)

// This file takes a consumer's deliveries from its server to its outlet, and controls their flow.

// inbox holds the deliveries of one attachment until the outlet takes them.
type inbox struct {
	deliveries []lazyqueue.Delivery // from head on; the last of each frame owns its block
	head       int
	passed     uint64 // the number of the delivery at head
	freed      int    // window that the server has not been given back
}

func (in *inbox) waiting() []lazyqueue.Delivery { return in.deliveries[in.head:] }

func (in *inbox) drop(count int) {
	waiting := in.waiting()
	for i := range count {
		if block := waiting[i].Block; i+1 == len(waiting) || waiting[i+1].Block != block {
			in.freed += frameCost(len(block.Data))
			block.Release()
		}
	}
	clear(waiting[:count])
	in.head += count
	in.passed += uint64(count)
	if left := len(waiting) - count; left <= in.head {
		copy(in.deliveries, in.waiting())
		clear(in.waiting())
		in.deliveries, in.head = in.deliveries[:left], 0
	}
}

func (in *inbox) discard() {
	in.drop(len(in.waiting()))
	*in = inbox{}
}

// receive takes a frame of deliveries.
func (c *Consumer) receive(f *frame) {
	c.mu.Lock()
	defer c.unlock()
	if !c.attached || c.attachment.id != f.id || !f.More() {
		return
	}
	in := &c.inbox
	before := len(in.deliveries)
	for number := in.passed + uint64(len(in.waiting())); f.More(); number++ {
		d := f.delivery(c.attachment.ref(number), f.block)
		if c.withPlaces {
			c.attempts[deliveryKey(d.Ref)] = attempt{f.place(), d.Attempts}
		}
		if c.stream != nil {
			d.Offset = f.Uvarint()
		}
		in.deliveries = append(in.deliveries, d)
	}
	if f.Err() != nil {
		for _, d := range in.deliveries[before:] {
			delete(c.attempts, deliveryKey(d.Ref))
		}
		clear(in.deliveries[before:])
		in.deliveries = in.deliveries[:before]
		return
	}
	f.block.Retain()
	c.active = true
	c.advance()
}

// advance passes on what the outlet and the prefetch have room for, and tells
// the server what it needs to know to send more.
func (c *Consumer) advance() {
	if !c.attached || !c.started {
		return
	}
	in := &c.inbox
	if room := min(len(in.waiting()), c.prefetch-c.held); room > 0 {
		taken, wake := c.feed.Offer(in.waiting()[:room])
		c.held, c.wake = c.held+taken, c.wake || wake
		if taken > 0 {
			c.resumeAt(in.waiting()[taken-1].Offset + 1)
		}
		in.drop(taken)
	}
	limit, mayStart := c.serverLimit()
	if c.toldLimit == notTold && !mayStart {
		return
	}
	if limit != c.toldLimit || in.freed >= consumerWindow/4 {
		c.attachment.conn.send(kindFlow, c.attachment.id, uint64(in.freed), uint64(limit))
		c.toldLimit, in.freed = limit, 0
	}
}

// serverLimit returns how many messages the server may have out with this
// attachment, or 0 if only the prefetch limits that. It cannot be told of no room at
// all, so for that the first flow, which starts deliveries, has to wait.
//
// The server knows nothing of earlier attachments. Say that a consumer with a
// prefetch of 1 is at work on a message when the leader changes. If the new leader
// sent that message again, it would wait in the inbox, out of reach of the
// consumer's nack, and be passed on right after it with no backoff.
func (c *Consumer) serverLimit() (limit int, mayStart bool) {
	if allowed, ok := c.feed.Allowed(); ok {
		// The server counts this attachment's deliveries, and from 1, as any Allowance does.
		return 1 + int(c.inbox.passed) + min(allowed, lazyqueue.MaxHeld), c.requeuedEarlier == 0
	}
	limit = c.feed.SharedLimit()
	earlier := c.heldEarlier + c.requeuedEarlier
	if earlier == 0 {
		return limit, true
	}
	room := min(cmp.Or(limit, c.prefetch), c.prefetch) - earlier
	return max(room, 1), room > 0
}

package lazyqueue

import (
	"slices"
	"sync"

	"github.com/stowmq/stowmq/internal/store"
)

const (
	// outletWindow is how much may wait in an outlet. It is the size of one
	// socket write, and all that a connection that stops reading can pin.
	outletWindow = 512 << 10
	// deliveryOverhead is charged per delivery, so that tiny ones fill the window too.
	deliveryOverhead = 128
	// maxOutletBlocks bounds the pinned blocks, each of which may hold far more
	// than the delivery that pins it.
	maxOutletBlocks = 256
)

// Delivery is a message on its way to a client. Its bytes lie in Block.
type Delivery struct {
	Ref                Ref
	Route, Props, Body []byte
	Block              *store.Block
	// Offset is its place in a stream queue.
	Offset uint64
	// Attempts is how often it was returned to a queue with a delivery limit or a backoff.
	Attempts    uint32
	Redelivered bool

	consumer *Consumer
}

// weight is what a delivery takes of its outlet's window.
func (d *Delivery) weight() int { return len(d.Route) + len(d.Props) + len(d.Body) + deliveryOverhead }

// Outlet is where the deliveries for one connection wait for its event loop.
// Queues fill it from any goroutine; one goroutine calls its methods.
type Outlet struct {
	waiter store.Waiter

	mu      sync.Mutex
	pending *deliveryList // nil while empty
	shut    bool
	starved []*Consumer // turned away for want of room or credit, in order
	spare   []*Consumer
	// forgotten counts those in starved that are starved no more. They are swept
	// out together, since removing each would make many cancels quadratic.
	forgotten int
}

// deliveryList is deliveries in order, with the blocks that it retains for their bytes.
type deliveryList struct {
	deliveries []Delivery
	blocks     []*store.Block
	bytes      int
}

var deliveryLists = sync.Pool{New: func() any { return new(deliveryList) }}

// NewOutlet returns an outlet that wakes w when it stops being empty.
func NewOutlet(w store.Waiter) *Outlet { return &Outlet{waiter: w} }

// Credit is a prefetch limit that consumers of one outlet share. The zero
// value has no limit.
type Credit struct {
	// Guarded by the outlet's lock.
	limit, held int
	feeds       []*Feed
	// isAllowance is set if answers do not lower held.
	isAllowance bool
}

// Allowance returns a Credit for one consumer that limits how many deliveries it gets in all,
// whether it answers them or not. It allows none until Allow.
func Allowance() Credit {
	return Credit{isAllowance: true, limit: 1, held: 1} // both count from 1, since 0 is no limit
}

// Allow sets how many deliveries an Allowance allows in all. It takes effect at the next Refill.
func (o *Outlet) Allow(c *Credit, total int) { o.SetLimit(c, total+1) }

// SetLimit changes a shared limit; 0 lifts it. It takes effect at the next Refill.
func (o *Outlet) SetLimit(c *Credit, limit int) {
	o.mu.Lock()
	c.limit = limit
	feeds := slices.Clone(c.feeds)
	o.mu.Unlock()
	for _, f := range feeds {
		f.consumer.resume()
	}
}

// Drain passes the waiting deliveries to their receivers. Refill must follow.
func (o *Outlet) Drain() {
	o.mu.Lock()
	p := o.pending
	o.pending = nil
	o.mu.Unlock()
	if p == nil {
		return
	}
	for rest := p.deliveries; len(rest) > 0; {
		c, count := rest[0].consumer, 1
		for count < len(rest) && rest[count].consumer == c {
			count++
		}
		c.receive(rest[:count])
		rest = rest[count:]
	}
	p.reset()
	deliveryLists.Put(p)
}

func (p *deliveryList) reset() {
	for _, block := range p.blocks {
		block.Release()
	}
	clear(p.deliveries)
	clear(p.blocks)
	*p = deliveryList{deliveries: p.deliveries[:0], blocks: p.blocks[:0]}
}

// retain keeps the block of the latest delivery until reset.
func (p *deliveryList) retain(block *store.Block) {
	if n := len(p.blocks); n == 0 || p.blocks[n-1] != block {
		block.Retain()
		p.blocks = append(p.blocks, block)
	}
}

// Shut turns deliveries away until the next Refill.
func (o *Outlet) Shut() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.shut = true
}

// Refill opens the outlet and gives consumers that were turned away another
// chance. Those that still find no room keep their place ahead of those that
// were served, so that one busy queue cannot starve the rest.
func (o *Outlet) Refill() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.shut = false
	line := o.starved
	if len(line) == 0 {
		return
	}
	o.starved, o.forgotten = o.spare, 0
	kept := line[:0]
	for _, c := range line {
		if !c.starved {
			continue
		}
		if !o.hasRoom(c) {
			kept = append(kept, c)
			continue
		}
		c.starved = false
		o.mu.Unlock()
		c.resume()
		o.mu.Lock()
	}
	clear(line[len(kept):])
	served := o.starved
	kept = append(kept, served...)
	clear(served)
	o.starved, o.spare = kept, served[:0]
}

// forget drops a paused or cancelled consumer from the line of those turned away.
func (o *Outlet) forget(c *Consumer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !c.starved {
		return
	}
	c.starved = false
	o.forgotten++
	if 2*o.forgotten > len(o.starved) {
		o.starved, o.forgotten = slices.DeleteFunc(o.starved, func(other *Consumer) bool { return !other.starved }), 0
	}
}

func (o *Outlet) hasRoom(c *Consumer) bool {
	if s := c.shared; o.shut || s != nil && s.limit > 0 && s.held >= s.limit {
		return false
	}
	return o.pending == nil || o.pending.bytes < outletWindow && len(o.pending.blocks) < maxOutletBlocks
}

// awaitsRefill tells whether a consumer that was turned away could now be served.
// A Refill is then due, and others must not take the room ahead of it.
func (o *Outlet) awaitsRefill() bool {
	return len(o.starved) > 0 && slices.ContainsFunc(o.starved, func(c *Consumer) bool { return c.starved && o.hasRoom(c) })
}

func (o *Outlet) starve(c *Consumer) {
	if !c.starved {
		c.starved = true
		o.starved = append(o.starved, c)
	}
}

// slot returns the place for the next delivery, so that it is built where it
// will lie. Either fillSlot or abandonSlot must follow.
func (o *Outlet) slot(c *Consumer) *Delivery {
	if o.pending == nil {
		o.pending = deliveryLists.Get().(*deliveryList)
	}
	return o.pending.add(c)
}

// add returns a delivery that is otherwise zero.
func (p *deliveryList) add(c *Consumer) *Delivery {
	n := len(p.deliveries)
	p.deliveries = slices.Grow(p.deliveries, 1)[:n+1]
	d := &p.deliveries[n]
	d.consumer = c
	return d
}

func (o *Outlet) abandonSlot() {
	p := o.pending
	last := len(p.deliveries) - 1
	p.deliveries[last] = Delivery{}
	p.deliveries = p.deliveries[:last]
	if last == 0 {
		o.pending = nil
		deliveryLists.Put(p)
	}
}

// fillSlot accounts for a delivery and tells whether the connection needs a wake.
func (o *Outlet) fillSlot(d *Delivery) bool {
	p := o.pending
	p.retain(d.Block)
	p.bytes += d.weight()
	if shared := d.consumer.shared; shared != nil {
		shared.held++
	}
	return len(p.deliveries) == 1
}

func (o *Outlet) repay(c *Credit, count int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !c.isAllowance {
		c.held -= count
	}
}

package lazyqueue

import (
	"container/heap"

	"github.com/tidwall/btree"
)

const notWaiting = -1

// roster holds a queue's consumers.
type roster struct {
	// all has the highest priority first, and within it the first to have come.
	// It is nil while there are none.
	all *btree.BTreeG[*Consumer]
	// waiting is a heap of those that can take a message: the highest priority
	// first, and within it the one that has waited longest.
	waiting []*Consumer
	clock   uint64
	// single is the single active consumer, if the queue has one.
	single *Consumer
}

func (c *Consumer) outranks(other *Consumer) bool {
	return c.priority > other.priority || c.priority == other.priority && c.joined < other.joined
}

func (r *roster) count() int {
	if r.all == nil {
		return 0
	}
	return r.all.Len()
}

// foremost needs a roster that is not empty.
func (r *roster) foremost() *Consumer {
	c, _ := r.all.Min()
	return c
}

func (r *roster) members() []*Consumer {
	if r.all == nil {
		return nil
	}
	return r.all.Items()
}

func (r *roster) add(c *Consumer) {
	if r.all == nil {
		r.all = newTree((*Consumer).outranks)
	}
	r.clock++
	c.joined = r.clock
	r.all.Set(c)
}

// remove does nothing to a consumer that has gone already.
func (r *roster) remove(c *Consumer) {
	r.setActive(c, false)
	if r.single == c {
		r.single = nil
	}
	if r.all != nil {
		r.all.Delete(c)
		if r.all.Len() == 0 {
			r.all = nil
		}
	}
}

// These five methods make waiting a heap.

func (r *roster) Len() int { return len(r.waiting) }

func (r *roster) Less(i, j int) bool {
	a, b := r.waiting[i], r.waiting[j]
	if a.priority != b.priority {
		return a.priority > b.priority
	}
	return a.lastFed < b.lastFed
}

func (r *roster) Swap(i, j int) {
	r.waiting[i], r.waiting[j] = r.waiting[j], r.waiting[i]
	r.waiting[i].place, r.waiting[j].place = i, j
}

func (r *roster) Push(x any) {
	c := x.(*Consumer)
	c.place = len(r.waiting)
	r.waiting = append(r.waiting, c)
}

func (r *roster) Pop() any {
	last := len(r.waiting) - 1
	c := r.waiting[last]
	r.waiting[last], c.place = nil, notWaiting
	r.waiting = r.waiting[:last]
	return c
}

// enlist puts a consumer at the back of the line, if it can take a message.
func (r *roster) enlist(c *Consumer) {
	if c.started && c.active && !c.yielding && c.place == notWaiting && c.held < c.prefetch {
		r.clock++
		c.lastFed = r.clock
		heap.Push(r, c)
	}
}

func (r *roster) delist(c *Consumer) {
	if c.place != notWaiting {
		heap.Remove(r, c.place)
	}
}

// fed sends the first in line to the back, or out of it if it is now full.
func (r *roster) fed(c *Consumer, count int) {
	c.held += count
	if c.held >= c.prefetch {
		r.delist(c)
	} else if len(r.waiting) > 1 {
		r.clock++
		c.lastFed = r.clock
		heap.Fix(r, c.place)
	}
}

func (r *roster) setActive(c *Consumer, active bool) {
	c.active, c.yielding = active, false
	if active {
		r.enlist(c)
	} else {
		r.delist(c)
	}
}

// activate serves all consumers, or else only the foremost.
func (r *roster) activate(single bool) {
	r.single = nil
	for i, c := range r.members() {
		r.setActive(c, !single || i == 0)
		if single && i == 0 {
			r.single = c
		}
	}
}

func (r *roster) clear() []*Consumer {
	all := r.members()
	for _, c := range all {
		c.active, c.yielding, c.place = false, false, notWaiting
	}
	*r = roster{}
	return all
}

package router

import "math/rand/v2"

type directMatcher[Q, X comparable] struct {
	byKey shrinkingMap[string, bindingList[Q, X]]
}

func (d *directMatcher[Q, X]) add(b *binding[Q, X]) {
	list := d.byKey.m[b.key]
	list.add(b, ofMatcher)
	d.byKey.put(b.key, list)
}

func (d *directMatcher[Q, X]) remove(b *binding[Q, X]) {
	list := d.byKey.m[b.key]
	list.remove(b, ofMatcher)
	if len(list) == 0 {
		d.byKey.delete(b.key)
	} else {
		d.byKey.put(b.key, list)
	}
}

func (d *directMatcher[Q, X]) match(m Message, w *walk[Q, X]) {
	for i := range m.keyCount() {
		w.follow(d.byKey.m[string(m.key(i))])
	}
}

type fanoutMatcher[Q, X comparable] struct {
	bindings bindingList[Q, X]
	// queues has the queue of each binding, which spares a wide fanout a cache miss for each.
	queues []Q
	bare   int // how many bindings are
}

// isBare tells whether b leads to a queue, with no key and no arguments. No
// two such bindings of one exchange have the same queue.
func (b *binding[Q, X]) isBare() bool {
	return b.target.exchange == nil && b.key == "" && b.args == nil
}

func (f *fanoutMatcher[Q, X]) add(b *binding[Q, X]) {
	f.bindings.add(b, ofMatcher)
	f.queues = append(f.queues, b.target.queue)
	if b.isBare() {
		f.bare++
	}
}

func (f *fanoutMatcher[Q, X]) remove(b *binding[Q, X]) {
	f.queues = swapRemove(f.queues, int(b.index[ofMatcher]))
	f.bindings.remove(b, ofMatcher)
	if b.isBare() {
		f.bare--
	}
}

func (f *fanoutMatcher[Q, X]) match(_ Message, w *walk[Q, X]) {
	if f.bare < len(f.bindings) || len(w.exchanges) > 1 {
		w.follow(f.bindings)
		return
	}
	// The walk begins and ends here, so it can reach no queue twice, and need not note which it has.
	w.matched = f.bare > 0
	w.queues = append(w.queues, f.queues...)
}

// randomMatcher follows one of its bindings.
type randomMatcher[Q, X comparable] struct{ fanoutMatcher[Q, X] }

func (r *randomMatcher[Q, X]) match(_ Message, w *walk[Q, X]) {
	if len(r.bindings) > 0 {
		w.repeatable = false
		w.reach(r.bindings[rand.IntN(len(r.bindings))].target)
	}
}

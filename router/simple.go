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

type fanoutMatcher[Q, X comparable] struct{ bindings bindingList[Q, X] }

func (f *fanoutMatcher[Q, X]) add(b *binding[Q, X]) { f.bindings.add(b, ofMatcher) }

func (f *fanoutMatcher[Q, X]) remove(b *binding[Q, X]) { f.bindings.remove(b, ofMatcher) }

func (f *fanoutMatcher[Q, X]) match(_ Message, w *walk[Q, X]) { w.follow(f.bindings) }

// randomMatcher follows one of its bindings.
type randomMatcher[Q, X comparable] struct{ fanoutMatcher[Q, X] }

func (r *randomMatcher[Q, X]) match(_ Message, w *walk[Q, X]) {
	if len(r.bindings) > 0 {
		w.repeatable = false
		w.reach(r.bindings[rand.IntN(len(r.bindings))].target)
	}
}

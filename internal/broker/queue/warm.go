package queue

import "runtime"

// The queues of a wide fanout do not fit in the processor's caches. Each is a chain of
// objects, and the lock or atomic at its end keeps the next chain from being followed
// meanwhile, so that most of a publish would be spent waiting for memory, a miss at a time.
// Reading a group of chains first, with nothing between them, lets their misses overlap.

// warmGroup is how many queues are read at once. A publish to fewer does without.
const warmGroup = 32

// warmQueues prepares for Enqueue to reach the ith queue.
func warmQueues(queues []*Queue, i int) {
	if i%warmGroup != 0 || len(queues)-i < warmGroup {
		return
	}
	var backends [warmGroup]*Backend
	for j, q := range queues[i : i+warmGroup] {
		backends[j] = q.backend.Load()
	}
	for _, backend := range backends {
		switch b := (*backend).(type) {
		case localBackend:
			b.log.core.Warm()
		case homeBackend:
			b.log.core.Warm()
		}
	}
}

// warmTargets prepares for Commit to reach the ith target. It reads only to fill the caches, and drops the results.
func warmTargets(targets []target, i int) {
	if i%warmGroup != 0 || len(targets)-i < warmGroup {
		return
	}
	for j := range targets[i : i+warmGroup] {
		if t := &targets[i+j]; t.isOpen {
			runtime.KeepAlive(t.queue.isHolding)
			t.queue.inflow.warm()
			t.gate.core.Gated()
		}
	}
}

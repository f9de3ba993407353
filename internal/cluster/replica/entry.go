package replica

import (
	"slices"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/lazyqueue"
)

// This file gathers a leader's operations in entries, proposes them, and answers those who wait.

// entry is one proposal, and those who wait for it.
type entry struct {
	leader  *Leader
	data    []byte
	waiters []waiter
	gate    queue.Gate  // of its publishes
	bytes   int64       // counted in unconfirmed
	read    bool        // it may bring messages, and so needs an opRead if the queue has readers
	done    func(error) // finish, allocated once
}

type waiter struct {
	published remote.Completion
	refused   []int
	isStamped bool
	flushed   func(error)
}

var entries sync.Pool

// extend lets add change the open entry, unless the leader is retired.
func (l *Leader) extend(add func(*entry)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.retired {
		return consensus.ErrNotLeader
	}
	add(l.open())
	l.proposeNow()
	return nil
}

// open returns the entry that takes the next operation. It needs the lock.
func (l *Leader) open() *entry {
	if n := len(l.entries); n > 0 && len(l.entries[n-1].data) < entryBytes {
		return l.entries[n-1]
	}
	e, ok := entries.Get().(*entry)
	if !ok {
		e = new(entry)
		e.done = e.finish
	}
	e.leader = l
	l.entries = append(l.entries, e)
	return e
}

// proposeNow has the worker come for the entries. It needs the lock.
func (l *Leader) proposeNow() {
	if !l.isDue && len(l.entries) > 0 {
		l.isDue = true
		l.replica.group.Do(l.propose)
	}
}

// proposeSoon is proposeNow within settleDelay.
func (l *Leader) proposeSoon() {
	switch {
	case l.isDue || l.settlesWait:
		return
	case l.settleTimer == nil:
		l.settleTimer = time.AfterFunc(settleDelay, l.endSettleDelay)
	default:
		l.settleTimer.Reset(settleDelay)
	}
	l.settlesWait = true
}

func (l *Leader) endSettleDelay() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.settlesWait = false
	l.proposeNow()
}

// proposeAll runs on the worker.
func (l *Leader) proposeAll() {
	l.mu.Lock()
	taken, reading := l.entries, l.reading
	l.entries, l.isDue = l.spare, false
	if l.settlesWait && l.settleTimer.Stop() {
		l.settlesWait = false
	}
	l.mu.Unlock()
	for _, e := range taken {
		if reading && e.read {
			e.data = appendOp(e.data, opRead, 0)
		}
		e.data = slices.Grow(e.data, consensus.TagSize)
		l.replica.group.ProposeIn(l.term, e.data, e.done)
	}
	clear(taken)
	l.spare = taken[:0]
}

func (e *entry) finish(err error) {
	l := e.leader
	l.unconfirmed.Add(-e.bytes)
	if e.gate != (queue.Gate{}) {
		e.gate.Leave()
	} else if e.read {
		l.core.Arrived(lazyqueue.Amount{})
	}
	for _, w := range e.waiters {
		switch {
		case w.flushed != nil:
			w.flushed(err)
		case err != nil && w.isStamped:
			w.published(nil, askToResend(err))
		case err != nil:
			w.published(nil, err)
		default:
			w.published(w.refused, nil)
		}
	}
	if cap(e.data) <= 4*entryBytes {
		clear(e.waiters)
		*e = entry{data: e.data[:0], waiters: e.waiters[:0], done: e.done}
		entries.Put(e)
	}
}

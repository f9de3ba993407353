package queue

import (
	"errors"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/model/policy"
)

// expiry deletes a queue that has gone unused for its x-expires.
type expiry struct {
	mu      sync.Mutex
	timer   *time.Timer
	due     time.Time // zero if the queue does not expire
	stopped bool
}

// Touch notes that the queue has been used.
func (q *Queue) Touch() {
	e := &q.expiry
	e.mu.Lock()
	defer e.mu.Unlock()
	expires := q.Options().Expires
	if expires == policy.Unset || e.stopped || q.server.Load() == nil {
		e.due = time.Time{}
		return
	}
	wait := time.Duration(expires) * time.Millisecond
	e.due = time.Now().Add(wait)
	if e.timer == nil {
		e.timer = time.AfterFunc(wait, q.expire)
	} else {
		e.timer.Reset(wait)
	}
}

func (e *expiry) stop() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.stopped, e.due = true, time.Time{}
	if e.timer != nil {
		e.timer.Stop()
	}
}

var errUsedLately = errors.New("the queue has been used")

func (q *Queue) expire() {
	s, e := q.server.Load(), &q.expiry
	if s == nil {
		return
	}
	// A node that is cut off cannot hear of the uses that others have made of the queue.
	if !q.host.HasQuorum() {
		q.Touch()
		return
	}
	_, err := s.close(func() error {
		// Under the lock, a declare either renews the time or finds the queue closing
		// and makes a new one. It cannot be answered by a queue that then expires.
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.due.IsZero() || time.Now().Before(e.due) {
			return errUsedLately
		}
		return s.shut(Conditions{IfUnused: true})
	})
	if err == nil {
		q.vhost.Delete(q)
	}
}

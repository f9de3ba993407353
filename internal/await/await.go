// Package await has the waits that the standard library lacks. Any goroutine may use them.
package await

import (
	"context"
	"sync"
	"time"
)

// Sleep waits for a time, or until ctx ends. It returns false if that has ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// Changes tells any number of waiters of the next change of something. The zero value is
// ready, and allocates nothing while nobody waits.
type Changes struct {
	mu   sync.Mutex
	next chan struct{} // nil while nobody waits
}

// Next returns a channel that the next Announce closes. To miss no change, call it before
// looking at what may change, or under the lock that guards that.
func (c *Changes) Next() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.next == nil {
		c.next = make(chan struct{})
	}
	return c.next
}

// Announce follows a change.
func (c *Changes) Announce() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.next != nil {
		close(c.next)
		c.next = nil
	}
}

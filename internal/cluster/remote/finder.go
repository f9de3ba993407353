package remote

import (
	"errors"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/cluster/peer"
)

const (
	firstRetryDelay = 5 * time.Millisecond
	maxRetryDelay   = 200 * time.Millisecond
)

// retryDelay is the pause after so many misses in a row. The first has none,
// since it usually brings word of the right node.
func retryDelay(misses int) time.Duration {
	if misses <= 1 {
		return 0
	}
	return min(firstRetryDelay<<min(misses-2, 16), maxRetryDelay)
}

// finder keeps the best guess of which node serves a queue.
type finder struct {
	network *peer.Node
	locate  Locator

	mu    sync.Mutex
	guess uint32 // 0 if there is none
	next  int    // the candidate to try when there is none
}

// pick returns the node to ask, or errUnsent if all candidates are down.
func (f *finder) pick() (uint32, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.guess != 0 && f.network.Up(f.guess) {
		return f.guess, nil
	}
	nodes := f.locate().Nodes
	for range nodes {
		node := nodes[f.next%len(nodes)]
		f.next++
		if f.network.Up(node) {
			f.guess = node
			return node, nil
		}
	}
	return 0, errUnsent
}

// missed notes that node failed to serve the queue with err, and tells whether
// it is worth waiting for a server.
func (f *finder) missed(node uint32, err error) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.guess == node {
		f.guess = 0
		if elsewhere, ok := errors.AsType[*NotHereError](err); ok {
			f.guess = elsewhere.Try
		}
	}
	return !errors.Is(err, errUnsent) || f.locate().Replicated
}

// isMiss tells an error that is about the node from one about the queue.
func isMiss(err error) bool {
	return err != nil && (errors.Is(err, errUnsent) || errors.Is(err, ErrLost) || errors.Is(err, ErrUndecided) || isNotHere(err))
}

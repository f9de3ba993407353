package replica

import (
	"errors"
	"fmt"

	"github.com/stowmq/stowmq/internal/cluster/remote"
)

// This file is how a leader takes each stamped batch once, and in order.
//
// A leader starts from the applied forwarders. They are complete, since it has applied
// an entry of its own term: an entry of an earlier leader, even of one that is frozen
// and wakes later, has been applied by then or never will be. Its copy then runs ahead
// by the entries in flight, which is safe for the reason that ids.go gives for ids.

var (
	errGap       = errors.New("an earlier batch of the forwarder is missing")
	errForgotten = errors.New("the outcome of the messages is no longer known")
)

// recall looks a batch of count messages up. If the queue has had it, it returns the indexes
// of those that were refused. It fails with errGap if the batch may not be taken yet.
func (f forwarders) recall(stamp remote.Stamp, count int) (hasHad bool, refused []int, err error) {
	p, batch := f.find(stamp.Node, stamp.Forwarder), numbers{stamp.First, stamp.First + uint64(count)}
	switch {
	// Say that batch 1 is lost with the old leader, and batch 2 finds the new one. Were
	// 2 taken, 1 would be behind the known end when it came again, and be confirmed unstored.
	// So numbers are passed over only once the forwarder has given them up.
	case batch.first > max(p.known.end, stamp.Oldest):
		return false, nil, errGap
	case batch.first >= p.known.end:
		return false, nil, nil
	case batch.first < p.known.first, batch.end > p.known.end:
		return false, nil, errForgotten
	}
	return true, p.refusedOf(batch), nil
}

// answerAgain gives a batch the outcome that it has had, once its entry is applied.
func (l *Leader) answerAgain(refused []int, done remote.Completion) error {
	return l.extend(func(e *entry) {
		e.waiters = append(e.waiters, waiter{published: done, refused: refused, isStamped: true})
	})
}

// askToResend tells a forwarder that the next leader knows whether an entry that failed here took effect.
func askToResend(cause error) error { return fmt.Errorf("%w: %w", remote.ErrUndecided, cause) }

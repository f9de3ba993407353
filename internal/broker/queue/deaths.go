package queue

import "github.com/stowmq/stowmq/lazyqueue"

// Strategy is what a queue is asked to do with the messages that die in it.
type Strategy uint8

// The strategies, and their number.
const (
	NoDeadLetters Strategy = iota
	AtMostOnce
	AtLeastOnce
	Strategies
)

// String returns the strategy as metrics spell it.
func (s Strategy) String() string {
	return [Strategies]string{"disabled", "at_most_once", "at_least_once"}[s]
}

// Strategy returns the queue's present one.
func (q *Queue) Strategy() Strategy {
	switch options := q.Options(); {
	case !options.DeadLetter:
		return NoDeadLetters
	case options.HoldDeadLetters:
		return AtLeastOnce
	}
	return AtMostOnce
}

// CountDeaths counts messages that have died in the queue, whatever has become of them.
func (q *Queue) CountDeaths(reason lazyqueue.Reason, count int) {
	q.host.Counters.deaths[q.Source()][q.Strategy()][reason].Add(uint64(count))
}

// Deaths returns what CountDeaths has counted for the queues of one kind.
func (c *Counters) Deaths(source Source, strategy Strategy, reason lazyqueue.Reason) uint64 {
	return c.deaths[source][strategy][reason].Load()
}

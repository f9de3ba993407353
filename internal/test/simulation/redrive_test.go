package simulation

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/retention"
)

// browse leaves the model alone, so every other check shows that it has no effect.
func (l *life) browse() error {
	name := anyOf(l.rng, l.model.queues)
	ready := slices.DeleteFunc(slices.Clone(l.model.queues[name].entries), l.isHeld)
	offset, count := l.rng.IntN(len(ready)+1), 1+l.rng.IntN(8)
	window := queue.Window{Cursor: queue.Cursor{Offset: uint64(offset)}, Count: count, Bytes: math.MaxInt, Truncate: math.MaxInt64}
	if l.oneIn(2) { // which takes them all, and has to read each
		window.Since = 1
	}
	page, err := l.client.Browse(context.Background(), name, window, time.Time{})
	if err != nil {
		return err
	}
	var want []string
	for _, e := range ready[offset:min(offset+count, len(ready))] {
		want = append(want, e.label)
	}
	if got := labelsOf(page); !slices.Equal(got, want) {
		return fmt.Errorf("queue %s shows %v from offset %d, not %v", name, got, offset, want)
	}
	return nil
}

// redrive moves so little that it takes one step, which must be atomic.
func (l *life) redrive() error {
	if err := l.causeDeath(); err != nil {
		return err
	}
	r := broker.Redrive{Limit: 1 + l.rng.Int64N(4)}
	if l.oneIn(3) {
		r.Origin = l.name("q", 5)
	}
	var want int64
	for _, e := range slices.Clone(l.model.queues[deadQueue].entries) {
		if _, exists := l.model.queues[e.diedIn]; exists && want < r.Limit && !l.isHeld(e) && (r.Origin == "" || r.Origin == e.diedIn) {
			l.model.discard(deadQueue, retention.Removed, func(other *entry) bool { return other == e })
			l.model.enqueue(e.diedIn, e.letter)
			want++
		}
	}
	l.record()
	if want > 0 && l.oneIn(3) {
		l.disk.CutPowerAt(1 + l.rng.IntN(4)) // too few would strike here by chance
	}
	counts, err := l.client.Redrive(context.Background(), deadQueue, r, func() error { return nil })
	// Once reads fail, it passes over what it cannot read, and may move a later message instead.
	if err == nil && (counts[broker.Moved] != want || counts[broker.Damaged] > 0) {
		return fmt.Errorf("redrove %d, not %d, and could not read %d", counts[broker.Moved], want, counts[broker.Damaged])
	}
	l.tally.redriven += counts[broker.Moved]
	return l.promised(err)
}

// causeDeath is a step of its own that is likely to leave something to redrive.
func (l *life) causeDeath() error {
	if err := l.get(); err != nil {
		return err
	}
	err := l.reject()
	l.ticket, l.changed = 0, false
	return err
}

// bury puts a dead letter at the end of the queue for those.
func (m *model) bury(l *letter, diedIn string) {
	m.enqueue(deadQueue, l)
	entries := m.queues[deadQueue].entries
	entries[len(entries)-1].diedIn = diedIn
}

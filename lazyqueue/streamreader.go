package lazyqueue

import (
	"errors"
	"slices"

	"github.com/stowmq/stowmq/internal/model/streamread"
	"github.com/stowmq/stowmq/internal/rangeset"
	"github.com/stowmq/stowmq/internal/store"
)

// The consumers of a stream queue take turns on one goroutine, which exists while any of them
// has something to read. It reads and filters with no lock held, so neither a long way to catch
// up nor a filter that matches nothing keeps a publisher or an event loop waiting.

// streamStep is how much a reader looks at in one turn, by the weight of deliveries. It is also
// about the most that it leaves in an outlet, and so bounds an event loop's visit to its connection.
const streamStep = 128 << 10

// streamReader is a consumer's place in a stream queue.
type streamReader struct {
	consumer *Consumer
	wants    streamread.Predicate // nil for all messages

	// Guarded by the queue's lock.
	next uint64 // the offset that it looks at next
	// isDue is set while it is in line for a turn, or for a tick.
	isDue bool
	// atEnd is its index in streamReaders.atEnd, or notWaiting.
	atEnd int
	pin   store.LayoutPin
	pace  readerPace

	cursor store.Cursor // belongs to the goroutine
}

// streamReaders are those that wait for the queue. The others wait for an answer, for
// room in their outlet, or for the disk.
type streamReaders struct {
	due       []*streamReader // in the order of their turns
	atEnd     []*streamReader
	isRunning bool
}

// Seek gives the consumer of a stream queue its place, without which it gets nothing, and returns
// the offset there. It comes before Start, and waits for the disk.
func (c *Consumer) Seek(o *streamread.Options) (uint64, error) {
	wants, err := o.Filter.Compile()
	if err != nil {
		return 0, err
	}
	q := c.queue
	offset, err := q.offsetOf(o.Start)
	if err != nil {
		return 0, err
	}
	q.lock()
	defer q.unlock()
	if q.deleted { // the search may have found its messages gone
		return 0, ErrDeleted
	}
	c.reader = &streamReader{consumer: c, wants: wants, next: offset, atEnd: notWaiting, pace: readerPace{end: q.stream.durableEnd}}
	q.stream.pacing.ticket = q.stream.store.Durable()
	return offset, nil
}

// Wake implements store.Waiter, for a read that was cold.
func (r *streamReader) Wake() {
	q := r.consumer.queue
	q.lock()
	defer q.mu.Unlock()
	q.giveTurn(r)
}

// giveTurn puts a reader in line, unless it is nil or waits for more messages.
func (q *Queue) giveTurn(r *streamReader) {
	if r == nil || r.isDue || r.atEnd != notWaiting {
		return
	}
	all := &q.stream.readers
	r.isDue, all.due = true, append(all.due, r)
	if !all.isRunning {
		all.isRunning = true
		go q.serveReaders()
	}
}

func (q *Queue) wakeReadersAtEnd() {
	all := &q.stream.readers
	for _, r := range all.atEnd {
		r.atEnd = notWaiting
		q.giveTurn(r)
	}
	clear(all.atEnd)
	all.atEnd = all.atEnd[:0]
}

// dropReader follows the end of its consumer.
func (q *Queue) dropReader(r *streamReader) {
	r.pin.Release()
	if r.atEnd != notWaiting {
		all := &q.stream.readers
		last := len(all.atEnd) - 1
		all.atEnd[r.atEnd] = all.atEnd[last]
		all.atEnd[r.atEnd].atEnd = r.atEnd
		all.atEnd, r.atEnd = slices.Delete(all.atEnd, last, last+1), notWaiting
	}
}

// answerStream is Answer for a stream queue, where all answers come to the same.
func (q *Queue) answerStream(c *Consumer, answer Answer, count int) {
	switch answer {
	case Ack:
		q.totals.Acked += uint64(count)
	case AutoAck:
		q.totals.AutoAcked += uint64(count)
	}
	c.held -= count
	q.consumers.enlist(c)
	q.giveTurn(c.reader)
}

func (q *Queue) serveReaders() {
	found := deliveryLists.Get().(*deliveryList)
	defer deliveryLists.Put(found)
	all := &q.stream.readers
	q.lock()
	defer q.unlock()
	for len(all.due) > 0 {
		r := all.due[0]
		all.due[0], all.due, r.isDue = nil, all.due[1:], false
		span, room := q.planTurn(r)
		if room == 0 {
			continue
		}
		isPaced := q.isPaced(r)
		if isPaced && q.stream.pacing.turns == 0 {
			q.awaitTick(r)
			continue
		}
		q.unlock() // which wakes the outlet of the last turn
		reached, err := r.read(span, room, found)
		q.lock()
		q.chargeTurn(r, isPaced, reached-span.First)
		q.endReadersTurn(r, found.deliveries, reached, err)
		found.reset()
	}
	all.isRunning = false
}

func (c *Consumer) isServed() bool { return c.started && c.active && !c.queue.deleted }

// planTurn returns what a reader may look at, and how many messages its consumer can take.
// If that is none, it sees to it that the reader gets another turn when that has changed.
func (q *Queue) planTurn(r *streamReader) (span rangeset.Range, room int) {
	c, s := r.consumer, q.stream
	if !c.isServed() || c.held >= c.prefetch {
		return span, 0
	}
	span, hasMore := q.keptFrom(r.next, s.durableEnd)
	if !hasMore {
		r.pin.Release()
		r.atEnd, s.readers.atEnd = len(s.readers.atEnd), append(s.readers.atEnd, r)
		return span, 0
	}
	o := c.outlet
	o.mu.Lock()
	defer o.mu.Unlock()
	if p := o.pending; !o.hasRoom(c) || p != nil && p.bytes >= streamStep {
		o.starve(c)
		return span, 0
	}
	return span, c.creditLeft()
}

// read looks at one step's worth of span, and adds up to room wanted messages to found.
// It returns the offset that it has reached, which is the one that an error is about.
func (r *streamReader) read(span rangeset.Range, room int, found *deliveryList) (reached uint64, err error) {
	defer r.cursor.Release()
	stream, offset := r.consumer.queue.lanes[0].stream, span.First
	for seen := 0; offset < span.End && seen < streamStep && len(found.deliveries) < room; offset++ {
		e, err := r.cursor.Read(stream, offset, r)
		if err != nil {
			return offset, err
		}
		seen += len(e.Route) + len(e.Props) + len(e.Body) + deliveryOverhead
		if r.wants == nil || r.wants(&e.Message) {
			d := found.add(r.consumer)
			d.Ref, d.Offset = Ref{seq: offset, size: uint32(len(e.Body))}, offset
			d.Route, d.Props, d.Body, d.Block = e.Route, e.Props, e.Body, e.Block
			found.retain(e.Block)
		}
	}
	return offset, nil
}

// endReadersTurn passes on what a reader has found. What its consumer has
// lost the room for meanwhile is read again in a later turn.
func (q *Queue) endReadersTurn(r *streamReader, found []Delivery, reached uint64, err error) {
	c := r.consumer
	if !c.isServed() {
		return
	}
	taken, wake := c.offer(found)
	if wake {
		q.after.wake = append(q.after.wake, c.outlet)
	}
	q.totals.Delivered += uint64(taken)
	c.held += taken
	if c.held >= c.prefetch {
		q.consumers.delist(c)
	}
	if taken < len(found) {
		r.next = found[taken].Offset
		return
	}
	r.next = reached
	r.pin.Move(q.lanes[0].stream, reached)
	if err == nil || !errors.Is(err, store.ErrCold) && q.noteUnreadable(reached, err) {
		q.giveTurn(r)
	}
}

package lazyqueue

import (
	"errors"
	"io"
	"slices"

	"github.com/stowmq/stowmq/internal/rangeset"
	"github.com/stowmq/stowmq/internal/store"
)

// Place is where a message lies in its queue. It is the same on every replica.
type Place struct {
	Lane uint16
	Seq  uint64
}

// Place returns where the message lies.
func (r Ref) Place() Place { return Place{r.lane, r.seq} }

// Ref names the message at p, whose body has the given size, for Withdraw.
func (p Place) Ref(bodySize int) Ref { return Ref{seq: p.Seq, size: uint32(bodySize), lane: p.Lane} }

// Bookmark is what a scan has yet to look at, lane by lane. A later scan of the
// same queue, or of another replica of it, can carry on from there.
type Bookmark []rangeset.Range

// Bookmark returns the bookmark of a scan that looks at p alone.
func (p Place) Bookmark() Bookmark {
	return append(make(Bookmark, p.Lane), rangeset.Range{First: p.Seq, End: p.Seq + 1})
}

// States is a set of the states in which a scan finds messages.
type States uint8

// The states.
const (
	Ready States = 1 << iota
	Waiting
)

// Scan reads the messages of some states, highest priority and oldest first, and changes
// nothing. A waiting one comes at the place that it will return to, so it is found once
// even if its wait ends meanwhile.
// It leaves out what arrives after its start, and what has gone by the time that
// it gets there. It waits for the disk, though never under the queue's lock, and
// belongs to one goroutine.
type Scan struct {
	// Ready and Waiting are how many of the queue's messages were so at the start, if it looks for those.
	Ready, Waiting int64
	// Damaged counts the unreadable messages that it has passed over.
	Damaged int64

	queue    *Queue
	states   States
	left     Bookmark
	priority int
	sides    [lanesPerPriority]side
}

// side reads the persistent or the transient lane of the present priority.
type side struct {
	reader *store.Reader
	// The last message read, so that a lane which waits for its turn is read once.
	place Place
	order uint64
	known bool
}

// Scan starts a scan of the ready messages that a bookmark has left, or of all if that
// is nil. It must be closed.
func (q *Queue) Scan(from Bookmark) *Scan { return q.ScanStates(from, Ready) }

// ScanStates is Scan for the messages in any of states.
func (q *Queue) ScanStates(from Bookmark, states States) *Scan {
	q.lock()
	defer q.mu.Unlock()
	s := &Scan{queue: q, states: states, left: make(Bookmark, len(q.lanes)), priority: len(q.lanes)/lanesPerPriority - 1}
	if states&Ready != 0 {
		s.Ready = q.ready.Count
	}
	if states&Waiting != 0 {
		s.Waiting = q.waiting.Count
	}
	for i := range s.sides {
		s.sides[i].reader = store.NewReader()
	}
	copy(s.left, from)
	if from == nil {
		for i := range q.lanes {
			s.left[i].End = q.lanes[i].tail.End
		}
	}
	return s
}

// Bookmark returns what is left.
func (s *Scan) Bookmark() Bookmark { return slices.Clone(s.left) }

// Close lets go of the last message.
func (s *Scan) Close() {
	for _, side := range s.sides {
		side.reader.Close()
	}
}

// Skip passes over count messages. It reads none of them unless a priority has
// both persistent and transient ones, and then a logarithmic number.
func (s *Scan) Skip(count uint64) error {
	for count > 0 {
		_, skipped, err := s.pass(count)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		count -= skipped
	}
	return nil
}

// Next fills in d with the next message as a get would see it, and returns when
// that arrived, in Unix milliseconds. Its bytes are valid until the next call.
// The error is io.EOF at the end, and ErrDeleted if the queue is retired.
func (s *Scan) Next(d *Delivery) (arrived int64, err error) {
	for {
		place, _, err := s.pass(1)
		if err != nil {
			return 0, err
		}
		e, err := s.read(place)
		if _, damaged := errors.AsType[*store.DamageError](err); damaged {
			s.Damaged++
			continue
		} else if errors.Is(err, store.ErrGone) {
			continue
		} else if err != nil {
			return 0, err
		}
		*d = Delivery{Ref: place.Ref(len(e.Body)), Route: e.Route, Props: e.Props, Body: e.Body}
		s.queue.describe(d)
		return e.Time, nil
	}
}

// pass moves over at least one message and at most limit. It returns the last
// of them, and how many they were.
func (s *Scan) pass(limit uint64) (Place, uint64, error) {
	for ; s.priority >= 0; s.priority-- {
		// Take half the limit from each lane. The half that ends earlier cannot
		// have more than the rest of the limit mixed in with it.
		lane := uint16(s.priority * lanesPerPriority)
		half := max(limit/2, 1)
		last, count, err := s.queue.reach(lane, s.states, s.left[lane], half)
		other, otherCount, _ := s.queue.reach(lane+1, s.states, s.left[lane+1], half)
		if err != nil {
			return Place{}, 0, err
		}
		if otherCount > 0 && (count == 0 || s.orderOf(other) < s.orderOf(last)) {
			last, count = other, otherCount
		}
		if count > 0 {
			s.left[last.Lane].First = last.Seq + 1
			return last, count, nil
		}
	}
	return Place{}, 0, io.EOF
}

// orderOf puts a message that cannot be read first, which gets it out of the way.
func (s *Scan) orderOf(p Place) uint64 {
	side := &s.sides[p.Lane%lanesPerPriority]
	if !side.known || side.place != p {
		side.place, side.order, side.known = p, 0, true
		if e, err := s.read(p); err == nil {
			side.order = e.Order
		}
	}
	return side.order
}

func (s *Scan) read(p Place) (*store.Entry, error) {
	// A large block does not load while others are held.
	s.sides[(p.Lane+1)%lanesPerPriority].reader.Close()
	return s.sides[p.Lane%lanesPerPriority].reader.Read(s.queue.lanes[p.Lane].stream, p.Seq)
}

// reach counts off up to limit of a lane's messages in states from the start of
// within, and returns the last of them and their number.
func (q *Queue) reach(lane uint16, states States, within rangeset.Range, limit uint64) (last Place, count uint64, err error) {
	q.lock()
	defer q.mu.Unlock()
	if q.deleted {
		return last, 0, ErrDeleted
	}
	for count < limit {
		var next rangeset.Range
		if states&Ready != 0 {
			next = firstWithin(&q.lanes[lane].ready, within)
		}
		if states&Waiting != 0 {
			if r := firstWithin(q.waiting.inLane(lane), within); r.End > 0 && (next.End == 0 || r.First < next.First) {
				next = r
			}
		}
		if next.End == 0 {
			break
		}
		n := min(next.End-next.First, limit-count)
		last, count, within.First = Place{lane, next.First + n - 1}, count+n, next.End
	}
	return last, count, nil
}

// firstWithin returns the zero Range if there is none.
func firstWithin(set *rangeset.Set, within rangeset.Range) rangeset.Range {
	for r := range set.Within(within.First, within.End) {
		return r
	}
	return rangeset.Range{}
}

// describe adds to d what its earlier deliveries have left behind.
func (q *Queue) describe(d *Delivery) {
	q.lock()
	defer q.mu.Unlock()
	if l := &q.lanes[d.Ref.lane]; l.mayHaveBeenSeen(d.Ref.seq) {
		d.Redelivered, d.Attempts = true, q.shownAttempts(l, d.Ref.seq)
	}
}

// Withdraw holds a message that a scan has found, wherever it lies, without
// delivering it. It returns false if the message is neither ready nor waiting any more.
// Otherwise an Answer must follow: Remove, or else Restore.
func (q *Queue) Withdraw(ref Ref) (bool, error) {
	q.lock()
	defer q.mu.Unlock()
	if q.deleted {
		return false, ErrDeleted
	}
	if q.stream != nil {
		return false, ErrStream
	}
	l := &q.lanes[ref.lane]
	if ref.seq >= l.tail.End { // the caller has read the stream itself, ahead of Arrived
		q.collectArrivals()
	}
	switch r, waits := q.retryAt(ref.Place()); {
	case waits:
		q.waiting.dismiss(r)
	case l.ready.Contains(ref.seq):
		q.remove(l, ref.seq, ref.size)
	default:
		return false, nil
	}
	q.held.add(1, int64(ref.size))
	return true, nil
}

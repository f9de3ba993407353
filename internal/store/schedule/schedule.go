// Package schedule releases the messages of a holding queue's stream in the order
// of their due times, with no memory for each message.
//
// It sees the stream as runs: stretches of consecutive messages whose due times
// do not fall. A heap has one entry for each run, so a constant delay takes one
// entry. When short runs pile up, a chunk of them is sorted and appended to the
// stream again as one long run, in the same atomic group that settles the
// originals. Messages only ever leave the front of a run, so the store's live
// ranges stay as few as the runs.
//
// The invariants are:
//
//   - The stream is all the state that there is. A new Schedule finds the runs by
//     reading it.
//   - A message is released only once it is due, and only when all that was in
//     the stream at that moment has been scanned.
//   - Scanning adds no run while there are Limits.ShortRuns short ones. What it
//     has not reached takes no memory, so a flood makes releases late, not large.
//
// Any goroutine may call a Schedule, and no method of one waits. It has a
// goroutine only while it has work.
package schedule

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/rangeset"
	"github.com/stowmq/stowmq/internal/store"
)

const (
	defaultShortRuns  = 8192
	defaultChunkBytes = 8 << 20
	// retryPause is how long to wait when the holder has released nothing.
	retryPause = 200 * time.Millisecond
	// longestSleep bounds the harm of a change of the wall clock, which timers ignore.
	longestSleep = 10 * time.Second
)

// Message is a message of the stream, in bytes that are never used again.
type Message struct {
	codec.Message
	Seq uint64
	due int64
}

// Span is consecutive messages of the stream.
type Span struct {
	First, Count uint64
	BodyBytes    int64
}

// Holder owns the stream. It is called on one goroutine at a time, and may wait.
type Holder interface {
	// Release takes some of the messages, from the first on, and returns how many.
	// It settles them now or later. The rest are offered again.
	Release(due []Message) int
	// Replace appends messages to the stream and settles their originals, as one
	// atomic group. If it returns false, the schedule stops.
	Replace(sorted []codec.Message, originals []Span) bool
	// Unreadable reports a failed read. If it returns true the damage is skipped,
	// and otherwise the schedule stops.
	Unreadable(seq uint64, err error) bool
}

// Limits bound the work of sorting. A zero stands for the default.
type Limits struct {
	// ShortRuns is how many short runs a schedule may have.
	ShortRuns int
	// ChunkBytes is the most that is sorted at a time. A run under a sixteenth of it is short.
	ChunkBytes int64
}

// Pool is the memory that all the schedules of a broker share.
type Pool struct {
	limits    Limits
	sorting   sync.Mutex // held by the one that has a chunk in memory
	readAhead atomic.Int64
	running   sync.WaitGroup
}

// NewPool returns a pool.
func NewPool(limits Limits) *Pool {
	return &Pool{limits: Limits{
		ShortRuns:  cmp.Or(limits.ShortRuns, defaultShortRuns),
		ChunkBytes: cmp.Or(limits.ChunkBytes, defaultChunkBytes),
	}}
}

// Wait returns once no schedule is at work. All must have been stopped.
func (p *Pool) Wait() { p.running.Wait() }

// Schedule releases the messages of one stream.
type Schedule struct {
	pool    *Pool
	stream  *store.Stream
	holder  Holder
	stopped atomic.Bool

	mu             sync.Mutex
	running, woken bool
	timer          *time.Timer

	// The rest belongs to the goroutine that is running.
	reader    *store.Reader
	unscanned rangeset.Set
	end       uint64 // of the stream, when it was last looked at
	runs      runTable
	// pending have left their runs, and are the next to be released.
	pending []Message
}

// New returns a schedule that does nothing until it is woken. From now on only
// the holder may settle the stream's messages, when the schedule tells it to.
func (p *Pool) New(stream *store.Stream, holder Holder) *Schedule {
	state := stream.State()
	return &Schedule{
		pool: p, stream: stream, holder: holder,
		reader: store.NewReader(), unscanned: state.Live, end: state.Tail.End, runs: runTable{pool: p},
	}
}

// Wake has the schedule look at the stream. Call it after each append.
func (s *Schedule) Wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.woken = true
	if !s.running && !s.Stopped() {
		s.running = true
		s.pool.running.Go(s.run)
	}
}

// Stop ends the schedule. A call of the holder may still be under way, or about to begin.
func (s *Schedule) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped.Store(true)
	if !s.running {
		s.rest(0)
	}
}

// Stopped tells whether the schedule has ended.
func (s *Schedule) Stopped() bool { return s.stopped.Load() }

func (s *Schedule) run() {
	s.mu.Lock()
	defer s.mu.Unlock()
	var wait time.Duration
	for (s.woken || wait <= 0) && !s.Stopped() {
		s.woken = false
		s.mu.Unlock()
		wait = s.round()
		s.reader.Close()
		s.mu.Lock()
	}
	s.running = false
	s.rest(wait)
}

// rest sets the timer, or frees all that a stopped schedule holds. It needs the
// lock, and no goroutine to be running.
func (s *Schedule) rest(wait time.Duration) {
	if s.timer != nil {
		s.timer.Stop()
	}
	switch {
	case s.Stopped():
		s.runs.clear()
		s.pending = nil
	case s.runs.isEmpty() && len(s.pending) == 0:
	case s.timer == nil:
		s.timer = time.AfterFunc(wait, s.Wake)
	default:
		s.timer.Reset(wait)
	}
}

// round scans what is new and releases what is due. It returns how long the next may wait.
func (s *Schedule) round() time.Duration {
	// The clock is read first: whatever is appended later is due later, too.
	now := time.Now().UnixNano()
	scanned, unseen := s.scan()
	// Releasing as many as were scanned keeps up with any flood, and stopping
	// there keeps a large backlog from leaving the flood unscanned.
	for released := 0; released <= scanned && !s.Stopped(); {
		if len(s.pending) == 0 {
			s.pending = s.takeDue(min(now, unseen-1))
			if len(s.pending) == 0 {
				break
			}
		}
		count := s.holder.Release(s.pending)
		if count == 0 {
			return retryPause
		}
		released += count
		if count < len(s.pending) {
			s.pending = s.pending[count:]
		} else {
			s.pending = nil
		}
	}
	switch {
	case len(s.pending) > 0 || unseen != never:
		return 0
	case s.runs.isEmpty():
		return longestSleep
	}
	return min(time.Until(time.Unix(0, s.runs.earliest().due)), longestSleep)
}

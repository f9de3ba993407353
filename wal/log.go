package wal

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/vfs"
)

const (
	// Work that nobody waits for is committed after lazyDelay or at lazyBytes.
	lazyDelay = 40 * time.Millisecond
	lazyBytes = 1 << 20
	// congestedBytes of unwritten data make Congested report true. It is enough to
	// keep the disk busy, and more would only lengthen everybody's confirms.
	congestedBytes = 2 << 20
)

// ErrClosed is the error of a log that has been closed.
var ErrClosed = errors.New("the log is closed")

// Ticket is the number of a commit. Zero is always durable.
type Ticket uint64

// Waiter is told that what it waits for has happened. Wake runs with no lock
// held and must not block. Waiters are compared with ==, so use a pointer.
type Waiter interface{ Wake() }

// Need says what a staged group asks of the log. The greater need includes the lesser.
type Need uint8

const (
	// NeedWrite asks for the bytes to be written soon, with no sync.
	NeedWrite Need = iota
	// NeedSync asks for them to be written and synced soon.
	NeedSync
	// NeedSyncNow starts a commit at once.
	NeedSyncNow
)

// Commit describes a commit that has been written.
type Commit struct {
	Blocks      []*Block // valid during the call
	Items       int      // the sum of what was passed to Finish
	RawBytes    int64
	StoredBytes int64 // of the blocks, without padding
	FileSize    int64
	Written     int64 // with padding
	Synced      bool
	SyncTime    time.Duration
	Sealed      bool // it was the last of its segment
}

// Config sets up a Log. Every field is required.
type Config struct {
	FS          vfs.FS
	Dir         string
	SegmentSize int64
	Pool        *Pool
	// OnRoll runs with the log locked, between groups. Whatever is staged after
	// it goes to the segment next.
	OnRoll func(next Segment)
	// OnCommit runs on the committer, before the commit's ticket becomes durable.
	OnCommit func(*Commit)
	// OnFailure runs once, when the log fails.
	OnFailure func(error)
}

// Log is the group-commit log. To stage a group, Lock it, call Reserve and Fill
// for each record, and end with Finish and Unlock. The caller may guard state of
// its own with the same lock, so that it changes in log order.
type Log struct {
	cfg     Config
	durable atomic.Uint64
	// backlog is the bytes that are staged or being written, and adoptedBacklog those of them from Adopt.
	backlog, adoptedBacklog atomic.Int64
	err                     atomic.Pointer[error]
	kick                    chan struct{}
	kickAhead               chan struct{}
	done                    chan struct{}
	spares                  spareFiles

	mu         sync.Mutex
	staged     batch
	segment    Segment // that the staged blocks go to
	nextIndex  uint32
	groupBytes int64  // filled since the last Finish
	lastToSync Ticket // the newest commit with anything to sync
	written    Ticket
	asleep     bool // the committer waits with no timer
	kickOwed   bool // Unlock is to wake it
	// mayWriteAhead is set while the committer is between its writes to one segment.
	mayWriteAhead bool
	aheadOwed     bool // Unlock is to wake the goroutine that writes ahead
	awaitedItems  int  // not 0 while the committer lingers
	closing       bool
	onDurable     waitList
	onWritten     waitList

	committer committer
}

// batch is a commit in the making.
type batch struct {
	ticket       Ticket
	blocks       []*Block
	bytes        int64
	adoptedBytes int64
	ahead        ahead
	items        int
	urgentItems  int // staged with NeedSyncNow
	sync         bool
	due          bool
	seal         bool
}

// Open creates the segment first, which must not exist, and starts the committer.
func Open(cfg Config, first Segment) (*Log, error) {
	l := &Log{
		cfg:       cfg,
		kick:      make(chan struct{}, 1),
		kickAhead: make(chan struct{}, 1),
		done:      make(chan struct{}),
		staged:    batch{ticket: 1},
		segment:   first,
	}
	l.committer.open(cfg.SegmentSize)
	if err := l.startSegment(first); err != nil {
		l.committer.close()
		return nil, err
	}
	go l.run()
	return l, nil
}

// Close commits what is staged, seals the segment and stops the committer. It
// returns the error that made the log fail, if one did.
func (l *Log) Close() error {
	l.mu.Lock()
	l.closing = true
	l.Roll()
	l.Unlock()
	<-l.done
	if err := l.Err(); !errors.Is(err, ErrClosed) {
		return err
	}
	return nil
}

// Lock takes the log lock.
func (l *Log) Lock() { l.mu.Lock() }

// Unlock releases the log lock, and only then wakes the committer if that is
// called for, since a wake can take a system call.
func (l *Log) Unlock() {
	committer, ahead := l.kickOwed, l.aheadOwed
	l.kickOwed, l.aheadOwed = false, false
	l.mu.Unlock()
	if committer {
		kick(l.kick)
	}
	if ahead {
		kick(l.kickAhead)
	}
}

func kick(sleeper chan<- struct{}) {
	select {
	case sleeper <- struct{}{}:
	default:
	}
}

// Stopped reports whether the log has failed or is closing. If so nothing may be
// staged, and the ticket is one that never becomes durable. The lock must be held.
func (l *Log) Stopped() (Ticket, bool) {
	return ^Ticket(0), l.closing || l.Err() != nil
}

// Reserve returns a block with room for at least size bytes at b.Data[at:]; at
// is 0 if the block is new. The log's reference lasts until OnCommit has seen
// the block. The lock must be held.
func (l *Log) Reserve(size int) (b *Block, at int) {
	if n := len(l.staged.blocks); n > 0 {
		b = l.staged.blocks[n-1]
		if len(b.Data)-b.filled >= size {
			return b, b.filled
		}
	}
	b = l.cfg.Pool.Get(max(size, BlockSize))
	l.addBlock(b)
	return b, 0
}

// Adopt is Reserve and Fill for a whole block that the caller has filled already, and
// that is longer than LargeBlock. The block keeps data. The lock must be held.
func (l *Log) Adopt(data []byte) *Block {
	b := l.cfg.Pool.adopt(data)
	l.addBlock(b)
	l.Fill(len(data))
	l.staged.adoptedBytes += int64(len(data))
	l.adoptedBacklog.Add(int64(len(data)))
	return b
}

func (l *Log) addBlock(b *Block) {
	b.Index = l.nextIndex
	l.nextIndex++
	l.staged.blocks = append(l.staged.blocks, b)
}

// Fill stages the next size bytes of the block that Reserve returned last.
func (l *Log) Fill(size int) {
	l.staged.blocks[len(l.staged.blocks)-1].filled += size
	l.groupBytes += int64(size)
}

// Finish ends a group, which may be empty. Unless need is NeedWrite, it returns
// a ticket that covers all that was ever staged for a sync. The lock must be held.
func (l *Log) Finish(need Need, items int) Ticket {
	if l.groupBytes > 0 {
		l.backlog.Add(l.groupBytes)
		l.staged.bytes += l.groupBytes
		l.staged.items += items
		l.groupBytes = 0
		if need >= NeedSync {
			l.staged.sync, l.lastToSync = true, l.staged.ticket
		}
		if need == NeedSyncNow {
			l.staged.urgentItems += items
		}
		if l.awaitedItems > 0 && l.hasCompany() {
			l.wakeCommitter()
		}
		l.aheadOwed = l.wantsWriteAhead()
		if l.staged.bytes >= lazyBytes {
			l.hurry()
		} else if l.asleep {
			l.wakeCommitter()
		}
	}
	if need == NeedWrite {
		return 0
	}
	if need == NeedSyncNow && l.staged.sync {
		l.hurry()
	}
	return l.lastToSync
}

// Roll ends the segment with the commit that is being staged, and returns that
// commit's ticket. The lock must be held.
func (l *Log) Roll() Ticket {
	l.staged.seal, l.staged.due = true, true
	l.wakeCommitter()
	return l.staged.ticket
}

func (l *Log) hurry() {
	if !l.staged.due {
		l.staged.due = true
		l.wakeCommitter()
	}
}

func (l *Log) wakeCommitter() { l.asleep, l.kickOwed = false, true }

// Err returns why the log stopped, or nil while it runs.
func (l *Log) Err() error {
	if err := l.err.Load(); err != nil {
		return *err
	}
	return nil
}

// Fail stops the log for good and wakes every waiter. Only the first error counts.
func (l *Log) Fail(err error) {
	l.mu.Lock()
	if !l.err.CompareAndSwap(nil, &err) {
		l.Unlock()
		return
	}
	waiters := l.onWritten.take(^Ticket(0), l.onDurable.take(^Ticket(0), nil))
	l.staged.due = true
	l.wakeCommitter()
	l.Unlock()
	if !errors.Is(err, ErrClosed) {
		l.cfg.OnFailure(err)
	}
	wakeAll(waiters)
}

// Package store gives the log its meaning. It holds a catalog, which is an
// ordered map of opaque keys and values, and streams, which are sequences of
// messages numbered from 0. It owns the data directory: the index, the block
// cache, checkpoints, reclaim, compaction and recovery.
//
// The invariants are:
//
//   - State changes only under the log lock, in log order, through the methods
//     that replay uses. A change is visible at once and durable at its ticket.
//   - A checkpoint is the state at a segment boundary. Recovery is a checkpoint
//     plus the segments after it.
//   - Bytes leave the disk only when they lie before the durable checkpoint and
//     the settles that made them dead are durable.
//   - A message is kept while it is live, hidden or retained. To the index, to
//     compaction and to reclaim all three are alike.
//   - Index files are derived, and are rebuilt when they are missing or bad.
//
// Any goroutine may use a Store or a Stream; a Batch, a Cursor, a Reader or a
// Snapshot belongs to one at a time. Of a Store's methods only Close, Wait,
// CommitPaced, MakeRoom and Maintain block on the disk. Locks nest in the order log,
// stream, its journal's stream, cohort, cache. docs/storage.md describes the files.
package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/vfs"
	"github.com/stowmq/stowmq/wal"
)

type (
	// Ticket is the number of a commit. Zero is always durable.
	Ticket = wal.Ticket
	// Waiter is woken with no lock held. Waiters are compared with ==, so use a pointer.
	Waiter = wal.Waiter
	// Block is a pooled, reference-counted buffer that messages point into.
	Block = wal.Block
)

var (
	// ErrLocked reports that another process uses the directory.
	ErrLocked = vfs.ErrLocked
	// ErrVersion reports data in a format that this release does not know.
	ErrVersion = wal.ErrVersion
	// ErrClosed is the error of a store that has been closed.
	ErrClosed = wal.ErrClosed
	// ErrNeedsRepair reports damage to something that recovery depends on.
	ErrNeedsRepair = errors.New("the data directory needs repair")
)

const (
	defaultSegmentSize     = 64 << 20
	defaultCacheSize       = 24 << 20
	defaultCheckpointEvery = 128 << 20
	defaultMaxPinned       = 256 << 20
)

// Options sets up a Store. Only Dir is required.
type Options struct {
	FS     vfs.FS
	Dir    string
	Logger *slog.Logger

	SegmentSize     int64 // default 64 MiB
	CacheSize       int64 // default 24 MiB
	CheckpointEvery int64 // bytes of log; default 128 MiB
	// MaxPinned makes loads of blocks over 1 MiB wait while more than this many
	// bytes of such blocks are held outside the cache. The default is 256 MiB.
	MaxPinned int64

	// OnCommit runs on the committer after each commit that holds anything.
	OnCommit func(CommitStats)
	// OnFailure runs once, when a write or sync fails for good. It must not block.
	OnFailure func(error)

	wideAt int  // lets tests have cohorts with few streams
	isCopy bool // see OpenCopy
	// These let tests fill journals with few endings, and end retention with no wait.
	journalPage    int
	retentionGrace time.Duration
}

// CommitStats describes one commit.
type CommitStats struct {
	Messages              int
	RawBytes, StoredBytes int64 // before and after compression
	Synced                bool
	SyncTime              time.Duration
}

// Stats describes a store. The counters start at Open.
type Stats struct {
	Segments      int
	DiskBytes     int64 // segments, indexes, spare files and checkpoints
	LiveBytes     int64 // estimate of the records still needed, before compression
	CacheBytes    int64
	WrittenBytes  int64 // by commits and compactions
	Checkpoints   int64
	Compactions   int64
	DamagedBlocks int64
	ShedMessages  int64 // retained ones that MakeRoom has forgotten
}

// Store is an open data directory.
type Store struct {
	opts    Options
	dir     *directory
	dirLock io.Closer
	log     *wal.Log
	pool    wal.Pool
	cache   cache

	// Guarded by the log lock.
	*state
	staging  staging
	grouping grouping
	upkeep   upkeep

	// The committer's own.
	writing *segment
	rolled  rolledSegment

	keeper, compactor, trimmer chore
	// swapMu is held while a compacted file replaces a segment, so that a read
	// which fails meanwhile is not taken for damage.
	swapMu    sync.RWMutex
	rebuildMu sync.Mutex
	lowDisk   atomic.Bool
	stop      chan struct{}
	workers   sync.WaitGroup
	close     func() error

	writtenBytes, checkpoints, compactions, damagedBlocks atomic.Int64

	promotions atomic.Uint64
	// forgotten is the size of the retained messages that have gone since freeDisk.
	forgotten    atomic.Int64
	shedMessages atomic.Int64
	shedding     shedding
	makingRoom   atomic.Bool // a freeDisk is due or under way
}

// Open creates or recovers the store in opts.Dir and locks it.
func Open(opts Options) (*Store, error) {
	opts.FS = cmp.Or(opts.FS, vfs.OS)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	opts.SegmentSize = cmp.Or(opts.SegmentSize, defaultSegmentSize)
	opts.CacheSize = cmp.Or(opts.CacheSize, defaultCacheSize)
	opts.CheckpointEvery = cmp.Or(opts.CheckpointEvery, defaultCheckpointEvery)
	opts.MaxPinned = cmp.Or(opts.MaxPinned, defaultMaxPinned)
	opts.wideAt = cmp.Or(opts.wideAt, defaultWideAt)
	opts.journalPage = cmp.Or(opts.journalPage, defaultJournalPage)
	opts.retentionGrace = cmp.Or(opts.retentionGrace, defaultRetentionGrace)
	if opts.Dir == "" || min(opts.SegmentSize, opts.CacheSize, opts.CheckpointEvery, opts.MaxPinned) < 0 {
		return nil, errors.New("a store needs a directory, and sizes that are not negative")
	}

	s := &Store{opts: opts, dir: newDirectory(opts.FS, opts.Dir), stop: make(chan struct{})}
	if err := vfs.MkdirAll(s.dir.fs, opts.Dir); err != nil {
		return nil, fmt.Errorf("creating the data directory: %w", err)
	}
	var err error
	s.dirLock, err = s.dir.lock()
	if err != nil {
		return nil, err
	}
	s.cache.init(opts.CacheSize, opts.MaxPinned, &s.pool)
	s.keeper.init("checkpoint or reclaim", s.keep)
	s.compactor.init("compaction", func() error { return s.compact(s.lowDisk.Load()) })
	s.trimmer.init("retention", s.trimAndFree)
	if err := s.start(); err != nil {
		return nil, errors.Join(err, s.dirLock.Close())
	}
	s.close = sync.OnceValue(s.shutDown)
	return s, nil
}

func (s *Store) start() (err error) {
	if err := s.recover(); err != nil {
		return err
	}
	s.writing = s.open
	s.log, err = wal.Open(wal.Config{
		FS: s.dir.fs, Dir: s.opts.Dir, SegmentSize: s.opts.SegmentSize, Pool: &s.pool,
		OnRoll: s.onRoll, OnCommit: s.onCommit, OnFailure: s.onFailure,
	}, s.open.Segment)
	if err != nil {
		return err
	}
	s.dir.fs.serving.Store(true)
	for range readWorkers {
		s.workers.Go(s.serveLoads)
	}
	s.workers.Go(func() { s.runChore(&s.keeper) })
	if !s.opts.isCopy {
		s.workers.Go(func() { s.runChore(&s.compactor) })
		s.workers.Go(func() { s.runChore(&s.trimmer) })
	}
	return nil
}

// Close syncs, seals, checkpoints and unlocks. After a failure it only releases
// what the store holds, and returns that failure.
func (s *Store) Close() error { return s.close() }

func (s *Store) shutDown() error {
	s.dir.fs.serving.Store(false)
	close(s.stop)
	s.cache.stopLoading()
	s.workers.Wait()

	s.log.Lock()
	s.upkeep.wantCheckpoint = true
	s.log.Unlock()
	err := s.log.Close()
	if err == nil {
		err = errors.Join(s.trimSpares(), s.keeper.do(s.checkpointAndReclaim))
	}
	return errors.Join(err, s.dirLock.Close())
}

func (s *Store) onFailure(err error) {
	s.opts.Logger.Error("Storage has failed; nothing more will be confirmed", "error", err)
	if s.opts.OnFailure != nil {
		s.opts.OnFailure(err)
	}
}

// Catalog yields the entries whose keys start with prefix, in key order, as of
// the start of the iteration.
func (s *Store) Catalog(prefix string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		s.log.Lock()
		snapshot := s.catalog.Copy()
		s.log.Unlock()
		for key, value := range snapshot.Prefixed(prefix) {
			if !yield(string(key), bytes.Clone(value)) {
				return
			}
		}
	}
}

// Get returns a catalog entry.
func (s *Store) Get(key string) (value []byte, ok bool) {
	s.log.Lock()
	defer s.log.Unlock()
	return s.catalog.Get(key)
}

// Stream returns the durable stream with an id, or nil.
func (s *Store) Stream(id uint64) *Stream {
	s.log.Lock()
	defer s.log.Unlock()
	return s.streams[id]
}

// Streams returns the durable streams, by id, without those of journals.
func (s *Store) Streams() []*Stream {
	s.log.Lock()
	defer s.log.Unlock()
	return slices.DeleteFunc(s.sortedStreams(), func(st *Stream) bool { return st.isJournal })
}

// NewStream returns an empty stream. A durable one must be passed to Batch.Create before use.
func (s *Store) NewStream(durable bool) *Stream {
	st := newStream(s.newID())
	st.store = s
	st.durable.Store(durable)
	return st
}

// Flush returns a ticket that covers every durable record staged so far, and starts that commit now.
func (s *Store) Flush() Ticket { return s.log.Flush() }

// Durable returns the newest durable ticket. It never advances after a failure.
func (s *Store) Durable() Ticket { return s.log.Durable() }

// Notify hurries t and wakes w once t is durable or the store has stopped. If
// that is so already, Wake runs on the caller's goroutine before Notify returns.
func (s *Store) Notify(t Ticket, w Waiter) { s.log.Notify(t, w) }

// Wait blocks until t is durable, or returns the reason why it never will be.
func (s *Store) Wait(t Ticket) error { return s.log.Wait(t) }

// Congested reports whether publishers are ahead of the disk. If so, w is woken
// when what is staged now has been written.
func (s *Store) Congested(w Waiter) bool { return s.log.Congested(w) }

// Err returns the failure that stopped the store, ErrClosed, or nil.
func (s *Store) Err() error { return s.log.Err() }

// SegmentSize returns about how large the files of the log get.
func (s *Store) SegmentSize() int64 { return s.opts.SegmentSize }

// Stats returns the current figures.
func (s *Store) Stats() Stats {
	stats := Stats{
		DiskBytes:     s.log.SpareBytes(),
		CacheBytes:    s.cache.size(),
		WrittenBytes:  s.writtenBytes.Load(),
		Checkpoints:   s.checkpoints.Load(),
		Compactions:   s.compactions.Load(),
		DamagedBlocks: s.damagedBlocks.Load(),
		ShedMessages:  s.shedMessages.Load(),
	}
	s.log.Lock()
	defer s.log.Unlock()
	stats.Segments = len(s.segments)
	stats.DiskBytes += int64(len(checkpointNames)) * s.upkeep.checkpointSize
	for _, seg := range s.segments {
		stats.DiskBytes += seg.size.Load() + seg.indexSize
		stats.LiveBytes += seg.keptBytes()
	}
	return stats
}

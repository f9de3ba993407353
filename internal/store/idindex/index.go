// Package idindex finds messages by their ids. It follows the streams of the queues
// that ask for it, off the message path, and writes what it reads into tables that lead
// from the hash of an id to a stream and a seq. Compaction changes neither, so the
// store need not know of the index.
//
// The invariants are:
//
//   - A message that is kept, and whose seq is in its stream's coverage, has an entry
//     in some table for each of its ids. A search reads all other messages, or counts
//     them as unread. So a table can be deleted at any time.
//   - A table gets a file only when the messages that it covers are durable. Otherwise
//     a crash could give their seqs to other messages, which would never be indexed.
//   - An entry is only a hint. A search reads the message and compares its ids.
//
// Memory holds one open table of bounded size, and the ranges that each file covers.
// An index with nothing to follow and no files has no goroutine. Any goroutine may call it.
package idindex

import (
	"cmp"
	"context"
	"hash/crc32"
	"log/slog"
	"sync"

	"github.com/stowmq/stowmq/internal/rangeset"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/vfs"
)

const (
	tableEntries = 256 << 10
	// tableSegments bounds what a start has to read again, since the open table is not saved.
	tableSegments = 4
)

// capacity is when the open table is full.
type capacity struct {
	entries int
	// bytes is of the messages that were read.
	bytes int64
}

// Source is a queue whose messages are to be indexed. Sources are compared with ==.
type Source interface {
	// Streams returns those that this node has of the queue now. It does not wait.
	Streams() []*store.Stream
}

// Index is the index of one store.
type Index struct {
	fs       vfs.FS
	dir      string
	log      *slog.Logger
	capacity capacity
	store    *store.Store
	ctx      context.Context
	stop     context.CancelFunc
	working  sync.WaitGroup

	mu sync.Mutex
	// headers has the sources, each with the header that it names or "".
	headers        map[Source]string
	headersChanged bool
	isWorking      bool
	// Only the indexer changes the rest, so it reads them without the lock.
	coverages  map[*store.Stream]*coverage
	tables     []*table // that have files, oldest first
	open       *openTable
	lastNumber uint64
}

// coverage is the part of a stream that has been indexed with one header.
type coverage struct {
	stream *store.Stream
	header string
	seqs   rangeset.Set
	// next is where the indexer goes on. What lies before it and is not in seqs is gone or unreadable.
	next uint64
	// spans counts those that name it, in all tables.
	spans int
}

// Open returns the index of a store that was opened with the given options. Call it before
// anything is appended to the store. It cannot fail: what it cannot load is indexed again.
func Open(st *store.Store, options store.Options) *Index {
	x := &Index{
		fs: cmp.Or(options.FS, vfs.OS), dir: options.Dir, log: cmp.Or(options.Logger, slog.Default()), store: st,
		capacity: capacity{tableEntries, min(tableSegments*st.SegmentSize(), maxTableBytes)},
		headers:  map[Source]string{}, coverages: map[*store.Stream]*coverage{}, open: newOpenTable(),
	}
	x.ctx, x.stop = context.WithCancel(context.Background())
	x.load()
	if len(x.tables) > 0 {
		x.startLocked() // to delete them when their messages have gone
	}
	return x
}

// Close stops the indexing. It comes before the store's Close.
func (x *Index) Close() {
	x.mu.Lock()
	x.stop()
	x.mu.Unlock()
	x.working.Wait()
}

// Follow has a source's messages indexed, those that it has already too. header, unless
// empty, names a header that is an id. Follow does not wait.
func (x *Index) Follow(source Source, header string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.headers[source], x.headersChanged = header, true
	x.startLocked()
}

// Unfollow ends that. What is indexed stays so until its messages have gone.
func (x *Index) Unfollow(source Source) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.headers, source)
	x.headersChanged = true
}

func (x *Index) startLocked() {
	if !x.isWorking && x.ctx.Err() == nil {
		x.isWorking = true
		x.working.Go(newIndexer(x).run)
	}
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// hashOf is part of the format. 32 bits are enough: a search of 100 million ids reads
// a message in vain once in 40 times. The product spreads ids that differ only in their
// last digits over the high bits, which choose the bucket.
func hashOf(id []byte) uint32 { return crc32.Checksum(id, castagnoli) * 0x9e3779b1 }

// nextUncovered returns the first range of a stream's kept seqs, from first up to end, that are not covered.
func nextUncovered(st *store.Stream, covered *rangeset.Set, first, end uint64) (rangeset.Range, bool) {
	for first < end {
		kept, ok := st.NextKept(first)
		if !ok || kept.First >= end {
			break
		}
		next := rangeset.Range{First: end, End: end}
		for next = range covered.Within(kept.First, end) {
			break
		}
		if next.First > kept.First {
			return rangeset.Range{First: kept.First, End: min(kept.End, next.First)}, true
		}
		first = next.End
	}
	return rangeset.Range{}, false
}

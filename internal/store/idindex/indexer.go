package idindex

import (
	"errors"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/await"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/rangeset"
	"github.com/stowmq/stowmq/internal/store"
)

const (
	// The indexer polls, so that publishers need not tell it anything. While messages arrive it
	// pauses for so short a time that it finds them in the store's cache, and reads nothing from the disk.
	shortestPause = 10 * time.Millisecond
	// pausePerSource keeps the polling of many queues to a few percent of a core.
	pausePerSource = 10 * time.Microsecond
	// While nothing arrives, the pause grows to this many times its shortest.
	idleFactor = 32

	// A batch is read without the lock. A stream's turn ends after turnBytes, so that
	// a backlog on the disk does not keep the indexer from the other streams' new messages.
	batchMessages = 1024
	turnBytes     = 8 << 20

	sweepInterval = 2 * time.Second
	// A table goes when less than this part of its messages are left. Those are indexed again.
	sparseDivisor = 64
)

// indexer is the goroutine that fills, saves and deletes tables.
type indexer struct {
	*Index
	sources []namedSource
	reader  *store.Reader
	ids     message.IDReader
	batch   batch
	file    []byte // room to encode a table in
	// saveErr is set while the open table is full and cannot be saved.
	saveErr error
}

type namedSource struct {
	Source
	header string
}

// batch is the ids of consecutive messages.
type batch struct {
	first, end uint64
	bytes      int64
	entries    []batchEntry
}

type batchEntry struct{ hash, offset uint32 }

func newIndexer(x *Index) *indexer { return &indexer{Index: x, reader: store.NewReader()} }

func (x *indexer) run() {
	swept, pause := time.Now(), time.Duration(0)
	for x.refreshSources() && x.store.Err() == nil {
		shortest := max(shortestPause, time.Duration(len(x.sources))*pausePerSource)
		switch read, isBehind := x.pass(); {
		case isBehind:
			pause = 0
		case read > 0:
			pause = shortest
		default:
			pause = min(max(2*pause, shortest), idleFactor*shortest)
		}
		if time.Since(swept) >= sweepInterval {
			x.sweep()
			swept, x.saveErr = time.Now(), x.retrySave()
		}
		if !await.Sleep(x.ctx, pause) {
			return
		}
	}
}

// refreshSources tells whether there is work left. If not, the next Follow starts another indexer.
func (x *indexer) refreshSources() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.headersChanged {
		x.sources, x.headersChanged = make([]namedSource, 0, len(x.headers)), false
		for source, header := range x.headers {
			x.sources = append(x.sources, namedSource{source, header})
		}
	}
	x.isWorking = len(x.sources)+len(x.tables)+len(x.open.spans) > 0
	return x.isWorking
}

// pass gives each stream a turn. It returns how many bytes it has read, and whether any turn was too short.
func (x *indexer) pass() (read int64, isBehind bool) {
	defer x.reader.Close()
	for _, source := range x.sources {
		for _, st := range source.Streams() {
			n := x.takeTurn(st, source.header)
			read, isBehind = read+n, isBehind || n >= turnBytes
		}
	}
	return read, isBehind
}

func (x *indexer) takeTurn(st *store.Stream, header string) (read int64) {
	end := st.Tail().End
	c := x.coverages[st]
	if c == nil || c.header != header {
		if _, hasMessages := st.NextKept(0); !hasMessages {
			return 0
		}
		c = &coverage{stream: st, header: header}
		x.mu.Lock()
		x.coverages[st] = c
		x.mu.Unlock()
	}
	for c.next < end && read < turnBytes && x.saveErr == nil && x.ctx.Err() == nil {
		seqs, ok := nextUncovered(st, &c.seqs, c.next, end)
		if !ok {
			c.next = end
			break
		}
		if !x.readBatch(c, seqs) {
			break
		}
		read += max(x.batch.bytes, minMessageBytes)
		if x.batch.end > x.batch.first {
			x.addBatch(c)
		}
	}
	return read
}

// readBatch reads from the start of seqs, and moves c.next past what it has read or cannot read.
// It returns false if the store has stopped.
func (x *indexer) readBatch(c *coverage, seqs rangeset.Range) bool {
	b := &x.batch
	*b = batch{first: seqs.First, end: seqs.First, entries: b.entries[:0]}
	for end := min(seqs.End, seqs.First+batchMessages); b.end < end && b.bytes < turnBytes; b.end++ {
		e, err := x.reader.Read(c.stream, b.end)
		if err != nil {
			var ok bool
			c.next, ok = skipUnreadable(b.end, err)
			return ok
		}
		b.add(x.ids.Read(&e.Message, c.header))
		b.bytes += int64(minMessageBytes + len(e.Props) + len(e.Body))
	}
	c.next = b.end
	return true
}

// skipUnreadable returns where to go on after a read of seq has failed, or false if no read can succeed.
func skipUnreadable(seq uint64, err error) (next uint64, ok bool) {
	if damage, isDamage := errors.AsType[*store.DamageError](err); isDamage {
		return max(damage.End, seq+1), true
	}
	if errors.Is(err, store.ErrGone) {
		return seq + 1, true
	}
	return seq, false
}

// add takes in the ids of the message at the batch's end. Those that are alike get one entry.
func (b *batch) add(ids *message.IDs) {
	own := len(b.entries)
	for _, id := range ids {
		if len(id) == 0 {
			continue
		}
		if e := (batchEntry{hashOf(id), uint32(b.end - b.first)}); !slices.Contains(b.entries[own:], e) {
			b.entries = append(b.entries, e)
		}
	}
}

func (x *indexer) addBatch(c *coverage) {
	x.mu.Lock()
	x.open.add(c, &x.batch)
	x.mu.Unlock()
	x.saveErr = x.saveIfFull()
	if x.saveErr != nil && x.store.Err() == nil {
		x.log.Warn("Cannot save a table of ids. Until it can, searches read newer messages one by one", "error", x.saveErr)
	}
}

func (x *indexer) retrySave() error {
	if x.saveErr == nil {
		return nil
	}
	return x.saveIfFull()
}

func (x *indexer) saveIfFull() error {
	if !x.open.isFull(x.capacity) {
		return nil
	}
	var t *table
	t, x.file = encode(x.open, x.file)
	t.number = x.lastNumber + 1
	// This follows the encoding, so it also covers the promotion of a stream that the file calls durable.
	if err := x.store.Wait(x.store.Flush()); err != nil {
		return err
	}
	if err := x.write(t.number, x.file); err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.tables, x.lastNumber = append(x.tables, t), t.number
	x.open.reset()
	return nil
}

// sweep discards the tables that are damaged, or whose messages have all but gone.
func (x *indexer) sweep() {
	for _, t := range slices.Clone(x.tables) {
		if !t.isDamaged.Load() && !x.isSparse(&t.directory) {
			continue
		}
		x.mu.Lock()
		x.uncover(&t.directory)
		x.tables = slices.DeleteFunc(x.tables, func(other *table) bool { return other == t })
		x.mu.Unlock()
		x.remove(t.number)
	}
	isOpenSparse := x.isSparse(&x.open.directory)

	x.mu.Lock()
	defer x.mu.Unlock()
	if isOpenSparse {
		x.uncover(&x.open.directory)
		x.open, x.file = newOpenTable(), nil
	}
	for st, c := range x.coverages {
		if c.spans == 0 {
			delete(x.coverages, st)
		}
	}
}

func (x *indexer) isSparse(d *directory) bool {
	var left uint64
	for _, s := range d.spans {
		// One that has been replaced was indexed with another header.
		if c := s.coverage; c != nil && x.coverages[c.stream] == c {
			left += c.stream.CountKept(s.first, s.end)
			if left*sparseDivisor >= d.messages {
				return false
			}
		}
	}
	return d.messages > 0
}

// uncover has the messages of a table indexed again. It needs the lock.
func (x *indexer) uncover(d *directory) {
	for _, s := range d.spans {
		if c := s.coverage; c != nil {
			c.seqs.Remove(s.first, s.end)
			c.next = min(c.next, s.first)
			c.spans--
		}
	}
}

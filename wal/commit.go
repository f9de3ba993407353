package wal

import (
	"fmt"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/vfs"
)

const (
	// vouchAfter idle periods of lazyDelay, an empty commit records that the
	// last one was synced. Without it, damage there would pass for a torn tail.
	vouchAfter = 5
	// A segment also ends once it holds maxExpansion times its size before
	// compression, which bounds the time to replay it.
	maxExpansion = 2
)

// committer is the state that only the committing goroutine touches, apart from the writer.
type committer struct {
	// writing guards the writer while Log.mayWriteAhead is set, and until the committer
	// has next taken it. It comes before the log lock.
	writing    sync.Mutex
	writer     *Writer
	freeBuffer func()

	linger      linger
	timer       *time.Timer
	end, synced int64 // of the current segment's last commit, and of its last synced one
	rawBytes    int64 // in the current segment
	unvouched   bool
	blocks      []*Block // reused for the next batch
	woken       []Waiter
	report      Commit
}

func (c *committer) open(segmentSize int64) {
	if segmentSize < vfs.ContiguousSize {
		c.writer, c.freeBuffer = NewWriter(segmentSize), func() {}
	} else {
		c.writer = new(Writer)
		c.writer.buffer, c.freeBuffer = vfs.ContiguousBuffer()
	}
	c.writer.growTo = pageFloor(segmentSize)
}

func (c *committer) close() {
	_ = c.writer.Close() // whatever matters was synced, or the log's error says why not
	c.writer.buffer = nil
	c.freeBuffer()
}

func (l *Log) run() {
	defer close(l.done)
	c := &l.committer
	c.timer = time.NewTimer(lazyDelay)
	defer c.timer.Stop()
	var helper sync.WaitGroup
	stop := make(chan struct{})
	helper.Go(func() { l.runWriteAhead(stop) })
	var err error
	for err == nil {
		err = l.commitNext()
	}
	l.mu.Lock()
	l.mayWriteAhead = false
	l.mu.Unlock()
	close(stop)
	helper.Wait()
	c.close()
	l.Fail(err)
}

// commitNext waits for a batch and commits it.
func (l *Log) commitNext() error {
	c := &l.committer
	l.mu.Lock()
	l.awaitWork()
	l.awaitCompany()
	if err := l.Err(); err != nil {
		l.mu.Unlock()
		return err
	}
	b, closing := l.takeBatch(), l.closing
	next := l.segment
	l.mu.Unlock()

	if err := l.commit(&b); err != nil {
		return fmt.Errorf("committing to %s: %w", l.path(c.writer.segment.Number), err)
	}
	switch {
	case closing:
		return ErrClosed
	case b.seal:
		return l.startSegment(next)
	}
	return nil
}

// awaitWork returns when a commit is due. It releases the lock while it waits.
func (l *Log) awaitWork() {
	c := &l.committer
	for idle := 0; !l.staged.due; {
		var tick <-chan time.Time
		l.asleep = l.staged.bytes == 0 && !c.unvouched
		if !l.asleep {
			c.timer.Reset(lazyDelay)
			tick = c.timer.C
		}
		l.mu.Unlock()
		ticked := false
		select {
		case <-l.kick:
		case <-tick:
			ticked = true
			idle++
		}
		l.mu.Lock()
		if ticked && (l.staged.bytes > 0 || idle >= vouchAfter) {
			break
		}
	}
	l.asleep = false
}

// takeBatch starts a new batch and returns the staged one. Staging needs to know
// its segment before the batch ahead is compressed, so a roll is decided here,
// on the size before compression.
func (l *Log) takeBatch() batch {
	c := &l.committer
	b := l.staged
	l.staged = batch{ticket: b.ticket + 1, blocks: c.blocks}
	l.mayWriteAhead = false
	c.rawBytes += b.bytes
	if c.end+b.bytes >= l.cfg.SegmentSize || c.rawBytes >= maxExpansion*l.cfg.SegmentSize {
		b.seal = true
	}
	if b.seal {
		l.segment, l.nextIndex, c.rawBytes = NewSegment(l.segment.Number+1), 0, 0
		l.cfg.OnRoll(l.segment)
	}
	return b
}

func (l *Log) commit(b *batch) error {
	c := &l.committer
	if err := c.write(b); err != nil {
		return err
	}
	l.markWritten(b)

	if c.report.Synced {
		began := time.Now()
		// This is the sync behind every confirm. It also makes a seal safe
		// before the next segment exists. It goes past the writer, which
		// may be writing ahead.
		if err := c.writer.file.Sync(); err != nil {
			return err
		}
		c.report.SyncTime, c.synced = time.Since(began), c.end
		c.linger.noteSync(c.report.SyncTime)
	}
	c.unvouched = !b.seal && b.sync
	for _, block := range b.blocks {
		c.report.StoredBytes += int64(block.Location.Size)
	}
	l.cfg.OnCommit(&c.report)
	l.markDurable(b)

	for _, block := range b.blocks {
		block.Release()
	}
	clear(b.blocks)
	c.blocks = b.blocks[:0]
	return nil
}

// write writes what is left of a batch, and begins its report.
func (c *committer) write(b *batch) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	w := c.writer
	w.synced = c.synced
	if len(b.blocks) > 0 || !b.seal {
		w.appendCommit(b.blocks[b.ahead.blocks:])
	}
	if b.seal {
		w.Seal()
	}
	err := w.flush()
	c.report = Commit{
		Blocks: b.blocks, Items: b.items, RawBytes: b.bytes,
		FileSize: w.fileSize, Written: w.Offset() - c.end, Synced: b.sync || b.seal, Sealed: b.seal,
	}
	c.end = w.Offset()
	return err
}

// markWritten lets held-back publishers fill the next batch during the sync.
func (l *Log) markWritten(b *batch) {
	c := &l.committer
	l.mu.Lock()
	l.backlog.Add(b.ahead.bytes - b.bytes)
	l.adoptedBacklog.Add(-b.adoptedBytes)
	// What follows a seal belongs in a file that does not exist yet.
	l.mayWriteAhead = c.report.Synced && !b.seal
	l.aheadOwed = l.wantsWriteAhead()
	l.written = b.ticket
	c.woken = l.onWritten.take(b.ticket, c.woken[:0])
	l.Unlock()
	wakeAll(c.woken)
}

func (l *Log) markDurable(b *batch) {
	c := &l.committer
	l.mu.Lock()
	if l.Err() == nil {
		l.durable.Store(uint64(b.ticket))
	}
	if b.sync {
		c.linger.plan(time.Now(), b.urgentItems, l.staged.urgentItems)
	}
	c.woken = l.onDurable.take(b.ticket, c.woken[:0])
	l.mu.Unlock()
	wakeAll(c.woken)
}

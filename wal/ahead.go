package wal

// This file writes the full blocks of the staged commit while the one before it is
// being synced. They are not a commit until its last block follows, which the committer
// writes after that sync. So a crash finds what it would have found had all been
// written at once, and that last block still vouches for the commit before.

const (
	// minAhead is the least that is worth a write of its own.
	minAhead = 128 << 10
	// maxAhead bounds how much write-ahead lets one commit grow, since all of
	// its blocks stay in memory, and all of its confirms wait, until it is synced.
	maxAhead = 4 << 20
)

// ahead is the part of a batch that is not left to the committer.
type ahead struct {
	blocks int
	bytes  int64
}

// wantsWriteAhead needs the lock.
func (l *Log) wantsWriteAhead() bool {
	b := &l.staged
	return l.mayWriteAhead && b.ahead.bytes < maxAhead && b.bytes-b.ahead.bytes >= minAhead+BlockSize &&
		b.ahead.blocks < len(b.blocks)-1 && !b.blocks[b.ahead.blocks].Large() && l.Err() == nil
}

func (l *Log) runWriteAhead(stop <-chan struct{}) {
	var woken []Waiter
	for {
		select {
		case <-stop:
			return
		case <-l.kickAhead:
		}
		for more := true; more; {
			more = l.writeAhead()
			l.mu.Lock()
			if more && l.backlog.Load() <= congestedBytes {
				woken = l.onWritten.take(l.staged.ticket, woken)
			}
			l.mu.Unlock()
			wakeAll(woken)
			woken = woken[:0]
		}
	}
}

// writeAhead returns false if there was too little to write. An error sticks to the
// writer, and fails the commit that the blocks belong to.
func (l *Log) writeAhead() bool {
	c := &l.committer
	// The writer is taken first. Otherwise the committer could take the batch and
	// write its last blocks between our claiming the earlier ones and writing them.
	c.writing.Lock()
	defer c.writing.Unlock()
	blocks, bytes := l.claimFullBlocks()
	if len(blocks) == 0 {
		return false
	}
	c.writer.appendBlocks(blocks)
	c.writer.writePages()
	l.backlog.Add(-bytes)
	return true
}

func (l *Log) claimFullBlocks() (blocks []*Block, bytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.wantsWriteAhead() {
		return nil, 0
	}
	b := &l.staged
	first := b.ahead.blocks
	for _, block := range b.blocks[first : len(b.blocks)-1] {
		if block.Large() || bytes >= maxWriteSize {
			break
		}
		b.ahead.blocks++
		bytes += int64(block.filled)
	}
	b.ahead.bytes += bytes
	return b.blocks[first:b.ahead.blocks], bytes
}

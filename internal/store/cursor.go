package store

import "github.com/stowmq/stowmq/internal/codec"

// Entry is a stored message. Its strings point into Block, and stay valid for
// as long as a reference to that is held.
type Entry struct {
	codec.Message
	Time int64 // of its Commit, in Unix milliseconds
	// Order is the place of its record in the log. It rises across all streams
	// and restarts, and survives compaction. Messages that share a record share it.
	Order uint64
	Block *Block
}

// Cursor reads messages, pinning one block at a time. The zero value is ready to use.
type Cursor struct {
	entry  Entry // Block is nil while nothing is pinned
	stream *Stream
	key    blockKey // zero in a gather, which may be laid out differently next time
	// The label and shift of the trail. seq and end are in its numbers.
	label, shift uint64
	seq          uint64 // of entry
	end          uint64 // the block is known to hold the stream up to here
	// The place in the block: entry starts at from and ends at to, and its
	// record, with left more messages, ends at recordEnd.
	from, to, recordEnd uint32
	left                uint32
	ahead               foresight
}

// Read returns the message seq of st, which may be any that is kept. The entry
// lasts until the next Read or Release. Reading the same seq again, or a later
// one in the same block, takes no lock.
//
// Read never blocks and never calls w. If it returns ErrCold, a read worker
// calls w.Wake once, however often the Read is repeated, while the block is
// still pinned; w may be nil. The other errors are ErrGone, ErrClosed and
// *DamageError.
func (c *Cursor) Read(st *Stream, seq uint64, w Waiter) (*Entry, error) {
	if n := seq - c.shift; c.stream == st && c.entry.Block != nil && c.seq <= n && n < c.end && c.moveTo(n) {
		return &c.entry, nil
	}
	if c.stream != st {
		c.Release()
		*c = Cursor{stream: st}
	}
	f, err := st.locate(seq, w, &c.ahead)
	c.Release()
	if err != nil {
		return nil, err
	}

	var key blockKey
	if !f.isGathered {
		key = blockKey{f.seg.Salt, f.extent.block}
	}
	n := seq - f.shift
	resume := !f.isGathered && key == c.key && f.label == c.label && f.first <= c.seq && c.seq <= n
	c.entry.Block, c.key, c.label, c.shift, c.end = f.block, key, f.label, f.shift, f.until
	var ok bool
	if resume {
		ok = c.decodeAt(c.from)
	} else {
		ok = c.enterRecord(f.start, &f.first)
	}
	if ok && (n == c.seq || c.advance(n)) {
		return &c.entry, nil
	}

	c.Release()
	c.key = blockKey{}
	st.mu.Lock()
	defer st.mu.Unlock()
	if !st.kept.Contains(seq) {
		return nil, ErrGone // a hole left by compaction
	}
	return nil, st.damageError(f.seg, f.offset, seq, seq+1, float64(f.bodyBytes)/float64(f.span))
}

// Next follows a Read or Next that has found a message. It moves on to the stream's next
// one, which must be live, if that is in the same record, and so has the same entry but
// for these strings. Otherwise the body is nil, and it is for Read to find the message.
func (c *Cursor) Next() (route, props, body []byte) {
	if c.left == 0 || c.seq+1 >= c.end {
		return nil, nil, nil
	}
	data := c.entry.Block.Data[c.to:c.recordEnd]
	routeAt, propsAt, bodyAt, end := codec.MeasureMessage(data)
	if end == 0 {
		return nil, nil, nil
	}
	c.from, c.to = c.to, c.to+uint32(end)
	c.seq++
	c.left--
	return data[routeAt:propsAt:propsAt], data[propsAt:bodyAt:bodyAt], data[bodyAt:end:end]
}

// Release unpins the cursor's block. The cursor keeps its place, so that reading on is cheap.
func (c *Cursor) Release() {
	if b := c.entry.Block; b != nil {
		c.entry.Block, c.entry.Route, c.entry.Props, c.entry.Body = nil, nil, nil, nil
		b.Release()
	}
}

// moveTo makes seq, which is in the block and not behind the cursor, the entry.
func (c *Cursor) moveTo(seq uint64) bool {
	if seq == c.seq {
		return c.decodeAt(c.from) // Next may have left the entry behind
	}
	return c.advance(seq)
}

// advance moves on to a later seq in the block. It looks at no record beyond
// that seq's, since the block may still be filling.
func (c *Cursor) advance(seq uint64) bool {
	for c.seq < seq {
		if seq-c.seq > uint64(c.left) {
			if !c.enterRecord(c.recordEnd, nil) {
				return false
			}
			continue
		}
		if !c.decodeAt(c.to) {
			return false
		}
		c.seq++
		c.left--
	}
	return c.seq == seq
}

// enterRecord moves to the first message of the stream's next record from the
// offset at on. A caller that knows the record to be right there passes its
// first seq, which spares a search of the targets.
func (c *Cursor) enterRecord(at uint32, knownFirst *uint64) bool {
	var run runRecord
	for data := c.entry.Block.Data; int(at) < len(data); {
		r, err := parseRecord(data[at:])
		if err != nil || (r.isRun() && run.parse(r) != nil) {
			return false
		}
		at += uint32(r.size())
		if !r.isRun() {
			continue
		}
		if knownFirst != nil {
			c.seq = *knownFirst
		} else if first, ok := run.firstSeq(c.label); ok {
			c.seq = first
		} else {
			continue
		}
		c.left, c.recordEnd = run.count-1, at
		c.entry.TTL, c.entry.Time, c.entry.Order = run.ttl, run.time, run.order
		return c.decodeAt(at - uint32(len(run.messages)))
	}
	return false
}

// decodeAt makes the message at an offset in the current record the entry.
func (c *Cursor) decodeAt(from uint32) bool {
	d := codec.NewDecoder(c.entry.Block.Data[from:c.recordEnd])
	d.Message(&c.entry.Message)
	c.from, c.to = from, c.recordEnd-uint32(len(d.Rest()))
	return !d.Failed()
}

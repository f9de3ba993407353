package store

// This file is for those who go through a long stream, and gain by knowing that it lies in runs.

// WholeRun tells whether seq is the first of a run whose messages are all live. If so it
// returns the end of that run and the size of its bodies, for which nothing need be read.
func (st *Stream) WholeRun(seq uint64) (end uint64, bodyBytes int64, ok bool) {
	st.mu.Lock()
	defer st.mu.Unlock()
	i := st.runAfter(seq)
	if i == len(st.runs) {
		return 0, 0, false
	}
	r := st.runs[i]
	isWhole := r.first == seq && r.end <= st.shownEnd() && r.end-seq == r.messages && st.kept.Count(seq, r.end) == r.messages
	return r.end, r.bodyBytes, isWhole
}

// RunCount returns how many segments hold some of its messages.
func (st *Stream) RunCount() int {
	st.mu.Lock()
	defer st.mu.Unlock()
	return len(st.runs)
}

// LayoutPin keeps the layout of one run in memory. A stream itself does that for the two
// runs that were read last, so three readers in different runs would otherwise load an
// index for each block. The zero value pins nothing.
type LayoutPin struct{ run *run }

// Move pins the run that holds seq, if a read has loaded it, in place of the last.
func (p *LayoutPin) Move(st *Stream, seq uint64) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if i := st.runAfter(seq); i < len(st.runs) && st.runs[i].loaded && st.runs[i] != p.run {
		if p.run != nil {
			p.run.unpinLocked()
		}
		p.run = st.runs[i]
		p.run.pins++
	}
}

// Release ends the pin. It may then be moved again, and only then to another stream.
func (p *LayoutPin) Release() {
	if p.run != nil {
		p.run.unpin()
		p.run = nil
	}
}

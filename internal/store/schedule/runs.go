package schedule

import (
	"cmp"
	"container/heap"
	"slices"

	"github.com/stowmq/stowmq/internal/codec"
)

const (
	// messageOverhead is about what a message's bookkeeping takes while it is in memory.
	messageOverhead = 192
	shortsPerChunk  = 16
)

// weigh returns the memory that a copy of m takes.
func weigh(m *codec.Message) int64 {
	return int64(len(m.Route)+len(m.Props)+len(m.Body)) + messageOverhead
}

// run is consecutive live messages whose due times do not fall. It is never empty.
type run struct {
	first, end uint64
	// due is that of the first message, or earlier if that could not be read.
	due    int64
	weight int64
	// ahead are copies of the first few messages, and beyond is due for the next.
	ahead  []Message
	beyond int64
}

// runTable is a stream's runs, the earliest first.
type runTable struct {
	pool  *Pool
	heap  runHeap
	short int
	// weight is that of all the runs.
	weight int64
	// last is the run that was added to last, and lastDue the due time at its end.
	last    *run
	lastDue int64
}

func (t *runTable) isEmpty() bool { return len(t.heap) == 0 }

func (t *runTable) earliest() *run { return t.heap[0] }

func (t *runTable) isShort(r *run) bool {
	return r.weight < t.pool.limits.ChunkBytes/shortsPerChunk
}

func (t *runTable) isCrowded() bool { return t.short >= t.pool.limits.ShortRuns }

// count adds a run to the table's totals, or with -1 takes it out.
func (t *runTable) count(r *run, sign int) {
	t.weight += int64(sign) * r.weight
	if t.isShort(r) {
		t.short += sign
	}
}

func (t *runTable) reweigh(r *run, change int64) {
	t.count(r, -1)
	r.weight += change
	t.count(r, 1)
}

// add notes a message that lies after all those added before.
func (t *runTable) add(seq uint64, due, weight int64) {
	if r := t.last; r == nil || r.end != seq || due < t.lastDue {
		t.last = &run{first: seq, end: seq, due: due}
		t.count(t.last, 1)
		heap.Push(&t.heap, t.last)
	}
	r := t.last
	if r.first+uint64(len(r.ahead)) == seq {
		r.beyond = due
	}
	r.end, t.lastDue = seq+1, due
	t.reweigh(r, weight)
}

// pop removes the first message of the earliest run, which has been read ahead.
func (t *runTable) pop() Message {
	r := t.earliest()
	m := r.ahead[0]
	r.ahead[0] = Message{}
	r.ahead = r.ahead[1:]
	if len(r.ahead) > 0 {
		r.due = r.ahead[0].due
	} else {
		r.ahead, r.due = nil, r.beyond
	}
	weight := weigh(&m.Message)
	t.pool.readAhead.Add(-weight)
	t.reweigh(r, -weight)
	r.first++
	t.reorder()
	return m
}

// reorder follows a change to the earliest run, and drops it if it has ended.
func (t *runTable) reorder() {
	if r := t.earliest(); r.first < r.end {
		heap.Fix(&t.heap, 0)
	} else {
		t.forget(heap.Pop(&t.heap).(*run))
	}
}

// forget is for a run that has left the heap.
func (t *runTable) forget(r *run) {
	t.count(r, -1)
	for i := range r.ahead {
		t.pool.readAhead.Add(-weigh(&r.ahead[i].Message))
	}
	r.ahead = nil
	if t.last == r {
		t.last = nil
	}
}

// takeChunk removes the oldest short runs that fit a chunk, and returns them in stream order.
func (t *runTable) takeChunk() (chunk []*run) {
	slices.SortFunc(t.heap, func(a, b *run) int { return cmp.Compare(a.first, b.first) })
	room := t.pool.limits.ChunkBytes
	t.heap = slices.DeleteFunc(t.heap, func(r *run) bool {
		if !t.isShort(r) || r.weight > room {
			return false
		}
		room, chunk = room-r.weight, append(chunk, r)
		t.forget(r)
		return true
	})
	heap.Init(&t.heap)
	return chunk
}

func (t *runTable) clear() {
	for _, r := range t.heap {
		t.forget(r)
	}
	t.heap = nil
}

// runHeap implements heap.Interface.
type runHeap []*run

func (h *runHeap) Len() int           { return len(*h) }
func (h *runHeap) Less(i, j int) bool { return (*h)[i].due < (*h)[j].due }
func (h *runHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *runHeap) Push(r any)         { *h = append(*h, r.(*run)) }

func (h *runHeap) Pop() any {
	last := len(*h) - 1
	r := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	if last == 0 {
		*h = nil
	}
	return r
}

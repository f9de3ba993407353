package wal

import (
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
)

// Location is where a block, with its header, lies in its segment.
type Location struct {
	Offset int64
	Size   uint32
	// Plain tells that the payload is stored as it is, so that a part of it can be read.
	Plain bool
}

// End returns the offset just past the block.
func (l Location) End() int64 { return l.Offset + int64(l.Size) }

// Block is a reference-counted buffer that holds one block's payload.
type Block struct {
	// Data is valid until the last Release. In a block that is being staged it
	// spans the whole capacity, and only the bytes that were filled mean
	// anything. Filled bytes never change, so they may be read while more are added.
	Data []byte
	// Index numbers the blocks of a segment that have a payload, from 0. Unlike
	// the location, it is known while the block is staged.
	Index uint32
	// Location is set once the block has been written or read.
	Location Location
	// KeepPlain keeps the block from being compressed. It may be set until a later block is reserved.
	KeepPlain bool

	filled int
	refs   atomic.Int32
	pool   *Pool
}

// Retain adds a reference.
func (b *Block) Retain() { b.refs.Add(1) }

// Release drops a reference. The last one frees the block for reuse.
func (b *Block) Release() {
	switch refs := b.refs.Add(-1); {
	case refs == 0:
		b.pool.put(b)
	case refs < 0:
		panic("wal: block released too often")
	}
}

// Large reports whether the block is bigger than LargeBlock.
func (b *Block) Large() bool { return cap(b.Data) > LargeBlock }

const (
	smallestClass = 12 // 4 KiB
	largestClass  = 20 // LargeBlock
)

// Pool reuses blocks, and keeps count of those too large to reuse. The zero
// value is ready to use.
type Pool struct {
	// OnLargeFreed, if set before the first Get, runs inside the last Release of
	// each large block.
	OnLargeFreed func()

	classes    [largestClass - smallestClass + 1]sync.Pool
	largeBytes atomic.Int64
}

// Get returns a block of size arbitrary bytes, with one reference.
func (p *Pool) Get(size int) *Block {
	if size > LargeBlock {
		return p.adopt(make([]byte, size))
	}
	class := sizeClass(size)
	b, _ := p.classes[class].Get().(*Block)
	if b == nil {
		b = &Block{Data: make([]byte, 1<<(class+smallestClass)), pool: p}
	}
	b.Data, b.filled, b.KeepPlain = b.Data[:size], 0, false
	b.refs.Store(1)
	return b
}

// adopt makes a large block of data.
func (p *Pool) adopt(data []byte) *Block {
	b := &Block{Data: slices.Clip(data), pool: p}
	p.largeBytes.Add(int64(len(data)))
	b.refs.Store(1)
	return b
}

// LargeBytes returns the size of all large blocks that are still referenced.
func (p *Pool) LargeBytes() int64 { return p.largeBytes.Load() }

func (p *Pool) put(b *Block) {
	if !b.Large() {
		p.classes[sizeClass(cap(b.Data))].Put(b)
		return
	}
	p.largeBytes.Add(-int64(cap(b.Data)))
	b.Data = nil
	if p.OnLargeFreed != nil {
		p.OnLargeFreed()
	}
}

func sizeClass(size int) int {
	return bits.Len(uint(max(size, 1<<smallestClass)-1)) - smallestClass
}

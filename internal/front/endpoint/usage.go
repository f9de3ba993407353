package endpoint

import "sync/atomic"

// SizeBounds are the largest body of each class of size but the last. They are RabbitMQ's.
var SizeBounds = [...]int{100, 1e3, 1e4, 1e5, 1e6, 1e7, 5e7, 1e8}

// Usage counts what the server's clients are and have sent.
type Usage struct {
	// Publishers are the open channels that have published.
	Publishers, Consumers atomic.Int64
	// Confirmable are the publishes on channels in confirm mode.
	Confirmable atomic.Uint64
	// Sizes counts publishes by the class of their body's size, and BodyBytes adds those up.
	Sizes     [len(SizeBounds) + 1]atomic.Uint64
	BodyBytes atomic.Uint64
	// BytesIn and BytesOut are as of each connection's last Visit, or its close.
	BytesIn, BytesOut atomic.Uint64
}

// publishTally is what one callback has to add to Usage.
type publishTally struct {
	sizes                  [len(SizeBounds) + 1]uint64
	bodyBytes, confirmable uint64
	isDirty                bool
}

func (t *publishTally) add(size int, confirming bool) {
	class := 0
	for class < len(SizeBounds) && size > SizeBounds[class] {
		class++
	}
	t.sizes[class]++
	t.bodyBytes += uint64(size)
	if confirming {
		t.confirmable++
	}
	t.isDirty = true
}

func (t *publishTally) flush(u *Usage) {
	if !t.isDirty {
		return
	}
	for class := range t.sizes {
		moveCount(&u.Sizes[class], &t.sizes[class])
	}
	moveCount(&u.BodyBytes, &t.bodyBytes)
	moveCount(&u.Confirmable, &t.confirmable)
	t.isDirty = false
}

func moveCount(total *atomic.Uint64, n *uint64) {
	if *n > 0 {
		total.Add(*n)
		*n = 0
	}
}

// traffic is the bytes that a connection has read and written.
type traffic struct{ bytesIn, bytesOut uint64 }

// countBytes brings Usage up to date with the connection, so that no read or write has to.
func (c *Conn) countBytes() {
	now := traffic{c.socket.BytesIn(), c.socket.BytesOut()}
	c.server.Usage.BytesIn.Add(now.bytesIn - c.counted.bytesIn)
	c.server.Usage.BytesOut.Add(now.bytesOut - c.counted.bytesOut)
	c.counted = now
}

package netio

const (
	maxPooledBuffers  = 16
	maxPooledCapacity = 1 << 20
)

// bufferPool keeps a few buffers for the connections of one loop to borrow.
type bufferPool struct {
	initial int // capacity of a new buffer
	free    [][]byte
}

// get returns an empty buffer, never nil.
func (p *bufferPool) get() []byte {
	last := len(p.free) - 1
	if last < 0 {
		return make([]byte, 0, p.initial)
	}
	buf := p.free[last]
	p.free[last] = nil
	p.free = p.free[:last]
	return buf
}

// put takes back *buf, which may be nil, and leaves nil in its place.
func (p *bufferPool) put(buf *[]byte) {
	if size := cap(*buf); size > 0 && size <= maxPooledCapacity && len(p.free) < maxPooledBuffers {
		p.free = append(p.free, (*buf)[:0])
	}
	*buf = nil
}

package lazyqueue

import (
	"errors"

	"github.com/stowmq/stowmq/internal/store"
)

// Signal is a store.Waiter for goroutines that may block: receive from it to
// wait for the next Wake.
type Signal chan struct{}

// NewSignal returns a signal that has not been woken.
func NewSignal() Signal { return make(Signal, 1) }

// Wake implements store.Waiter.
func (s Signal) Wake() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Reader reads stored messages for a goroutine that may wait for the disk.
type Reader struct {
	cursor store.Cursor
	loaded Signal
}

// NewReader returns a reader, which must be closed.
func NewReader() *Reader { return &Reader{loaded: NewSignal()} }

// Read returns a message, which is valid until the next Read or Close.
func (r *Reader) Read(stream *store.Stream, seq uint64) (*store.Entry, error) {
	return r.read(stream, seq, true)
}

func (r *Reader) read(stream *store.Stream, seq uint64, mayWait bool) (*store.Entry, error) {
	for {
		entry, err := r.cursor.Read(stream, seq, r.loaded)
		if !mayWait || !errors.Is(err, store.ErrCold) {
			return entry, err
		}
		<-r.loaded
	}
}

// Close lets go of the last message.
func (r *Reader) Close() { r.cursor.Release() }

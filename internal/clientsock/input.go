package clientsock

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

// A chunk is larger while reads fill it, and smaller while they do not.
const minChunk, maxChunk = 8 << 10, 256 << 10

// input is read into chunks that are never reused.
type input struct {
	unread    []byte // its capacity is the rest of the chunk
	chunkSize int
	lastRead  int
}

// Unread returns what has been read and not consumed. Like Consume and Fill, it is for the reading goroutine.
func (s *Socket) Unread() []byte { return s.in.unread }

// Consume drops bytes from the front of Unread. Their memory stays the caller's.
func (s *Socket) Consume(size int) { s.in.unread = s.in.unread[size:] }

// Fill waits for more input. The caller bounds how much it leaves unread.
func (s *Socket) Fill() error {
	in, patience := &s.in, s.protocol.Patience
	if cap(in.unread)-len(in.unread) < minChunk/8 {
		in.chunkSize = min(max(4*in.lastRead, in.chunkSize/2, minChunk), maxChunk)
		in.unread = append(make([]byte, 0, 2*len(in.unread)+in.chunkSize), in.unread...)
	}
	if patience > 0 {
		_ = s.conn.SetReadDeadline(time.Now().Add(patience)) // the read fails too
	}
	n, err := s.conn.Read(in.unread[len(in.unread):cap(in.unread)])
	in.unread, in.lastRead = in.unread[:len(in.unread)+n], n
	switch {
	case n > 0, err == nil:
		return nil
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the server has sent no heartbeat for %v", patience)
	case errors.Is(err, io.EOF):
		return errors.New("the server has closed the socket")
	}
	return fmt.Errorf("the connection is lost: %w", err)
}

// Pause waits until resume is closed or the connection has ended. It does not wait for nil.
func (s *Socket) Pause(resume <-chan struct{}) {
	if resume != nil {
		select {
		case <-resume:
		case <-s.ended:
		}
	}
}

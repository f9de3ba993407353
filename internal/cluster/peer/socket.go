package peer

import (
	"net"
	"sync"
)

const (
	// maxRecord is the most that TLS puts in one record.
	maxRecord = 16 << 10
	// gatherSize is how much a socket gathers before it writes.
	gatherSize = 256 << 10
)

var gatherBuffers = sync.Pool{New: func() any { return new([gatherSize]byte) }}

// socket is the connection beneath TLS. crypto/tls writes each record by itself,
// and each such write costs a system call, a packet and often a wake-up of the
// peer. A socket gathers the records of one large write instead.
type socket struct {
	net.Conn

	mu       sync.Mutex        // TLS may also write while it reads
	buffer   *[gatherSize]byte // set between gather and flush
	gathered int
}

// gather holds writes back until flush.
func (s *socket) gather() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.buffer == nil {
		s.buffer = gatherBuffers.Get().(*[gatherSize]byte)
	}
}

func (s *socket) Write(record []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.gathered+len(record) > gatherSize {
		if err := s.writeGathered(); err != nil {
			return 0, err
		}
	}
	if s.buffer == nil || len(record) > gatherSize {
		return s.Conn.Write(record)
	}
	s.gathered += copy(s.buffer[s.gathered:], record)
	return len(record), nil
}

func (s *socket) flush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.buffer == nil {
		return nil
	}
	err := s.writeGathered()
	gatherBuffers.Put(s.buffer)
	s.buffer = nil
	return err
}

func (s *socket) writeGathered() error {
	if s.gathered == 0 {
		return nil
	}
	_, err := s.Conn.Write(s.buffer[:s.gathered])
	s.gathered = 0
	return err
}

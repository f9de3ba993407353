package clientsock

import (
	"cmp"
	"fmt"
	"time"
)

// maxIdleOutput is the largest buffer that a socket keeps while it has nothing to send.
const maxIdleOutput = 32 << 10

// Write sends the frames that a function appends, which must not call the socket. It returns
// what Written will be once they have left. Its callers bound Unsent.
func (s *Socket) Write(appendFrames func(out []byte) []byte) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := len(s.out)
	s.out = appendFrames(s.out)
	if len(s.out) > before {
		s.queued += uint64(len(s.out) - before)
		select {
		case s.hasOutput <- struct{}{}:
		default:
		}
	}
	return s.queued
}

// Unsent returns how much output waits for the socket.
func (s *Socket) Unsent() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return int(s.queued - s.written.Load())
}

// Written returns how many bytes the socket has taken.
func (s *Socket) Written() uint64 { return s.written.Load() }

func (s *Socket) write() {
	// A heartbeat follows the first whole tick with no output, so the silence lasts two at most.
	ticks := time.NewTicker(cmp.Or(s.protocol.SendEvery, time.Second) / 2)
	defer ticks.Stop()
	var spare []byte
	for wasBusy := false; ; {
		select {
		case <-s.ended:
			return
		case <-ticks.C:
			if !wasBusy {
				spare = s.idle(spare)
			}
			wasBusy = false
			continue
		case <-s.hasOutput:
		}
		s.mu.Lock()
		out := s.out
		s.out = spare[:0]
		s.mu.Unlock()
		if _, err := s.conn.Write(out); err != nil {
			// The reader may yet find the server's reason, and gives up soon if not.
			time.AfterFunc(time.Second, func() { s.Fail(fmt.Errorf("the connection is lost: %w", err)) })
			return
		}
		s.written.Add(uint64(len(out)))
		spare, wasBusy = out, len(out) > len(s.protocol.Heartbeat)
		s.protocol.Written()
	}
}

// idle sends a heartbeat, and lets go of large buffers. It returns what is left of spare.
func (s *Socket) idle(spare []byte) []byte {
	s.Write(func(out []byte) []byte {
		if len(out) == 0 && max(cap(out), cap(spare)) > maxIdleOutput {
			out, spare = nil, nil
		}
		if s.protocol.SendEvery > 0 {
			out = append(out, s.protocol.Heartbeat...)
		}
		return out
	})
	return spare
}

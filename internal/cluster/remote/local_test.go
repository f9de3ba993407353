package remote

import (
	"bytes"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/wal"
)

// FuzzFramesAreHandedOverWhole builds frames from a script: a 0 ends one, an
// odd byte adds a span to it, and an even one a few bytes.
func FuzzFramesAreHandedOverWhole(f *testing.F) {
	f.Add([]byte{0, 2, 0, 1, 0, 1, 3, 0, 2, 1, 4, 3, 6, 0, 0, 5})
	f.Fuzz(func(t *testing.T, steps []byte) {
		var pool wal.Pool
		var o output
		var sent, got []string
		for parts := range bytes.SplitSeq(steps[:min(len(steps), 64)], []byte{0}) {
			m, body := o.begin(kindDeliveries, 1), ""
			for _, part := range parts {
				data := bytes.Repeat([]byte{part}, int(part)+int(part%2)*spanSize)
				o.add(data, pool.Get(0))
				body += string(data)
			}
			o.end(m)
			sent = append(sent, body)
		}
		require.NoError(t, o.dispatch(&pool, func(f *frame) error {
			got = append(got, string(f.Rest()))
			return nil
		}))
		require.Equal(t, sent, got)
	})
}

func TestClientClosesWhileItsOwnServerIsFullOfWaitingRequests(t *testing.T) {
	r := newRig(t)
	q := r.declare(1, true)
	s := q.currentTerm()
	s.cutOff.Store(true)
	var callers sync.WaitGroup
	for range maxRequests + 1 {
		callers.Go(func() {
			_, err := q.Purge(t.Context())
			assert.Error(t, err)
		})
	}
	eventually(t, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return len(s.flushes) == maxRequests
	})
	r.client.Close()
	callers.Wait()
}

package store

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/vfs"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	testDir     = "/var/data"
	testSegment = 128 << 10
	patience    = time.Minute
)

var quiet = slog.New(slog.DiscardHandler)

func tinyOptions(fsys vfs.FS) Options {
	return Options{
		FS: fsys, Dir: testDir, Logger: quiet,
		SegmentSize: testSegment, CacheSize: 128 << 10, CheckpointEvery: 2 * testSegment,
	}
}

// wideOptions has appends to as few as wideAt streams use cohorts.
func wideOptions(fsys vfs.FS, wideAt int) Options {
	opts := tinyOptions(fsys)
	opts.wideAt = wideAt
	return opts
}

func openWith(t testing.TB, opts Options) *Store {
	t.Helper()
	s, err := Open(opts)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func openTiny(t testing.TB, fsys vfs.FS) *Store {
	t.Helper()
	return openWith(t, tinyOptions(fsys))
}

func commit(t testing.TB, s *Store, fill func(*Batch)) {
	t.Helper()
	var b Batch
	fill(&b)
	require.NoError(t, s.Wait(s.Commit(&b)))
}

func createStream(t testing.TB, s *Store) *Stream {
	t.Helper()
	st := s.NewStream(true)
	commit(t, s, func(b *Batch) { b.Create(st) })
	return st
}

// body returns incompressible bytes that depend only on the arguments.
func body(seq uint64, size int) []byte {
	var seed [32]byte
	copy(seed[:], fmt.Sprint(seq))
	b := make([]byte, size)
	_, _ = rand.NewChaCha8(seed).Read(b) // never fails
	return b
}

// publish commits count messages of body(seq, size), where seq is their place in the first target.
func publish(t testing.TB, s *Store, count, size int, targets ...*Stream) {
	t.Helper()
	first := targets[0].Tail().End
	commit(t, s, func(b *Batch) {
		for i := range uint64(count) {
			b.Append(targets, &codec.Message{Body: body(first+i, size), TTL: codec.NoTTL})
		}
	})
}

// bell is a Waiter that a test can wait on.
type bell chan struct{}

func newBell() bell { return make(bell, 16) }

func (b bell) Wake() { b <- struct{}{} }

func (b bell) wait() error {
	select {
	case <-b:
		return nil
	case <-time.After(patience):
		return errors.New("the waiter was never woken")
	}
}

// read is Cursor.Read that waits out ErrCold.
func read(c *Cursor, st *Stream, seq uint64) (*Entry, error) {
	for w := newBell(); ; {
		e, err := c.Read(st, seq, w)
		if !errors.Is(err, ErrCold) {
			return e, err
		}
		if err := w.wait(); err != nil {
			return nil, err
		}
	}
}

// readAll checks each live message against body, and returns the seqs that are reported as damaged.
func readAll(t testing.TB, st *Stream, size int) (damaged []uint64) {
	t.Helper()
	var c Cursor
	defer c.Release()
	state := st.State()
	for seqs := range state.Live.All() {
		for seq := seqs.First; seq < seqs.End; seq++ {
			e, err := read(&c, st, seq)
			if damage, ok := errors.AsType[*DamageError](err); ok {
				require.True(t, damage.First <= seq && seq < damage.End, "%v for seq %d", damage, seq)
				damaged = append(damaged, seq)
				continue
			}
			require.NoError(t, err, "seq %d", seq)
			require.Equal(t, body(seq, size), e.Body, "seq %d", seq)
		}
	}
	return damaged
}

func liveCount(st *Stream) int {
	state := st.State()
	return int(state.Live.Len())
}

// filesWith returns the paths in the test directory that end in suffix.
func filesWith(t testing.TB, fsys *memfs.FS, suffix string) (paths []string) {
	t.Helper()
	names, err := fsys.List(testDir)
	require.NoError(t, err)
	for _, name := range names {
		if strings.HasSuffix(name, suffix) {
			paths = append(paths, testDir+"/"+name)
		}
	}
	return paths
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, time.Millisecond, what)
}

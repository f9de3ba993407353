package overlay_test

import (
	"io"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/vfs"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/internal/vfs/overlay"
)

func contents(t *testing.T, fsys vfs.FS) map[string]string {
	names, err := fsys.List("/")
	require.NoError(t, err)
	files := make(map[string]string)
	for _, name := range names {
		f, err := fsys.Open("/" + name)
		require.NoError(t, err)
		data, err := io.ReadAll(io.NewSectionReader(f, 0, 1<<20))
		require.NoError(t, err)
		require.NoError(t, f.Close())
		files[name] = string(data)
	}
	return files
}

// change makes the random change that a seed stands for, and tells whether that has worked.
func change(t *testing.T, fsys vfs.FS, seed uint64) bool {
	random := rand.New(rand.NewPCG(seed, 0))
	name := func() string { return "/" + string(rune('a'+random.IntN(3))) }
	var f vfs.File
	var err error
	switch random.IntN(12) {
	case 0:
		return fsys.Remove(name()) == nil
	case 1:
		return fsys.Rename(name(), name()) == nil
	case 2, 3:
		f, err = fsys.Create(name())
	default:
		f, err = fsys.OpenWrite(name(), vfs.Buffered)
	}
	if err != nil {
		return false
	}
	defer f.Close()
	data := make([]byte, 1+random.IntN(6000))
	_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(data)
	_, err = f.WriteAt(data, random.Int64N(20_000))
	require.NoError(t, err)
	if random.IntN(3) == 0 {
		require.NoError(t, f.Truncate(random.Int64N(25_000)))
	}
	return true
}

func TestACopyActsLikeAFilesystemAndLeavesItsBaseAlone(t *testing.T) {
	for round := range uint64(40) {
		base := memfs.New(round)
		for step := range uint64(20) {
			change(t, base, round*100+step)
		}
		before, model, copied := contents(t, base), base.CrashCopy(memfs.KeepAll), overlay.New(base)
		for step := range uint64(15) {
			seed := round*100 + 50 + step
			require.Equal(t, change(t, model, seed), change(t, copied, seed), "seed %d", seed)
			require.Equal(t, contents(t, model), contents(t, copied), "seed %d", seed)
		}
		require.Equal(t, before, contents(t, base))
		require.Zero(t, base.OpenFiles())
	}
}

package store

import (
	"errors"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/vfs"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

const builtMessages, builtBody = 100, 3000

func build(fsys vfs.FS) error {
	return Build(tinyOptions(fsys), func(s *Store) error {
		var b Batch
		target := []*Stream{s.NewStream(true)}
		for seq := range uint64(builtMessages) {
			b.Append(target, &codec.Message{Body: body(seq, builtBody), TTL: codec.NoTTL})
			if err := s.CommitPaced(&b); err != nil {
				return err
			}
			if seq%40 == 0 { // so that a crash has a durable part to keep
				if err := s.Wait(s.Flush()); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func requireBuilt(t *testing.T, fsys vfs.FS) {
	t.Helper()
	s := openTiny(t, fsys)
	require.Len(t, s.Streams(), 1)
	require.Equal(t, builtMessages, liveCount(s.Streams()[0]))
	require.Empty(t, readAll(t, s.Streams()[0], builtBody))
	require.NoError(t, s.Close())
}

// requireAllOrNothing also has a directory that is not whole built again.
func requireAllOrNothing(t *testing.T, fsys *memfs.FS) {
	t.Helper()
	names, _ := fsys.List(testDir) // it may be missing
	if slices.Contains(names, unfinishedName) {
		_, err := Open(tinyOptions(fsys))
		require.ErrorIs(t, err, ErrUnfinished)
		_, err = Repair(fsys, testDir)
		require.ErrorIs(t, err, ErrUnfinished)
		require.NoError(t, build(fsys))
	} else if len(names) == 0 || len(names) == 1 && names[0] == lockName {
		require.NoError(t, build(fsys))
	}
	requireBuilt(t, fsys)
}

func TestBuildLeavesAllOrNothingWhenThePowerFails(t *testing.T) {
	for op := 1; ; op++ {
		fsys := memfs.New(uint64(op))
		fsys.CutPowerAt(op)
		if build(fsys) == nil {
			requireBuilt(t, fsys.Crash(memfs.KeepNone))
			return
		}
		for _, survival := range []memfs.Survival{memfs.KeepRandom, memfs.KeepRandom, memfs.KeepNone, memfs.KeepAll} {
			requireAllOrNothing(t, fsys.Crash(survival))
		}
	}
}

func TestBuildCleansUpAfterAFailure(t *testing.T) {
	fsys := memfs.New(1)
	fsys.SetCapacity(builtMessages * builtBody / 2)
	require.ErrorIs(t, build(fsys), syscall.ENOSPC)
	require.Zero(t, fsys.Used())
	_, err := fsys.List(testDir)
	require.Error(t, err, "the directory was missing")

	// A power cut during the clean-up must not uncover the part that was written.
	for op := 1; ; op++ {
		fsys, refusal := memfs.New(uint64(op)), errors.New("the source is damaged")
		err := Build(tinyOptions(fsys), func(s *Store) error {
			publish(t, s, 10, builtBody, createStream(t, s))
			fsys.CutPowerAt(op)
			return refusal
		})
		require.ErrorIs(t, err, refusal)
		if !fsys.PowerIsOff() {
			return
		}
		for range 4 {
			requireAllOrNothing(t, fsys.Crash(memfs.KeepRandom))
		}
	}
}

func TestBuildTouchesNothingOfOthers(t *testing.T) {
	for _, names := range [][]string{{"notes.txt"}, {checkpointNames[0]}, {unfinishedName, "notes.tmp"}} {
		fsys := memfs.New(1)
		require.NoError(t, vfs.MkdirAll(fsys, testDir))
		for _, name := range names {
			require.NoError(t, newDirectory(fsys, testDir).replace(name, nil))
		}
		require.ErrorIs(t, build(fsys), ErrNotEmpty)
		after, err := fsys.List(testDir)
		require.NoError(t, err)
		require.ElementsMatch(t, names, after)
	}
}

func TestBuildWorksOnAMountPoint(t *testing.T) {
	fsys := memfs.New(1)
	require.NoError(t, vfs.MkdirAll(fsys, testDir+"/lost+found"))
	fsys.SetHook(func(op memfs.Op) error {
		if (op.Kind == memfs.OpRename || op.Kind == memfs.OpRemove) && (op.Path == testDir || op.NewPath == testDir) {
			return syscall.EBUSY
		}
		return nil
	})
	require.NoError(t, build(fsys))
	requireBuilt(t, fsys)
}

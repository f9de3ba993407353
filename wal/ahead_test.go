package wal

import (
	"bytes"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

// flood returns records that congest a log, and all of them as one string.
func flood() (records [][]byte, all []byte) {
	for i := range congestedBytes/BlockSize + 2 {
		records = append(records, noise(BlockSize-i))
	}
	return records, slices.Concat(records...)
}

// awaitRelief returns once the log is not congested.
func awaitRelief(l *Log) {
	for relieved := make(signal); l.Congested(relieved); relieved = make(signal) {
		<-relieved
	}
}

func TestBlocksWrittenDuringASyncAreNoCommitYet(t *testing.T) {
	disk := memfs.New(1)
	l := openLog(t, disk, "/", testSegmentSize)
	begun, resume := stall(disk, memfs.OpSync)
	first := stage(l, NeedSyncNow, noise(10))
	<-begun
	records, all := flood()
	second := stage(l, NeedSyncNow, records...)
	awaitRelief(l)
	require.Less(t, l.Durable(), first)

	got, survey := replay(t, disk, 1)
	require.Equal(t, noise(10), got)
	require.Greater(t, survey.Written, int64(minAhead))
	require.True(t, survey.Torn())
	require.EqualValues(t, PageSize, survey.proven, "the sync has not returned")

	close(resume)
	require.NoError(t, l.Wait(second))
	got, survey = replay(t, disk.Crash(memfs.KeepNone), 1)
	require.True(t, bytes.Equal(append(noise(10), all...), got))
	require.EqualValues(t, 2*PageSize, survey.proven, "the second commit vouches for the first")
}

func TestAFailedWriteAheadFailsItsOwnCommit(t *testing.T) {
	disk := memfs.New(1)
	l := openLog(t, disk, "/", testSegmentSize)
	begun, resume := stall(disk, memfs.OpSync)
	first := stage(l, NeedSyncNow, noise(10))
	<-begun
	var failed atomic.Bool
	disk.SetHook(func(op memfs.Op) error {
		if op.Kind == memfs.OpWrite && !failed.Swap(true) {
			return syscall.EIO
		}
		return nil
	})
	records, _ := flood()
	second := stage(l, NeedSyncNow, records...)
	awaitRelief(l)
	close(resume)
	require.ErrorIs(t, l.Wait(second), syscall.EIO)
	require.Equal(t, first, l.Durable())
}

func TestNothingIsWrittenBehindASeal(t *testing.T) {
	disk := memfs.New(1)
	l := openLog(t, disk, "/", testSegmentSize)
	begun, resume := stall(disk, memfs.OpSync)
	l.Lock()
	l.Roll()
	l.Unlock()
	<-begun
	records, all := flood()
	ticket := stage(l, NeedSyncNow, records...)
	require.False(t, l.writeAhead())
	close(resume)
	require.NoError(t, l.Wait(ticket))
	got, _ := replay(t, disk.Crash(memfs.KeepNone), 2)
	require.True(t, bytes.Equal(all, got))
}

func TestWriteAheadIsBounded(t *testing.T) {
	disk := memfs.New(1)
	l := openLog(t, disk, "/", 4*testSegmentSize)
	begun, resume := stall(disk, memfs.OpSync)
	defer close(resume)
	stage(l, NeedSyncNow, noise(10))
	<-begun
	records, _ := flood()
	for range (maxAhead+maxWriteSize)/congestedBytes + 2 {
		stage(l, NeedSyncNow, records...)
	}
	for l.writeAhead() {
		continue
	}
	require.True(t, l.Congested(make(signal)))
}

// A power cut keeps any of the pages that were not synced.
func TestACrashDuringWriteAheadKeepsWholeCommits(t *testing.T) {
	records, all := flood()
	for seed := range uint64(20) {
		disk := memfs.New(seed)
		l := openLog(t, disk, "/", testSegmentSize)
		require.NoError(t, l.Wait(stage(l, NeedSyncNow, records...)))
		begun, resume := stall(disk, memfs.OpSync)
		stage(l, NeedSyncNow, noise(10))
		<-begun
		stage(l, NeedSyncNow, records...)
		awaitRelief(l)
		got, survey := replay(t, disk.Crash(memfs.KeepRandom), 1)
		close(resume)
		require.True(t, survey.Torn())
		require.True(t, bytes.Equal(all, bytes.TrimSuffix(got, noise(10))))
	}
}

func TestAnAdoptedBlockCongestsOnlyThoseWhoAskAboutIt(t *testing.T) {
	disk := memfs.New(1)
	l := openLog(t, disk, "/", testSegmentSize)
	begun, resume := stall(disk, memfs.OpWrite)
	defer close(resume)
	l.Lock()
	l.Adopt(noise(2 * congestedBytes))
	l.Finish(NeedSyncNow, 1)
	l.Unlock()
	<-begun
	require.True(t, l.Congested(make(signal)))
	require.False(t, l.CongestedBySmall(make(signal)))
	records, _ := flood()
	stage(l, NeedWrite, records...)
	require.True(t, l.CongestedBySmall(make(signal)))
}

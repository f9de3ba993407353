package store

import (
	"encoding/binary"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/vfs"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/wal"
)

const (
	fixtureSize     = 1000
	fixturePerBlock = wal.BlockSize / fixtureSize
)

// fixture is a crashed directory with two segments before the checkpoint, and a
// sealed and an open one after it. All its messages are confirmed and live.
type fixture struct {
	disk     *memfs.FS
	messages int
	logEnd   int64 // of the last commit that has messages
}

func newFixture(t *testing.T) fixture {
	t.Helper()
	disk := memfs.New(1)
	opts := tinyOptions(disk)
	opts.CheckpointEvery = 1 << 30
	s := openWith(t, opts)
	st := createStream(t, s)
	commit(t, s, func(b *Batch) { b.Put("queue", []byte("orders")) })
	for range 2 {
		publish(t, s, 100, fixtureSize, st)
		require.NoError(t, s.Maintain())
	}
	s.keeper.mu.Lock() // keeps the rest in the tail
	defer s.keeper.mu.Unlock()
	publish(t, s, 150, fixtureSize, st)
	publish(t, s, 70, fixtureSize, st)
	commit(t, s, func(b *Batch) { b.Put("vouches", nil) })
	return fixture{disk: disk.Crash(memfs.KeepNone), messages: 420, logEnd: 70 * fixtureSize}
}

func (f fixture) copy() *memfs.FS { return f.disk.CrashCopy(memfs.KeepNone) }

func contents(t *testing.T, disk *memfs.FS, path string) []byte {
	t.Helper()
	f, err := disk.Open(path)
	require.NoError(t, err)
	defer f.Close()
	size, err := f.Size()
	require.NoError(t, err)
	data, err := io.ReadAll(io.NewSectionReader(f, 0, size))
	require.NoError(t, err)
	return data
}

func snapshotFiles(t *testing.T, disk *memfs.FS) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, path := range filesWith(t, disk, "") {
		if filepath.Base(path) != lockName {
			files[path] = string(contents(t, disk, path))
		}
	}
	return files
}

func segmentPath(number uint64) string { return testDir + "/" + wal.FileName(number) }

func lostSeqs(report Report) (seqs []uint64) {
	for _, loss := range report.Losses {
		for _, r := range loss.Ranges {
			for seq := r.First; seq < r.End; seq++ {
				seqs = append(seqs, seq)
			}
		}
	}
	return seqs
}

// checkDamage follows damage to one file through Verify, a start, Repair and
// another start. It returns how many messages were lost.
func checkDamage(t *testing.T, f fixture, disk *memfs.FS, path string) int {
	t.Helper()
	before := snapshotFiles(t, disk)
	report, err := Verify(disk, testDir)
	require.NoError(t, err)
	require.True(t, slices.ContainsFunc(report.Findings, func(f Finding) bool { return f.File == path && !f.Harmless }),
		"%v", report.Findings)
	require.Equal(t, before, snapshotFiles(t, disk), "Verify changed something")

	// A start either refuses, or serves all but what Verify named.
	started := disk.CrashCopy(memfs.KeepAll)
	if s, err := Open(tinyOptions(started)); err != nil {
		require.ErrorIs(t, err, ErrNeedsRepair)
		require.Subset(t, snapshotFiles(t, started), before)
	} else {
		require.Equal(t, f.messages, liveCount(s.Streams()[0]))
		require.Equal(t, lostSeqs(report), readAll(t, s.Streams()[0], fixtureSize))
		require.NoError(t, s.Close())
	}

	repaired, err := Repair(disk, testDir)
	require.NoError(t, err)
	require.Equal(t, report.Losses, repaired.Losses)
	require.Equal(t, "orders", string(repaired.Catalog["queue"]))
	disk = disk.Crash(memfs.KeepNone)
	require.Len(t, repaired.Kept, 1)
	require.Equal(t, before[path], string(contents(t, disk, repaired.Kept[0])))
	again, err := Verify(disk, testDir)
	require.NoError(t, err)
	require.False(t, again.Damaged(), "%v", again.Findings)

	st := openTiny(t, disk).Streams()[0]
	require.Empty(t, readAll(t, st, fixtureSize))
	require.EqualValues(t, repaired.Readable[st.ID()], liveCount(st))
	require.EqualValues(t, liveCount(st)*fixtureSize, st.State().LiveBytes)
	lost := f.messages - liveCount(st)
	if !repaired.Incomplete {
		require.Len(t, lostSeqs(repaired), lost)
	}
	return lost
}

func TestBitFlips(t *testing.T) {
	f := newFixture(t)
	require.Len(t, filesWith(t, f.disk, ".log"), 4)
	places := map[string][]int64{}
	for _, path := range append(filesWith(t, f.disk, ".idx"), testDir+"/checkpoint.a", testDir+"/checkpoint.b") {
		size := int64(len(contents(t, f.disk, path)))
		places[path] = []int64{0, 9, 13, size / 2, size - 1}
	}
	for number, end := range map[uint64]int64{2: 100 * fixtureSize, 3: 150 * fixtureSize, 4: f.logEnd} {
		places[segmentPath(number)] = []int64{0, 9, wal.PageSize/2 + 20, wal.PageSize + 13, end / 2, end + wal.PageSize}
	}
	for path, offsets := range places {
		for _, offset := range offsets {
			t.Run(fmt.Sprint(filepath.Ext(path), "@", offset), func(t *testing.T) {
				disk := f.copy()
				require.NoError(t, disk.FlipBit(path, offset, 3))
				lost := checkDamage(t, f, disk, path)
				if strings.HasSuffix(path, ".log") && offset >= wal.PageSize {
					require.NotZero(t, lost)
					require.LessOrEqual(t, lost, fixturePerBlock)
				} else {
					require.Zero(t, lost)
				}
			})
		}
	}
}

func TestTruncation(t *testing.T) {
	f := newFixture(t)
	for _, path := range append(filesWith(t, f.disk, ".idx"), testDir+"/checkpoint.a", segmentPath(2), segmentPath(3)) {
		size := int64(len(strings.TrimRight(string(contents(t, f.disk, path)), "\x00")))
		for _, keep := range []int64{0, size / 2, size - 1} {
			t.Run(fmt.Sprint(filepath.Ext(path), "@", keep), func(t *testing.T) {
				disk := f.copy()
				require.NoError(t, disk.Truncate(path, keep))
				lost := checkDamage(t, f, disk, path)
				require.Equal(t, strings.HasSuffix(path, ".log") && keep < size-1, lost > 0)
			})
		}
	}
}

func TestTornTailIsSavedAndCut(t *testing.T) {
	f := newFixture(t)
	disk := f.copy()
	require.NoError(t, disk.Truncate(segmentPath(4), f.logEnd))
	report, err := Verify(disk, testDir)
	require.NoError(t, err)
	require.False(t, report.Damaged())

	s := openTiny(t, disk)
	require.Equal(t, f.messages-70, liveCount(s.Streams()[0]), "a commit replays whole or not at all")
	torn := filesWith(t, disk, ".torn-4096")
	require.Len(t, torn, 1)
	require.Len(t, contents(t, disk, torn[0]), int(f.logEnd-wal.PageSize))

	publish(t, s, 5, fixtureSize, s.Streams()[0])
	st := openTiny(t, disk.Crash(memfs.KeepNone)).Streams()[0]
	require.Equal(t, f.messages-65, liveCount(st))
	require.Empty(t, readAll(t, st, fixtureSize))
}

func TestIdleLogVouchesForItsLastCommit(t *testing.T) {
	disk := memfs.New(1)
	s := openTiny(t, disk)
	commit(t, s, func(b *Batch) { b.Put("key", body(0, 100)) })
	eventually(t, "an empty commit is written", func() bool { return s.Stats().WrittenBytes == 2*wal.PageSize })
	disk = disk.Crash(memfs.KeepAll)
	require.NoError(t, disk.FlipBit(segmentPath(1), wal.PageSize+50, 0))
	_, err := Open(tinyOptions(disk))
	require.ErrorIs(t, err, ErrNeedsRepair)
	require.ErrorContains(t, err, segmentPath(1)+" is damaged at offset 4096")
}

func TestDamagedSegmentIsNeverDeleted(t *testing.T) {
	f := newFixture(t)
	disk := f.copy()
	require.NoError(t, disk.FlipBit(segmentPath(2), 50000, 0))
	damaged := contents(t, disk, segmentPath(2))
	s := openTiny(t, disk)
	st := s.Streams()[0]
	_, err := read(new(Cursor), st, 140)
	var damage *DamageError
	require.ErrorAs(t, err, &damage)
	require.InDelta(t, wal.PageSize+wal.BlockSize, damage.Offset, fixtureSize)
	require.Equal(t, DamageError{segmentPath(2), damage.Offset, 132, 164, 32 * fixtureSize}, *damage)
	require.EqualValues(t, 1, s.Stats().DamagedBlocks)

	for _, count := range []uint64{199, 420} { // first worth compacting, then dead
		commit(t, s, func(b *Batch) { b.Settle(s.Streams()[0], 0, count, 0) })
		require.NoError(t, s.Maintain())
		require.NoError(t, s.Close())
		s = openTiny(t, disk)
		require.NoError(t, s.Maintain())
		require.Equal(t, damaged, contents(t, disk, segmentPath(2)))
	}
}

func TestIndexIsRebuiltWhileServing(t *testing.T) {
	f := newFixture(t)
	disk := f.copy()
	s := openTiny(t, disk)
	indexes := filesWith(t, disk, ".idx")
	for _, path := range indexes {
		require.NoError(t, disk.Remove(path))
	}
	require.Empty(t, readAll(t, s.Streams()[0], fixtureSize))
	require.Equal(t, indexes, filesWith(t, disk, ".idx"))
	require.Empty(t, readAll(t, s.Streams()[0], fixtureSize))
	require.Zero(t, s.Stats().DamagedBlocks)
}

func TestMissingFiles(t *testing.T) {
	f := newFixture(t)
	for name, test := range map[string]struct {
		remove           []string
		lost, reportable int
	}{
		"cold segment":     {[]string{segmentPath(2)}, 100, 100},
		"tail segment":     {[]string{segmentPath(3)}, 150, 150},
		"both checkpoints": {[]string{testDir + "/checkpoint.a", testDir + "/checkpoint.b"}, 0, 0},
		"all that names the stream": {
			[]string{testDir + "/checkpoint.a", testDir + "/checkpoint.b", segmentPath(1)}, 100, 0,
		},
	} {
		t.Run(name, func(t *testing.T) {
			disk := f.copy()
			for _, path := range test.remove {
				require.NoError(t, disk.Remove(path))
			}
			before := snapshotFiles(t, disk)
			_, err := Open(tinyOptions(disk))
			require.ErrorIs(t, err, ErrNeedsRepair)
			require.Equal(t, before, snapshotFiles(t, disk))

			report, err := Repair(disk, testDir)
			require.NoError(t, err)
			require.Len(t, lostSeqs(report), test.reportable)
			st := openTiny(t, disk).Streams()[0]
			require.Equal(t, f.messages-test.lost, liveCount(st))
			require.Empty(t, readAll(t, st, fixtureSize))
		})
	}
}

func TestRepairSurvivesAPowerCutAtEachStep(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.disk.FlipBit(segmentPath(3), 50000, 0))
	damaged := string(contents(t, f.disk, segmentPath(3)))
	for n, finished := 1, false; !finished; n++ {
		disk := f.copy()
		disk.CutPowerAt(n)
		_, err := Repair(disk, testDir)
		finished = err == nil
		disk = disk.Crash(memfs.KeepRandom)
		_, err = Repair(disk, testDir)
		require.NoError(t, err)

		s := openTiny(t, disk)
		require.Equal(t, f.messages-fixturePerBlock, liveCount(s.Streams()[0]), "operation %d", n)
		require.Empty(t, readAll(t, s.Streams()[0], fixtureSize))
		require.NoError(t, s.Close())
		require.True(t, slices.ContainsFunc(filesWith(t, disk, ""), func(path string) bool {
			return string(contents(t, disk, path)) == damaged
		}), "the original is gone after operation %d", n)
	}
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	f := newFixture(t)
	for _, path := range []string{testDir + "/checkpoint.b", segmentPath(1), segmentPath(4)} {
		disk := f.copy()
		data := contents(t, disk, path)
		if strings.HasSuffix(path, ".log") {
			data = data[:32]
		}
		data[8]++
		binary.LittleEndian.PutUint32(data[len(data)-4:], wal.Checksum(data[:len(data)-4]))
		file, err := disk.OpenWrite(path, vfs.Buffered)
		require.NoError(t, err)
		_, err = file.WriteAt(data, 0)
		require.NoError(t, err)
		require.NoError(t, file.Close())

		before := snapshotFiles(t, disk)
		_, err = Open(tinyOptions(disk))
		require.ErrorIs(t, err, ErrVersion)
		require.NotErrorIs(t, err, ErrNeedsRepair)
		_, err = Repair(disk, testDir)
		require.ErrorIs(t, err, ErrVersion)
		require.Equal(t, before, snapshotFiles(t, disk))
	}
}

func TestAWithdrawalSurvivesTheLossOfWhatCameBefore(t *testing.T) {
	disk := memfs.New(1)
	s := openTiny(t, disk)
	st := createStream(t, s)
	commit(t, s, func(b *Batch) { b.SetHiding(st, true) })
	publish(t, s, 2, fixtureSize, st)
	commit(t, s, func(b *Batch) { b.Reveal(st, 1, fixtureSize) })
	commit(t, s, func(b *Batch) { b.Withdraw(st) })
	publish(t, s, 1, fixtureSize, st)
	commit(t, s, func(b *Batch) { b.Reveal(st, 2, fixtureSize) })

	for page, lost := range map[int64][]uint64{2: nil, 3: {0}, 4: nil} { // the hiding, the messages and the reveal
		damaged := disk.CrashCopy(memfs.KeepAll)
		require.NoError(t, damaged.FlipBit(segmentPath(1), page*wal.PageSize+10, 0))
		report, err := Repair(damaged, testDir)
		require.NoError(t, err)
		require.Equal(t, lost, lostSeqs(report), "page %d", page)
		streams := openTiny(t, damaged).Streams()
		require.Len(t, streams, 1)
		require.Equal(t, 2-len(lost), liveCount(streams[0]))
		require.Empty(t, readAll(t, streams[0], fixtureSize))
	}
}

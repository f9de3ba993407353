package memfs

import (
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/vfs"
)

// sectors returns one sector filled with each letter.
func sectors(letters string) (text string) {
	for _, letter := range letters {
		text += strings.Repeat(string(letter), SectorSize)
	}
	return text
}

func write(t *testing.T, f vfs.File, offset int64, text string) {
	t.Helper()
	_, err := f.WriteAt([]byte(text), offset)
	require.NoError(t, err)
}

// syncedFile creates a file whose contents are durable and whose name is not.
func syncedFile(t *testing.T, m *FS, name, text string) vfs.File {
	t.Helper()
	f, err := m.Create(name)
	require.NoError(t, err)
	write(t, f, 0, text)
	require.NoError(t, f.Sync())
	return f
}

// withFile returns a filesystem with one wholly durable file, "f".
func withFile(t *testing.T, text string) (*FS, vfs.File) {
	t.Helper()
	m := New(1)
	f := syncedFile(t, m, "f", text)
	require.NoError(t, m.SyncDir("/"))
	return m, f
}

func read(t *testing.T, m *FS, name string) string {
	t.Helper()
	f, err := m.Open(name)
	require.NoError(t, err)
	defer f.Close()
	data, err := io.ReadAll(io.NewSectionReader(f, 0, 1<<20))
	require.NoError(t, err)
	return string(data)
}

// listing describes a directory as "name=contents name=contents".
func listing(t *testing.T, m *FS, dir string) string {
	t.Helper()
	names, err := m.List(dir)
	require.NoError(t, err)
	for i, name := range names {
		names[i] += "=" + read(t, m, dir+"/"+name)
	}
	return strings.Join(names, " ")
}

// requireOutcomes checks that power failures leave the root in each of these states and no other.
func requireOutcomes(t *testing.T, m *FS, want ...string) {
	t.Helper()
	wanted, got := map[string]bool{}, map[string]bool{}
	for _, state := range want {
		wanted[state] = true
	}
	for range 1000 {
		got[listing(t, m.Crash(KeepRandom), "/")] = true
	}
	require.Equal(t, wanted, got)
}

func failing(kind OpKind, err error) Hook {
	return func(op Op) error {
		if op.Kind == kind {
			return err
		}
		return nil
	}
}

func TestWritesTearAtSectors(t *testing.T) {
	m, f := withFile(t, sectors("ab"))
	write(t, f, 0, sectors("XY"))
	requireOutcomes(t, m, "f="+sectors("ab"), "f="+sectors("Xb"), "f="+sectors("aY"), "f="+sectors("XY"))
}

func TestSizeAndDataSurviveSeparately(t *testing.T) {
	m, f := withFile(t, "old")
	write(t, f, 3, "new")
	requireOutcomes(t, m, "f=old", "f=old\x00\x00\x00", "f=oldnew")
}

func TestTruncationNeedsASync(t *testing.T) {
	m, f := withFile(t, "long")
	require.NoError(t, f.Truncate(1))
	requireOutcomes(t, m, "f=long", "f=l")
}

func TestNamesAndContentsNeedTheirOwnSyncs(t *testing.T) {
	m := New(1)
	named, err := m.Create("named")
	require.NoError(t, err)
	write(t, named, 0, "data")
	require.NoError(t, m.SyncDir("/"))
	syncedFile(t, m, "unnamed", "data")
	require.Equal(t, "named=", listing(t, m.Crash(KeepNone), "/"))
}

func TestRenameIsAtomic(t *testing.T) {
	m, _ := withFile(t, "old")
	syncedFile(t, m, "tmp", "new")
	require.NoError(t, m.Rename("tmp", "f"))
	requireOutcomes(t, m, "f=old", "f=old tmp=new", "f=new")
}

func TestOnlyChangesToOneNameKeepTheirOrder(t *testing.T) {
	m, _ := withFile(t, "1")
	require.NoError(t, m.Rename("f", "g"))
	syncedFile(t, m, "f", "2")
	syncedFile(t, m, "h", "3")
	requireOutcomes(t, m, "f=1", "g=1", "f=2 g=1", "f=1 h=3", "g=1 h=3", "f=2 g=1 h=3")
}

func TestRenameBetweenDirectories(t *testing.T) {
	m := New(1)
	require.NoError(t, vfs.MkdirAll(m, "dir"))
	syncedFile(t, m, "dir/moved", "1")
	syncedFile(t, m, "dir/other", "2")
	require.NoError(t, m.Rename("dir/moved", "f"))
	require.NoError(t, m.SyncDir("/"))
	require.Empty(t, listing(t, m.Crash(KeepNone), "dir"))
	for range 50 {
		after := m.Crash(KeepRandom)
		require.Equal(t, "1", read(t, after, "f"))
		require.NotContains(t, listing(t, after, "dir"), "moved")
	}
}

func TestAKillLeavesChangesUnsynced(t *testing.T) {
	m, f := withFile(t, "old")
	write(t, f, 0, "new")
	syncedFile(t, m, "g", "g")
	restarted := m.Crash(KeepAll)
	require.Equal(t, "f=new g=g", listing(t, restarted, "/"))
	require.Equal(t, "f=old", listing(t, restarted.CrashCopy(KeepNone), "/"))

	f, err := restarted.OpenWrite("f", vfs.Buffered)
	require.NoError(t, err)
	require.NoError(t, f.Sync())
	require.NoError(t, restarted.SyncDir("/"))
	requireOutcomes(t, restarted, "f=new g=g")
	require.Equal(t, "f=old", listing(t, m.Crash(KeepNone), "/"))
}

func TestFailedSyncLosesWhatIsNotRewritten(t *testing.T) {
	m, f := withFile(t, sectors("ab"))
	write(t, f, 0, sectors("XYZ"))
	m.SetHook(failing(OpSync, syscall.EIO))
	require.ErrorIs(t, f.Sync(), syscall.EIO)
	m.SetHook(nil)
	write(t, f, 0, sectors("X"))
	require.NoError(t, f.Sync())
	require.Equal(t, sectors("XYZ"), read(t, m.Crash(KeepAll), "f"))
	requireOutcomes(t, m.Crash(KeepAll), "f="+sectors("Xb\x00"))
}

func TestSlowSyncCoversOnlyEarlierWrites(t *testing.T) {
	m, f := withFile(t, "")
	write(t, f, 0, "early")
	blocked, release, done := make(chan struct{}), make(chan struct{}), make(chan error)
	m.SetHook(func(op Op) error {
		if op.Kind == OpSync {
			close(blocked)
			<-release
		}
		return nil
	})
	go func() { done <- f.Sync() }()
	<-blocked
	write(t, f, 5, "late")
	close(release)
	require.NoError(t, <-done)
	require.Equal(t, "early", read(t, m.Crash(KeepNone), "f"))
}

func TestPowerCutAtAnOperation(t *testing.T) {
	m, f := withFile(t, "old")
	m.CutPowerAt(2)
	write(t, f, 0, "new")
	require.False(t, m.PowerIsOff())
	require.ErrorIs(t, f.Sync(), ErrPowerCut)
	m.CutPowerAt(100)
	require.ErrorIs(t, m.Remove("f"), ErrPowerCut)
	require.Equal(t, 7, m.Ops())
	require.Equal(t, 1, m.OpenFiles())
	require.NoError(t, f.Close())
	require.Zero(t, m.OpenFiles())
	require.Equal(t, "old", read(t, m.Crash(KeepNone), "f"))
}

func TestASeedRepeats(t *testing.T) {
	crashes := func(seed uint64) (states []string) {
		m := New(seed)
		for _, name := range []string{"a", "b", "c", "d"} {
			write(t, syncedFile(t, m, name, ""), 0, sectors("wxyz"))
		}
		for range 10 {
			states = append(states, listing(t, m.Crash(KeepRandom), "/"))
		}
		return states
	}
	first := crashes(1)
	require.Equal(t, first, crashes(1))
	require.NotEqual(t, first, crashes(2))
}

func TestInjectedErrors(t *testing.T) {
	m, f := withFile(t, "....")
	m.SetHook(failing(OpWrite, &PartialWriteError{Bytes: 2, Err: syscall.ENOSPC}))
	n, err := f.WriteAt([]byte("abcd"), 0)
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.Equal(t, 2, n)
	m.SetHook(failing(OpWrite, syscall.EIO))
	_, err = f.WriteAt([]byte("wxyz"), 0)
	require.ErrorIs(t, err, syscall.EIO)
	m.SetHook(failing(OpCreate, syscall.EMFILE))
	_, err = m.Create("f")
	require.ErrorIs(t, err, syscall.EMFILE)
	require.Equal(t, "f=ab..", listing(t, m, "/"))
}

func TestCapacity(t *testing.T) {
	m, f := withFile(t, "1234")
	m.SetCapacity(6)
	n, err := f.WriteAt([]byte("abcdef"), 2)
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.Equal(t, 4, n)
	require.ErrorIs(t, f.Truncate(7), syscall.ENOSPC)
	write(t, f, 0, "reused")
	require.NoError(t, m.Remove("f"))
	require.EqualValues(t, 6, m.Used(), "an open file keeps its space")
	require.NoError(t, f.Close())
	require.Zero(t, m.Used())
	free, err := m.Crash(KeepNone).FreeSpace("/")
	require.NoError(t, err)
	require.EqualValues(t, 2, free)
}

func TestDirectFilesRefuseUnalignedIO(t *testing.T) {
	m, _ := withFile(t, "")
	f, err := m.OpenWrite("f", vfs.Direct)
	require.NoError(t, err)
	buf := vfs.AlignedBuffer(2 * vfs.Alignment)
	for _, transfer := range []func([]byte, int64) (int, error){f.ReadAt, f.WriteAt} {
		_, err = transfer(buf, 1)
		require.ErrorIs(t, err, syscall.EINVAL)
		_, err = transfer(buf[:100], 0)
		require.ErrorIs(t, err, syscall.EINVAL)
		_, err = transfer(buf[1:][:vfs.Alignment], 0)
		require.ErrorIs(t, err, syscall.EINVAL)
	}
}

func TestDamageReachesTheDisk(t *testing.T) {
	m, _ := withFile(t, "abcd")
	require.NoError(t, m.FlipBit("f", 1, 5))
	require.NoError(t, m.Truncate("f", 3))
	require.ErrorIs(t, m.FlipBit("f", 3, 0), syscall.ERANGE)
	require.Equal(t, "aBc", read(t, m, "f"))
	requireOutcomes(t, m, "f=aBc")
}

func TestIgnoringEachSyncSiteShowsItIsNeeded(t *testing.T) {
	save := func(ignored string) *FS {
		m := New(1)
		m.IgnoreSyncsAt(ignored)
		syncedFile(t, m, "f", "data")
		require.NoError(t, m.SyncDir("/"))
		return m
	}
	m := save("")
	require.Equal(t, "f=data", listing(t, m.Crash(KeepNone), "/"))
	require.Len(t, m.SyncSites(), 2)
	for _, site := range m.SyncSites() {
		require.Regexp(t, `^memfs/memfs_test\.go:\d+$`, site)
		require.NotEqual(t, "f=data", listing(t, save(site).Crash(KeepNone), "/"))
	}
}

package vfs_test

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/vfs"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

// onBoth holds the fake to the behaviour of the real filesystem.
func onBoth(t *testing.T, test func(t *testing.T, fsys vfs.FS, dir string)) {
	for name, fsys := range map[string]vfs.FS{"os": vfs.OS, "fake": memfs.New(1)} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "a", "b")
			require.NoError(t, vfs.MkdirAll(fsys, dir))
			test(t, fsys, dir)
		})
	}
}

func create(t *testing.T, fsys vfs.FS, name, text string) vfs.File {
	t.Helper()
	f, err := fsys.Create(name)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, f.Close()) })
	_, err = f.WriteAt([]byte(text), 0)
	require.NoError(t, err)
	return f
}

func contents(t *testing.T, f vfs.File) string {
	t.Helper()
	size, err := f.Size()
	require.NoError(t, err)
	buf := make([]byte, size+1)
	n, err := f.ReadAt(buf, 0)
	require.Equal(t, io.EOF, err)
	return string(buf[:n])
}

func TestFileContents(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys vfs.FS, dir string) {
		f := create(t, fsys, dir+"/f", "hello")
		require.NoError(t, f.Truncate(2))
		_, err := f.WriteAt([]byte("!"), 4)
		require.NoError(t, err)
		require.NoError(t, f.Sync())
		size, err := fsys.Size(dir + "/f")
		require.NoError(t, err)
		require.EqualValues(t, 5, size)

		reader, err := fsys.Open(dir + "/f")
		require.NoError(t, err)
		require.Equal(t, "he\x00\x00!", contents(t, reader))
		_, err = reader.WriteAt([]byte("x"), 0)
		require.ErrorIs(t, err, syscall.EBADF)
		create(t, fsys, dir+"/f", "x")
		require.Equal(t, "x", contents(t, reader))

		require.NoError(t, reader.Close())
		_, err = reader.ReadAt(make([]byte, 1), 0)
		require.ErrorIs(t, err, fs.ErrClosed)
		require.Error(t, reader.Sync())
	})
}

func TestNames(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys vfs.FS, dir string) {
		create(t, fsys, dir+"/new", "new")
		create(t, fsys, dir+"/a", "")
		replaced := create(t, fsys, dir+"/b", "old")
		require.NoError(t, fsys.Rename(dir+"/new", dir+"/b"))
		require.Equal(t, "old", contents(t, replaced))
		names, err := fsys.List(dir)
		require.NoError(t, err)
		require.Equal(t, []string{"a", "b"}, names)

		_, err = fsys.OpenWrite(dir+"/new", vfs.Direct)
		require.ErrorIs(t, err, fs.ErrNotExist)
		_, err = fsys.Create(dir + "/missing/f")
		require.ErrorIs(t, err, fs.ErrNotExist)
		require.ErrorIs(t, fsys.Rename(dir+"/new", dir+"/c"), fs.ErrNotExist)
		require.ErrorIs(t, fsys.Mkdir(dir), fs.ErrExist)
		require.ErrorIs(t, fsys.Remove(dir), syscall.ENOTEMPTY)
		require.NoError(t, vfs.MkdirAll(fsys, dir))
		require.ErrorIs(t, vfs.MkdirAll(fsys, dir+"/a/below"), syscall.ENOTDIR)

		for _, name := range []string{dir + "/a", dir + "/b", dir} {
			require.NoError(t, fsys.Remove(name))
		}
		require.ErrorIs(t, fsys.SyncDir(dir), fs.ErrNotExist)
	})
}

func TestDirectIO(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys vfs.FS, dir string) {
		buffered := create(t, fsys, dir+"/f", "kept")
		f, err := fsys.OpenWrite(dir+"/f", vfs.Direct)
		require.NoError(t, err)
		defer f.Close()
		page := vfs.AlignedBuffer(vfs.Alignment)
		copy(page, "direct")
		_, err = f.WriteAt(page, vfs.Alignment)
		require.NoError(t, err)
		require.NoError(t, f.Sync())
		got := contents(t, buffered)
		require.Equal(t, "kept", got[:4])
		require.Equal(t, string(page), got[vfs.Alignment:])
	})
}

func TestLockIsExclusive(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys vfs.FS, dir string) {
		for range 2 {
			lock, err := fsys.Lock(dir + "/lock")
			require.NoError(t, err)
			_, err = fsys.Lock(dir + "/lock")
			require.ErrorIs(t, err, vfs.ErrLocked)
			require.NoError(t, lock.Close())
		}
	})
}

func TestFreeSpace(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys vfs.FS, dir string) {
		free, err := fsys.FreeSpace(dir)
		require.NoError(t, err)
		require.Positive(t, free)
		_, err = fsys.FreeSpace(dir + "/missing")
		require.ErrorIs(t, err, fs.ErrNotExist)
	})
}

func TestOthersCannotRead(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	require.NoError(t, vfs.MkdirAll(vfs.OS, dir))
	create(t, vfs.OS, dir+"/f", "")
	for name, want := range map[string]fs.FileMode{dir: 0o700, dir + "/f": 0o600} {
		info, err := os.Stat(name)
		require.NoError(t, err)
		require.Equal(t, want, info.Mode().Perm())
	}
}

func TestMkdirAllIsDurableAfterAKilledAttempt(t *testing.T) {
	for cut := 1; cut <= 6; cut++ {
		disk := memfs.New(1)
		disk.CutPowerAt(cut)
		require.ErrorIs(t, vfs.MkdirAll(disk, "/a/b/c"), memfs.ErrPowerCut)
		disk = disk.Crash(memfs.KeepAll)
		require.NoError(t, vfs.MkdirAll(disk, "/a/b/c"))
		_, err := disk.Crash(memfs.KeepNone).List("/a/b/c")
		require.NoError(t, err)
	}
}

func TestMkdirAllForgivesOnlyParentsItDidNotChange(t *testing.T) {
	disk := memfs.New(1)
	require.NoError(t, disk.Mkdir("/srv"))
	disk.SetHook(func(op memfs.Op) error {
		if op.Kind == memfs.OpSyncDir && op.Path == "/" {
			return syscall.EACCES
		}
		return nil
	})
	require.NoError(t, vfs.MkdirAll(disk, "/srv/data"))
	require.ErrorIs(t, vfs.MkdirAll(disk, "/data"), fs.ErrPermission)
}

func TestAlignedBuffer(t *testing.T) {
	for pages := range 20 {
		buf := vfs.AlignedBuffer(pages * vfs.Alignment)
		require.Len(t, buf, pages*vfs.Alignment)
		require.True(t, vfs.IsAligned(buf, vfs.Alignment))
	}
}

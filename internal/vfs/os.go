package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

// Messages and password hashes are for the broker's user alone.
const (
	filePermissions = 0o600
	dirPermissions  = 0o700
)

// OS is the real filesystem.
var OS FS = osFS{}

type osFS struct{}

func (osFS) Create(name string) (File, error) {
	return openFile(name, os.O_RDWR|os.O_CREATE|os.O_TRUNC)
}

func (osFS) Open(name string) (File, error) { return openFile(name, os.O_RDONLY) }

func (osFS) OpenWrite(name string, mode WriteMode) (File, error) {
	if mode == Direct {
		if f, err := openDirect(name); !errors.Is(err, syscall.EINVAL) {
			return f, err
		}
	}
	return openFile(name, os.O_RDWR)
}

// openDirect fails with EINVAL where direct I/O is not to be had. Some
// filesystems accept the flag and refuse only the transfers, so it tries one.
func openDirect(name string) (File, error) {
	f, err := openFile(name, os.O_RDWR|directFlag)
	if err != nil {
		return nil, err
	}
	if _, err := f.ReadAt(AlignedBuffer(Alignment), 0); errors.Is(err, syscall.EINVAL) {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func openFile(name string, flags int) (File, error) {
	f, err := os.OpenFile(name, flags, filePermissions)
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

func (osFS) Rename(from, to string) error { return os.Rename(from, to) }

func (osFS) Remove(name string) error { return os.Remove(name) }

func (osFS) Mkdir(dir string) error { return os.Mkdir(dir, dirPermissions) }

func (osFS) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, nil
}

func (osFS) Size(name string) (int64, error) { return sizeOf(os.Stat(name)) }

func sizeOf(info fs.FileInfo, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (osFS) SyncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

func (osFS) Lock(name string) (io.Closer, error) {
	lock := flock.New(name, flock.SetPermissions(filePermissions))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !locked {
		return nil, &fs.PathError{Op: "lock", Path: name, Err: ErrLocked}
	}
	return lock, nil
}

func (osFS) FreeSpace(dir string) (uint64, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return 0, &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	return stat.Bavail * blockSize(&stat), nil
}

type osFile struct{ *os.File }

func (f osFile) Size() (int64, error) { return sizeOf(f.Stat()) }

func (f osFile) Sync() error { return syncData(f.File) }

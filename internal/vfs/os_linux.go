package vfs

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

const directFlag = unix.O_DIRECT

// syncData uses fdatasync, which spares the journal commit that fsync would
// spend on the modification time.
func syncData(f *os.File) error {
	conn, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var syncErr error
	err = conn.Control(func(fd uintptr) {
		// An interrupted sync has reported no I/O error, so repeating it hides none.
		for syncErr = unix.EINTR; errors.Is(syncErr, unix.EINTR); {
			syncErr = unix.Fdatasync(int(fd))
		}
	})
	err = errors.Join(err, syncErr)
	if err != nil {
		return &fs.PathError{Op: "fdatasync", Path: f.Name(), Err: err}
	}
	return nil
}

// blockSize returns the unit of the block counts, which is not Bsize on every filesystem.
func blockSize(stat *unix.Statfs_t) uint64 { return uint64(stat.Frsize) }

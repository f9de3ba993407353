// Package outfile writes the files that a command line names. Any goroutine may call it.
package outfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/stowmq/stowmq/internal/vfs"
)

// IsStdout tells whether a file's name is - or another for standard output,
// where a banner would become part of the contents.
func IsStdout(stdout io.Writer, name string) bool {
	file, isFile := stdout.(*os.File)
	if name == "-" || !isFile {
		return name == "-"
	}
	ours, ourErr := file.Stat()
	named, err := os.Stat(name)
	return ourErr == nil && err == nil && os.SameFile(ours, named)
}

// Replace gives a name to what fill writes once that is whole and synced, so
// a failure leaves an earlier file as it was. Only the owner may read the new
// one, since it holds password hashes. What is not a plain file, such as a link
// or a pipe, is written through.
func Replace(name string, fill func(io.Writer) error) error {
	if info, err := os.Lstat(name); err == nil && !info.Mode().IsRegular() {
		file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		return errors.Join(fill(file), file.Close())
	}
	file, err := os.CreateTemp(filepath.Dir(name), filepath.Base(name)+".*.tmp")
	if err != nil {
		return err
	}
	err = fill(file)
	if err == nil {
		err = file.Sync() // makes the contents safe before they replace the old
	}
	err = errors.Join(err, file.Close())
	if err == nil {
		err = os.Rename(file.Name(), name)
	}
	if err != nil {
		_ = os.Remove(file.Name()) // the first error is the one that explains
		return err
	}
	return vfs.OS.SyncDir(filepath.Dir(name)) // makes the name safe before success is reported
}

// ReplaceTarget is Replace for the file that a link leads to, so that this is as safe as a plain one.
func ReplaceTarget(name string, fill func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(name); err == nil {
		name = target
	}
	return Replace(name, fill)
}

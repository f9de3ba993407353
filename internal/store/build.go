package store

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/vfs"
	"github.com/stowmq/stowmq/wal"
)

// unfinishedName is a file that is there from before Build writes anything
// until all is durable. Nothing else accepts a directory that has it.
const unfinishedName = "unfinished"

var (
	// ErrNotEmpty reports that Build found something in the directory.
	ErrNotEmpty = errors.New("is not empty")
	// ErrUnfinished reports a directory whose Build was interrupted, or is still at work.
	ErrUnfinished = errors.New("holds a restore that has not finished: run the restore again, or empty the directory")
)

// Build makes a data directory out of a missing or empty one, with what fill
// commits. Whatever fails, and whenever the power does, the directory then holds
// all of that, nothing, or something that only another Build accepts. It works
// in place, so the directory may be a mount point.
func Build(opts Options, fill func(*Store) error) (err error) {
	opts.FS = cmp.Or(opts.FS, vfs.OS)
	d := newDirectory(opts.FS, opts.Dir)
	_, err = d.remnants()
	wasMissing := errors.Is(err, fs.ErrNotExist)
	if err != nil && !wasMissing {
		return err // before even a lock file is put among somebody's files
	}
	if err := vfs.MkdirAll(d.fs, opts.Dir); err != nil {
		return fmt.Errorf("creating the data directory: %w", err)
	}
	lock, err := d.lock()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if err := d.removeRemnants(); err != nil {
		return err
	}

	opts.FS = builderFS{opts.FS}
	err = d.setUnfinished()
	if err == nil {
		err = fillNew(opts, fill)
	}
	if err == nil {
		return d.clearUnfinished()
	}
	if d.removeRemnants() == nil && d.clearUnfinished() == nil && d.remove(lockName) == nil && wasMissing {
		_ = d.fs.Remove(d.root) // the first error is the one that explains
	}
	return err
}

func fillNew(opts Options, fill func(*Store) error) error {
	s, err := Open(opts)
	if err != nil {
		return err
	}
	err = fill(s)
	return cmp.Or(err, s.Close())
}

func (d *directory) setUnfinished() error {
	if err := d.write(unfinishedName, func(vfs.File) error { return nil }); err != nil {
		return err
	}
	return d.sync() // makes the mark safe before anything that it warns of
}

func (d *directory) clearUnfinished() error {
	if err := d.sync(); err != nil { // makes all else safe before the mark goes
		return err
	}
	if err := d.remove(unfinishedName); err != nil {
		return err
	}
	return d.sync() // keeps the mark from coming back once the outcome is reported
}

// remnants returns the files that an interrupted Build has left, apart from its
// mark and its lock. It fails with ErrNotEmpty if there is anything else.
func (d *directory) remnants() ([]string, error) {
	names, err := d.fs.List(d.root)
	if err != nil {
		return nil, err
	}
	unfinished := slices.Contains(names, unfinishedName)
	names = slices.DeleteFunc(names, func(name string) bool {
		return name == unfinishedName || name == lockName || name == "lost+found" // which a new filesystem has
	})
	for _, name := range names {
		if !unfinished || !isWrittenByLog(name) {
			return nil, fmt.Errorf("%s %w: it holds %q", d.root, ErrNotEmpty, name)
		}
	}
	return names, nil
}

func (d *directory) removeRemnants() error {
	names, err := d.remnants()
	for _, name := range names {
		err = errors.Join(err, d.remove(name))
	}
	return err
}

// isWrittenByLog tells whether a store that has met no damage can have made a file.
func isWrittenByLog(name string) bool {
	name = strings.TrimSuffix(name, temporarySuffix)
	_, isSegment := wal.ParseFileName(name)
	_, isIndex := parseIndexName(name)
	return isSegment || isIndex || wal.IsSpare(name) || slices.Contains(checkpointNames[:], name)
}

// builderFS shows the store inside Build a directory that is neither locked nor marked.
type builderFS struct{ vfs.FS }

func (builderFS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

func (b builderFS) List(dir string) ([]string, error) {
	names, err := b.FS.List(dir)
	return slices.DeleteFunc(names, func(name string) bool { return name == unfinishedName }), err
}

// CommitPaced commits part of a long copy without asking for a sync, and waits
// while the copy is ahead of the disk.
func (s *Store) CommitPaced(b *Batch) error {
	b.RideAlong()
	ticket := s.Commit(b)
	if s.Congested(noopWaiter{}) {
		return s.Wait(ticket)
	}
	return s.Err()
}

type noopWaiter struct{}

func (noopWaiter) Wake() {}

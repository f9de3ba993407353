//go:build slowdisk

package vfs

// This file is for benchmarks, and no release is built with it. It needs nothing but
// FS, File and OS, so that the build of an earlier release can take it in unchanged.

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// The benchmarks set this variable, and look for the line that init prints.
const syncDelayVariable = "STOWMQ_SYNC_DELAY"

func init() {
	text := os.Getenv(syncDelayVariable)
	if text == "" {
		return
	}
	delay, err := time.ParseDuration(text)
	if err != nil || delay <= 0 {
		fmt.Fprintf(os.Stderr, "%s must be a duration such as 5ms, not %q\n", syncDelayVariable, text)
		os.Exit(2)
	}
	OS = slowFS{OS, delay}
	fmt.Fprintf(os.Stderr, "Every sync is delayed by %v\n", delay)
}

// slowFS is a disk whose syncs take longer, and whose reads and writes do not.
type slowFS struct {
	FS
	delay time.Duration
}

func (s slowFS) Create(name string) (File, error) { return s.slow(s.FS.Create(name)) }

func (s slowFS) OpenWrite(name string, mode WriteMode) (File, error) {
	return s.slow(s.FS.OpenWrite(name, mode))
}

func (s slowFS) SyncDir(dir string) error {
	defer blockThread(s.delay)
	return s.FS.SyncDir(dir)
}

func (s slowFS) slow(f File, err error) (File, error) {
	if err != nil {
		return nil, err
	}
	return slowFile{f, s.delay}, nil
}

type slowFile struct {
	File
	delay time.Duration
}

func (f slowFile) Sync() error {
	defer blockThread(f.delay)
	return f.File.Sync()
}

// blockThread waits in a system call, as a sync does. time.Sleep would free the
// thread, and on an idle process it rounds up to a millisecond.
func blockThread(d time.Duration) {
	for deadline := time.Now().Add(d); d > 0; d = time.Until(deadline) {
		left := unix.NsecToTimeval(d.Nanoseconds())
		if _, err := unix.Select(0, nil, nil, nil, &left); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

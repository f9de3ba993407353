//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stowmq/stowmq/benchmarks/internal/nodes"
)

const (
	startupWait = 5 * time.Minute
	// pollEvery is how often the log is read during a start, and memory afterwards.
	pollEvery = 5 * time.Millisecond
)

// broker is a StowMQ process and its successors on one data directory.
type broker struct {
	ctx                      context.Context // its end kills the process
	binary, dataDir, logPath string
	flags                    []string

	addr, httpAddr string
	cmd            *exec.Cmd
	exited         chan struct{}
	watcher        sync.WaitGroup
	// Resident anonymous bytes, at the last reading and at the highest since takePeak.
	memory, peak atomic.Int64
}

func (b *broker) url() string { return "amqp://guest:guest@" + b.addr + "/" }

// start returns once the broker serves.
func (b *broker) start() error {
	if err := b.launch(); err != nil {
		return err
	}
	return b.awaitReady()
}

func (b *broker) launch() error {
	log, err := os.Create(b.logPath)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(b.ctx, b.binary, nodes.ServeArgs(b.dataDir, b.flags)...)
	cmd.Stdout, cmd.Stderr = log, log
	err = cmd.Start()
	_ = log.Close() // only the child writes to it, through its own descriptor
	if err != nil {
		return err
	}
	b.cmd, b.exited = cmd, make(chan struct{})
	b.watcher.Go(func() {
		_ = cmd.Wait() // its clients notice an early end
		close(b.exited)
	})
	b.watcher.Go(b.watchMemory)
	return nil
}

func (b *broker) awaitReady() error {
	for deadline := time.Now().Add(startupWait); time.Now().Before(deadline) && b.pause(); {
		text, err := os.ReadFile(b.logPath)
		if err != nil {
			return err
		}
		if addr, httpAddr, ready := nodes.Listening(text); ready {
			b.addr, b.httpAddr = addr, httpAddr
			return nil
		}
	}
	return fmt.Errorf("StowMQ did not start: see %s", b.logPath)
}

// pause waits a moment, and reports whether the process still runs.
func (b *broker) pause() bool {
	select {
	case <-b.exited:
		return false
	case <-time.After(pollEvery):
		return true
	}
}

// watchMemory samples, since the kernel keeps no peak of anonymous memory alone.
func (b *broker) watchMemory() {
	path := fmt.Sprintf("/proc/%d/status", b.cmd.Process.Pid)
	for b.pause() {
		status, _ := os.ReadFile(path) // a process that is ending has no figure
		_, rest, _ := bytes.Cut(status, []byte("RssAnon:"))
		var kibibytes int64
		if _, err := fmt.Sscan(string(rest), &kibibytes); err == nil {
			b.memory.Store(kibibytes * kiB)
			if kibibytes*kiB > b.peak.Load() {
				b.peak.Store(kibibytes * kiB)
			}
		}
	}
}

// takePeak returns the most memory that was in use since the last call.
func (b *broker) takePeak() int64 { return max(b.peak.Swap(0), b.memory.Load()) }

// cpuTime returns what the present process has used since it started.
func (b *broker) cpuTime() (time.Duration, error) {
	// This is the id that clock_getcpuclockid gives. /proc counts only in steps of 10 ms.
	clock := int32(^b.cmd.Process.Pid<<3 | 2)
	var used unix.Timespec
	err := unix.ClockGettime(clock, &used)
	return time.Duration(used.Nano()), err
}

// ctl returns a command of stowmq ctl for this broker.
func (b *broker) ctl(args ...string) *exec.Cmd {
	return exec.CommandContext(b.ctx, b.binary, append([]string{"ctl", "--data-dir", b.dataDir}, args...)...)
}

func (b *broker) kill() {
	if b.cmd != nil {
		_ = b.cmd.Process.Kill() // fails only if it has already exited
		b.watcher.Wait()
	}
}

// eachFile skips the files that are reclaimed meanwhile.
func (b *broker) eachFile(visit func(path string, info fs.FileInfo) error) error {
	return filepath.Walk(b.dataDir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			err = visit(path, info)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

// disk returns the bytes allocated to the data directory.
func (b *broker) disk() (total int64, err error) {
	err = b.eachFile(func(_ string, info fs.FileInfo) error {
		total += info.Sys().(*syscall.Stat_t).Blocks * 512
		return nil
	})
	return total, err
}

// dropPageCache makes the next read of each data file go to the disk.
func (b *broker) dropPageCache() error {
	return b.eachFile(func(path string, _ fs.FileInfo) error {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		// Only clean pages can be dropped.
		return errors.Join(f.Sync(), unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED), f.Close())
	})
}

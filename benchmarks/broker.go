package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

const (
	readyLine   = "Server startup complete"
	startupWait = time.Minute
	startupPoll = 20 * time.Millisecond
	stopWait    = 30 * time.Second
)

// broker is one contestant.
type broker struct {
	url     string
	process *process.Process // nil if unknown
	dataDir string           // empty if unknown
}

// usage is what a broker has consumed. What cannot be known is zero.
type usage struct {
	CPU    time.Duration `json:"cpu_ns"`
	Memory uint64        `json:"resident_bytes"`
	Disk   uint64        `json:"disk_bytes"`
}

func (b *broker) usage() (u usage, err error) {
	if b.process == nil {
		return u, nil
	}
	times, err := b.process.Times()
	if err != nil {
		return u, fmt.Errorf("read the CPU time of process %d: %w", b.process.Pid, err)
	}
	memory, err := b.process.MemoryInfo()
	if err != nil {
		return u, fmt.Errorf("read the memory of process %d: %w", b.process.Pid, err)
	}
	u.CPU, u.Memory = time.Duration((times.User+times.System)*float64(time.Second)), memory.RSS
	if b.dataDir != "" {
		u.Disk, err = diskUse(b.dataDir)
	}
	return u, err
}

// diskUse returns the bytes allocated to the files under dir.
func diskUse(dir string) (total uint64, err error) {
	err = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if errors.Is(err, fs.ErrNotExist) { // reclaimed during the walk
			return nil
		}
		if err == nil {
			total += uint64(info.Sys().(*syscall.Stat_t).Blocks) * 512
		}
		return err
	})
	return total, err
}

// startStowMQ starts the binary with default settings and an empty data
// directory inside dir. stop ends it and removes the data; its log stays.
func startStowMQ(ctx context.Context, binary, dir string) (_ *broker, stop func() error, err error) {
	addresses, err := freeAddresses(2)
	if err != nil {
		return nil, nil, err
	}
	log, err := os.Create(filepath.Join(dir, "stowmq.log"))
	if err != nil {
		return nil, nil, err
	}
	defer log.Close() //nolint:errcheck // only the child writes to it, through its own descriptor
	b := &broker{url: "amqp://guest:guest@" + addresses[0] + "/"}
	if b.dataDir, err = os.MkdirTemp(dir, "data-"); err != nil {
		return nil, nil, err
	}
	cmd := exec.Command(binary, "serve", "--data-dir", b.dataDir, "--amqp-addr", addresses[0], "--http-addr", addresses[1])
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return nil, nil, errors.Join(fmt.Errorf("start StowMQ: %w", err), os.RemoveAll(b.dataDir))
	}
	var exitErr error
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		if err := cmd.Wait(); err != nil {
			exitErr = fmt.Errorf("StowMQ ended with %w: see %s", err, log.Name())
		}
	}()
	stop = func() error {
		_ = cmd.Process.Signal(syscall.SIGTERM) // fails only if it has already exited
		defer time.AfterFunc(stopWait, func() { _ = cmd.Process.Kill() }).Stop()
		<-exited
		return errors.Join(exitErr, os.RemoveAll(b.dataDir))
	}
	if err = awaitReady(ctx, log.Name(), exited); err == nil {
		b.process, err = process.NewProcess(int32(cmd.Process.Pid))
	}
	if err != nil {
		return nil, nil, errors.Join(err, stop())
	}
	return b, stop, nil
}

func awaitReady(ctx context.Context, logPath string, exited <-chan struct{}) error {
	timeout := time.After(startupWait)
	for {
		log, err := os.ReadFile(logPath)
		if err != nil || bytes.Contains(log, []byte(readyLine)) {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-exited:
			return errors.New("StowMQ exited before it was ready")
		case <-timeout:
			return fmt.Errorf("StowMQ was not ready after %v: see %s", startupWait, logPath)
		case <-time.After(startupPoll):
		}
	}
}

func freeAddresses(count int) (addresses []string, err error) {
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close() // held until all are chosen, so that they differ
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses, nil
}

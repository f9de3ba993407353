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
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/stowmq/stowmq/benchmarks/internal/nodes"
)

const (
	startupWait = time.Minute
	startupPoll = 20 * time.Millisecond
	stopWait    = 30 * time.Second
)

// broker is one contestant, which may be a cluster.
type broker struct {
	url       string
	processes []*process.Process // none if unknown
	dataDir   string             // empty if unknown
}

// watch counts a process towards the broker's usage.
func (b *broker) watch(pid int) error {
	p, err := process.NewProcess(int32(pid))
	if err == nil {
		b.processes = append(b.processes, p)
	}
	return err
}

// usage is what a broker has consumed. What cannot be known is zero.
type usage struct {
	CPU    time.Duration `json:"cpu_ns"`
	Memory uint64        `json:"resident_bytes"`
	Disk   uint64        `json:"disk_bytes"`
}

func (b *broker) usage() (u usage, err error) {
	for _, p := range b.processes {
		times, err := p.Times()
		if err != nil {
			return u, fmt.Errorf("read the CPU time of process %d: %w", p.Pid, err)
		}
		memory, err := p.MemoryInfo()
		if err != nil {
			return u, fmt.Errorf("read the memory of process %d: %w", p.Pid, err)
		}
		u.CPU += time.Duration((times.User + times.System) * float64(time.Second))
		u.Memory += memory.RSS
	}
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

// errNoSyncDelay reports a binary that cannot slow its syncs.
var errNoSyncDelay = errors.New("it was built without the tag slowdisk, and cannot delay its syncs")

// startStowMQ starts a lone broker or a cluster, with default settings and empty
// data directories inside dir. stop ends it and removes the data; the logs stay,
// under the given name.
func startStowMQ(ctx context.Context, binary, dir, logName string, count int, syncDelay time.Duration) (_ *broker, stop func() error, err error) {
	b := new(broker)
	b.dataDir, err = os.MkdirTemp(dir, "data-")
	if err != nil {
		return nil, nil, err
	}
	var started []*node
	stopAll := func() (err error) {
		for _, n := range started {
			err = errors.Join(err, n.stop())
		}
		return errors.Join(err, os.RemoveAll(b.dataDir))
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, stopAll())
		}
	}()
	flags, err := nodes.Flags(b.dataDir, count)
	if err != nil {
		return nil, nil, err
	}
	for i := range count {
		name := logName
		if i > 0 {
			name += "-" + strconv.Itoa(i)
		}
		n, err := startNode(binary, filepath.Join(b.dataDir, name), filepath.Join(dir, name+".log"), flags[i], syncDelay)
		if err != nil {
			return nil, nil, err
		}
		started = append(started, n)
	}
	for _, n := range slices.Backward(started) { // which leaves the first one's URL
		b.url, err = n.awaitReady(ctx)
		if err == nil && syncDelay > 0 {
			err = n.checkSyncDelay(syncDelay)
		}
		if err == nil {
			err = b.watch(n.cmd.Process.Pid)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return b, stopAll, nil
}

// node is a StowMQ process.
type node struct {
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
	exitErr error
}

func startNode(binary, dataDir, logPath string, flags []string, syncDelay time.Duration) (*node, error) {
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close() //nolint:errcheck // only the child writes to it, through its own descriptor
	n := &node{cmd: exec.Command(binary, nodes.ServeArgs(dataDir, flags)...), logPath: logPath, exited: make(chan struct{})}
	n.cmd.Stdout, n.cmd.Stderr = log, log
	n.cmd.Env = append(os.Environ(), "STOWMQ_SYNC_DELAY=")
	if syncDelay > 0 {
		n.cmd.Env[len(n.cmd.Env)-1] += syncDelay.String()
	}
	if err := n.cmd.Start(); err != nil {
		return nil, fmt.Errorf("start StowMQ: %w", err)
	}
	go func() {
		defer close(n.exited)
		if err := n.cmd.Wait(); err != nil {
			n.exitErr = fmt.Errorf("StowMQ ended with %w: see %s", err, logPath)
		}
	}()
	return n, nil
}

// checkSyncDelay keeps a binary that ignores the delay from being reported as fast.
func (n *node) checkSyncDelay(delay time.Duration) error {
	log, err := os.ReadFile(n.logPath)
	if err == nil && !bytes.Contains(log, fmt.Appendf(nil, "Every sync is delayed by %v\n", delay)) {
		return fmt.Errorf("%s: %w", n.cmd.Path, errNoSyncDelay)
	}
	return err
}

func (n *node) stop() error {
	_ = n.cmd.Process.Signal(syscall.SIGTERM) // fails only if it has already exited
	defer time.AfterFunc(stopWait, func() { _ = n.cmd.Process.Kill() }).Stop()
	<-n.exited
	return n.exitErr
}

func (n *node) awaitReady(ctx context.Context) (url string, err error) {
	timeout := time.After(startupWait)
	for {
		log, err := os.ReadFile(n.logPath)
		if err != nil {
			return "", err
		}
		if addr, _, ready := nodes.Listening(log); ready {
			return "amqp://guest:guest@" + addr + "/", nil
		}
		select {
		case <-ctx.Done():
			return "", context.Cause(ctx)
		case <-n.exited:
			return "", errors.New("StowMQ exited before it was ready")
		case <-timeout:
			return "", fmt.Errorf("StowMQ was not ready after %v: see %s", startupWait, n.logPath)
		case <-time.After(startupPoll):
		}
	}
}

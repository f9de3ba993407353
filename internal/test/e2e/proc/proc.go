// Package proc runs the real stowmq binary as a child process of a test.
//
// A package that uses it needs
//
//	func TestMain(m *testing.M) { proc.Main(m) }
//
// Every process is killed and reaped when its test ends, and its log is printed if the test failed. Log may be called
// from any goroutine; everything else belongs to the test's own.
package proc

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// patience bounds every wait. It is only ever reached by a failing test.
const patience = time.Minute

var startupLine = regexp.MustCompile(`Server startup complete.* amqp=(\S+).* http=(\S+).*\n`)

// Options adjusts how a broker is started.
type Options struct {
	Binary  string   // that of this source if empty
	DataDir string   // a new temporary directory if empty
	Args    []string // appended to the serve command, so they override the default of free loopback ports
	Env     []string // KEY=value, added to the test's environment
}

// Broker is a `stowmq serve` process and its successors on the same data directory.
type Broker struct {
	Options // read at each start

	// The addresses of the latest process. A restart changes them unless Args fixes the ports.
	URL     string // amqp://guest:guest@HOST:PORT/
	Addr    string // HOST:PORT of the AMQP listener
	HTTPURL string // http://HOST:PORT

	t      testing.TB
	cmd    *exec.Cmd
	exited chan struct{}
	log    logBuffer
	// logStart is where the latest process's part of the log begins.
	logStart int
}

// Start starts a broker and waits until it serves.
func Start(t testing.TB, opts Options) *Broker {
	t.Helper()
	b := New(t, opts)
	b.Restart()
	return b
}

// New returns a broker that has yet to be started.
func New(t testing.TB, opts Options) *Broker {
	t.Helper()
	if opts.DataDir == "" {
		opts.DataDir = t.TempDir()
	}
	b := &Broker{Options: opts, t: t}
	t.Cleanup(func() {
		if b.cmd != nil {
			b.Kill()
		}
		if t.Failed() {
			t.Logf("broker log:\n%s", b.Log())
		}
	})
	return b
}

// Restart starts a new process on the same data directory and waits until it serves. If the previous process still
// runs, it is stopped cleanly first.
func (b *Broker) Restart() {
	b.t.Helper()
	b.Launch()
	b.AwaitReady()
}

// Launch is Restart without the wait, for a node that cannot serve before others have started.
func (b *Broker) Launch() {
	b.t.Helper()
	if b.running() {
		b.Stop()
	}
	b.logStart = len(b.Log())
	binary := b.Binary
	if binary == "" {
		binary = Binary(b.t)
	}
	cmd := exec.CommandContext(context.Background(), binary, append(ServeArgs(b.DataDir), b.Args...)...)
	cmd.Env = append(os.Environ(), b.Env...)
	cmd.Stdout, cmd.Stderr = &b.log, &b.log
	require.NoError(b.t, cmd.Start())
	exited := make(chan struct{})
	b.cmd, b.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // the outcome is read from ProcessState
		close(exited)
	}()
}

// AwaitReady waits until the latest process serves.
func (b *Broker) AwaitReady() {
	b.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(2 * time.Millisecond) {
		if m := startupLine.FindStringSubmatch(b.Log()[b.logStart:]); m != nil {
			b.Addr, b.URL, b.HTTPURL = m[1], "amqp://guest:guest@"+m[1]+"/", "http://"+m[2]
			return
		}
		require.True(b.t, b.running(), "the broker exited while starting")
		require.True(b.t, time.Now().Before(deadline), "the broker did not start in time")
	}
}

// Stop sends SIGTERM, waits for the process, and fails the test unless it exits with status 0.
func (b *Broker) Stop() {
	b.t.Helper()
	b.Signal(syscall.SIGTERM)
	require.Zero(b.t, b.Wait(), "exit status after SIGTERM")
}

// Kill sends SIGKILL and waits until the process is gone.
func (b *Broker) Kill() {
	b.t.Helper()
	b.Signal(syscall.SIGKILL)
	b.Wait()
}

// Signal sends a signal to the process, if it still runs.
func (b *Broker) Signal(sig os.Signal) {
	b.t.Helper()
	if err := b.cmd.Process.Signal(sig); !errors.Is(err, os.ErrProcessDone) {
		require.NoError(b.t, err)
	}
}

// Wait waits for the process to end and returns its exit status, which is -1 if a signal ended it.
func (b *Broker) Wait() int {
	b.t.Helper()
	select {
	case <-b.exited:
	case <-time.After(patience):
		b.t.Fatal("the broker did not exit in time")
	}
	return b.cmd.ProcessState.ExitCode()
}

// PID returns the id of the latest process.
func (b *Broker) PID() int { return b.cmd.Process.Pid }

// Log returns all that the broker has printed, across restarts.
func (b *Broker) Log() string { return b.log.String() }

func (b *Broker) running() bool {
	select {
	case <-b.exited:
		return false
	default:
		return b.cmd != nil
	}
}

// ServeArgs returns the arguments that serve dataDir on free loopback ports.
func ServeArgs(dataDir string) []string {
	return []string{"serve", "--data-dir", dataDir, "--amqp-addr", "127.0.0.1:0", "--http-addr", "127.0.0.1:0"}
}

// Run runs a stowmq command to its end, and returns its combined output and exit status.
func Run(t testing.TB, args ...string) (output string, status int) {
	t.Helper()
	binary := Binary(t)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, binary, args...)
	out, err := cmd.CombinedOutput()
	require.NoError(t, ctx.Err(), "stowmq %v did not end:\n%s", args, out)
	require.NotNil(t, cmd.ProcessState, "stowmq did not start: %v", err)
	return string(out), cmd.ProcessState.ExitCode()
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

//go:build links

package linked

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

// migrateArgs name both brokers by their management URLs, where guest logs in.
func migrateArgs(from, to *broker, vhost string, more ...string) []string {
	return append([]string{"migrate", "--from", from.httpURL, "--to", to.httpURL, "-p", vhost}, more...)
}

// following is a process of `stowmq migrate --follow`.
type following struct {
	t    *testing.T
	cmd  *exec.Cmd
	file string
}

func follow(t *testing.T, from, to *broker, vhost string, more ...string) *following {
	f := &following{t: t, file: filepath.Join(t.TempDir(), "output")}
	out, err := os.Create(f.file)
	require.NoError(t, err)
	f.cmd = exec.CommandContext(t.Context(), proc.Binary(t), migrateArgs(from, to, vhost, append(more, "--follow")...)...)
	f.cmd.Stdout, f.cmd.Stderr = out, out
	require.NoError(t, f.cmd.Start())
	require.NoError(t, out.Close())
	t.Cleanup(func() {
		f.end(os.Kill)
		t.Log(f.output())
	})
	return f
}

func (f *following) output() string {
	text, err := os.ReadFile(f.file)
	require.NoError(f.t, err)
	return string(text)
}

var phaseLine = regexp.MustCompile(`(?m)^(Behind|Consumers|(?:Caught up|Idle)(?: in part)?):`)

// phase returns the latest that the run has told.
func (f *following) phase() string {
	all := phaseLine.FindAllStringSubmatch(f.output(), -1)
	if len(all) == 0 {
		return ""
	}
	return all[len(all)-1][1]
}

func (f *following) awaitPhase(phase string) {
	f.t.Helper()
	require.True(f.t, amqptest.Eventually(func() bool { return f.phase() == phase }), "the run does not say %q", phase)
}

// end returns the exit status.
func (f *following) end(signal os.Signal) int {
	if f.cmd.ProcessState == nil {
		_ = f.cmd.Process.Signal(signal) // it may have ended by itself
		_ = f.cmd.Wait()                 // the status tells
	}
	return f.cmd.ProcessState.ExitCode()
}

// newVHost makes one in which guest may do anything.
func newVHost(t *testing.T, b *broker, name string) {
	Call(t, b.httpURL, "PUT vhosts/"+name, "{}")
	Call(t, b.httpURL, "PUT permissions/"+name+"/guest", `{"configure": ".*", "write": ".*", "read": ".*"}`)
}

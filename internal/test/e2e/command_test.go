package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

func TestHelpAndVersion(t *testing.T) {
	t.Parallel()
	for command, want := range map[string][]string{
		"--help":       {"serve", "version"},
		"serve --help": {"--data-dir", "--amqp-addr", "--http-addr"},
		"version":      {"(?i)stowmq"},
	} {
		output, status := proc.Run(t, strings.Fields(command)...)
		require.Zero(t, status, output)
		for _, pattern := range want {
			require.Regexp(t, pattern, output)
		}
	}
}

func TestServeSaysWhyItCannotStart(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Send("", r.DurableQueue("q", nil), "before")
	file := filepath.Join(t.TempDir(), "file")
	r.NoError(os.WriteFile(file, nil, 0o600))

	for culprit, args := range map[string][]string{
		r.broker.DataDir: proc.ServeArgs(r.broker.DataDir), // another broker has it
		file:             proc.ServeArgs(file),
		r.broker.Addr:    append(proc.ServeArgs(t.TempDir()), "--amqp-addr", r.broker.Addr),
		"--nope":         append(proc.ServeArgs(t.TempDir()), "--nope"),
	} {
		output, status := proc.Run(t, args...)
		r.Positive(status, output)
		r.Contains(output, culprit)
		r.NotContains(output, "Server startup complete")
		r.NotContains(output, "goroutine ")
	}

	r.Send("", "q", "after")
	r.restart()
	r.Expect("q", "before", "after")
}

func TestSignalsCloseClientsAndExitCleanly(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		r := newRig(t)
		r.Post("", r.DurableQueue("q", nil), "never confirmed")
		r.Equal(1, r.Depth("q"))
		clients := []*amqptest.Client{r.Client, r.dial()}

		r.broker.Signal(signal)
		for _, c := range clients {
			closed := c.CloseReason()
			r.Equal(amqp.ConnectionForced, closed.Code)
			r.Equal("CONNECTION_FORCED - broker forced connection closure with reason 'shutdown'", closed.Reason)
		}
		r.Zero(r.broker.Wait())
		r.restart()
		r.Expect("q", "never confirmed")
	}
}

func TestRestartOnTheSamePort(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.crashes = true
	addr := r.broker.Addr
	r.broker.Args = []string{"--amqp-addr", addr}
	r.restart()
	r.Equal(addr, r.broker.Addr)
}

func TestFanoutStoresTheBodyOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, q := range amqptest.Numbers(1, 10) {
		r.Bind(r.DurableQueue(q, nil), "", "amq.fanout")
	}
	body := string(amqptest.Noise(1, 2000)) // incompressible, so it is stored as it is
	r.Send("amq.fanout", "", body)
	r.broker.Kill()

	copies := 0
	r.NoError(filepath.WalkDir(r.broker.DataDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		copies += strings.Count(string(data), body[1000:1032])
		return err
	}))
	r.Equal(1, copies)
}

package main

import (
	"bufio"
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The child stands for a broker whose shutdown hangs.
func TestSecondSignalExitsAtOnce(t *testing.T) {
	const childVariable = "STOWMQ_TEST_SIGNAL_CHILD"
	if os.Getenv(childVariable) != "" {
		ctx := untilSignal(t.Context(), slog.New(slog.DiscardHandler))
		fmt.Println("serving")
		<-ctx.Done()
		fmt.Println("stopping")
		time.Sleep(time.Hour)
	}

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	child := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childVariable+"=1")
	stdout, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	lines := bufio.NewScanner(stdout)
	expect := func(want string) {
		require.True(t, lines.Scan(), "the child ended before %s", want)
		require.Equal(t, want, lines.Text())
	}

	expect("serving")
	require.NoError(t, child.Process.Signal(syscall.SIGHUP))
	require.NoError(t, child.Process.Signal(syscall.SIGTERM))
	expect("stopping")
	require.NoError(t, child.Process.Signal(syscall.SIGINT))
	require.EqualError(t, child.Wait(), "exit status 130")
}

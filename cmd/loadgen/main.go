// Command loadgen puts load on a broker of AMQP 0-9-1 or 1.0, measures it, and checks
// that nothing confirmed is lost.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/stowmq/stowmq/loadgen"
)

// exitInterrupted is what shells report for a command ended by Ctrl-C.
const exitInterrupted = 130

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal starts the clean-up; a second one ends the process.
	context.AfterFunc(ctx, stop)
	os.Exit(execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// execute runs a command line and returns the exit status.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	status := newStatusLine(stderr)
	root := newRootCommand(status)
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	status.clear()
	if err == nil {
		return 0
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		line = strings.TrimSpace(line)
		if line != "" {
			_, _ = fmt.Fprintln(stderr, "loadgen:", loadgen.Printable(line))
		}
	}
	if ctx.Err() != nil {
		return exitInterrupted
	}
	return 1
}

// Package ctl is the command line that operates a running broker. It takes the
// arguments of rabbitmqctl and of the other rabbitmq- tools, and keeps to their
// output and exit statuses.
//
// It holds no rules of its own: each command is a few calls of the HTTP API, over
// the socket in the data directory, whose broker relays those for other nodes.
// Commands are rows of tables, one file for each group. Whatever came from a user
// or the broker is printed through terminal.Printable. Calls of Run share nothing,
// so any goroutine may make one.
package ctl

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// Name is the tool's name when it is not called through a link.
const Name = "stowmq ctl"

const pluginsTool = "rabbitmq-plugins"

// IsTool tells whether a program name is one of RabbitMQ's that Run stands in for.
func IsTool(name string) bool {
	return slices.Contains([]string{"rabbitmqctl", "rabbitmq-diagnostics", "rabbitmq-queues", "rabbitmq-upgrade", pluginsTool}, name)
}

// The exit statuses, which RabbitMQ takes from sysexits.h.
const (
	statusUsage       = 64
	statusData        = 65
	statusNoUser      = 67
	statusUnavailable = 69
	statusSoftware    = 70
	statusTimeout     = 75
)

// failure is an error with its exit status. Other errors get statusUnavailable.
type failure struct {
	status int
	text   string
}

func (f *failure) Error() string { return f.text }

func failf(status int, format string, args ...any) error {
	return &failure{status, sprintf(format, args...)}
}

type command struct {
	name string
	// usage lists the arguments: NAME is required, [NAME] optional, and ... repeats.
	usage   string
	summary string
	// flags declares the options that only this command takes.
	flags func(*pflag.FlagSet)
	// timeout, if set, replaces defaultTimeout.
	timeout time.Duration
	// offline commands do not need a broker to be there at their start, so it is
	// for them to call reachNode.
	offline bool
	run     func(*call) error
}

type group struct {
	title    string
	commands []command
}

func groupsOf(tool string) []group {
	if tool == pluginsTool {
		return []group{{"Plugins", pluginCommands}, {"Help", helpCommands}}
	}
	return []group{
		{"Node", nodeCommands},
		{"Starting and stopping", lifecycleCommands},
		{"Settings", settingCommands},
		{"Diagnostics", diagnosticCommands},
		{"Cluster", clusterCommands},
		{"Replicated queues", memberCommands},
		{"Health checks", checkCommands},
		{"Queues, exchanges and bindings", queueCommands},
		{"Messages", messageCommands},
		{"Connections", connectionCommands},
		{"Users", userCommands},
		{"Virtual hosts and limits", vhostCommands},
		{"Permissions", permissionCommands},
		{"Policies and parameters", policyCommands},
		{"Shovels and federation", linkCommands},
		{"Definitions", definitionCommands},
		{"Backups", backupCommands},
		{"Events and tracing", eventCommands},
		{"Help", helpCommands},
	}
}

// Streams are a run's standard input and outputs.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// call is one run of a command.
type call struct {
	options
	client

	tool string
	// groups has the tool's commands.
	groups []group
	args   []string
	flags  *pflag.FlagSet
	in     io.Reader
	// out keeps its first error, which Run reports.
	out    *bufio.Writer
	errOut io.Writer
	// stdout is what out writes to.
	stdout io.Writer
	// written lies between the two.
	written *watchedWriter
	// reached is the name of the node that the command acts on, once it is known.
	reached string
}

// Run runs one command line, without the program's name, and returns the exit status.
func Run(ctx context.Context, tool string, args []string, streams Streams) int {
	written := &watchedWriter{Writer: streams.Out}
	c := &call{tool: tool, in: streams.In, out: bufio.NewWriter(written), errOut: streams.Err, stdout: streams.Out, written: written}
	err := errors.Join(c.dispatch(ctx, args), c.out.Flush())
	if err == nil {
		return 0
	}
	heading := "Error:\n"
	if _, ok := errors.AsType[usageError](err); ok {
		heading = "Error (argument validation): "
	}
	printf(streams.Err, "%s%s\n", heading, printableLines(err.Error()))
	return statusOf(err)
}

func statusOf(err error) int {
	if f, ok := errors.AsType[*failure](err); ok {
		return f.status
	}
	if _, ok := errors.AsType[usageError](err); ok {
		return statusUsage
	}
	return statusUnavailable
}

func (c *call) dispatch(ctx context.Context, args []string) error {
	cmd, err := c.parse(args)
	if err != nil || cmd == nil {
		return err
	}
	if c.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.timeout)
		defer cancel()
	}
	c.client = newClient(ctx, c.dataDir)
	if !cmd.offline {
		err = c.reachNode()
	}
	if err == nil {
		err = c.runOrPreview(cmd)
	}
	if c.lacksMajority {
		c.warnOfMinority()
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return failf(statusTimeout, "Operation %s timed out after %v", cmd.name, c.timeout)
	case errors.Is(err, errNotRunning):
		return c.explainAbsence(err)
	case isMissing(err) && c.isFirstRelease():
		return failf(statusUnavailable, "%s. The broker runs an older release than this tool, and may lack this command.", err.Error())
	case err == nil && c.formatter == formatJSON && !c.hasPrinted():
		c.printResult(nil)
	}
	return err
}

func (c *call) find(name string) (*command, error) {
	for _, g := range c.groups {
		if i := slices.IndexFunc(g.commands, func(cmd command) bool { return cmd.name == name }); i >= 0 {
			return &g.commands[i], nil
		}
	}
	if instead, isKnown := whyAbsent(name); isKnown {
		return nil, failf(statusUsage, "'%s' has no meaning in StowMQ: %s.", name, instead)
	}
	return nil, failf(statusUsage, "Command '%s' not found. '%s help' lists the commands that StowMQ has.", name, c.tool)
}

// checkCount holds the arguments to the command's usage.
func (cmd *command) checkCount(n int) error {
	words := strings.Fields(cmd.usage)
	most := len(words)
	switch least := len(slices.DeleteFunc(words, func(w string) bool { return w[0] == '[' })); {
	case n < least:
		return usagef("not enough arguments: expected %s %s", cmd.name, cmd.usage)
	case n > most && !strings.Contains(cmd.usage, "..."):
		return usagef("too many arguments: expected %s %s", cmd.name, cmd.usage)
	}
	return nil
}

package ctl

import (
	"cmp"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/version"
)

const (
	defaultTimeout = time.Minute
	// noTimeout is for a command whose time grows with the broker's contents.
	noTimeout time.Duration = -1
)

// options are those that every command takes, before or after its name.
type options struct {
	dataDir, vhost, node, formatter string
	quiet, silent, noHeaders        bool
	// timeout is none unless it is positive.
	timeout time.Duration
}

// usageError is a fault in the command line.
type usageError string

func (e usageError) Error() string { return string(e) }

func usagef(format string, args ...any) error { return usageError(sprintf(format, args...)) }

func (o *options) flagSet() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SortFlags = false
	flags.StringVar(&o.dataDir, "data-dir", "", "the broker's data directory, `DIR` (default $STOWMQ_DATA_DIR, ./data or "+packagedDataDir+")")
	flags.StringVarP(&o.vhost, "vhost", "p", "/", "the virtual host, `NAME`")
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "print no banner")
	flags.BoolVarP(&o.silent, "silent", "s", false, "print no banner and no table header")
	flags.BoolVar(&o.noHeaders, "no-table-headers", false, "print no table header")
	flags.StringVar(&o.formatter, "formatter", formatTable, "`FORMAT` of lists: "+strings.Join(formatters, ", "))
	flags.StringP("timeout", "t", "", "give up after `SECONDS`, or infinity (default 60)")
	flags.StringVarP(&o.node, "node", "n", "", "act on node `NAME` of the cluster")
	flags.BoolP("help", "h", false, "show help")
	// Scripts pass these, and they ask for nothing that is not so already.
	flags.Bool("table-headers", true, "")
	flags.BoolP("longnames", "l", false, "")
	flags.String("erlang-cookie", "", "")
	flags.Bool("print-stacktrace", false, "")
	for _, name := range []string{"table-headers", "longnames", "erlang-cookie", "print-stacktrace"} {
		flags.Lookup(name).Hidden = true
	}
	return flags
}

// parse returns no command if it has printed help instead.
func (c *call) parse(args []string) (*command, error) {
	c.groups, c.flags = groupsOf(c.tool), c.flagSet()
	c.flags.SetInterspersed(false)
	if err := c.flags.Parse(args); err != nil {
		return nil, usagef("%v", err)
	}
	words := c.flags.Args()
	wantsHelp := len(words) > 0 && words[0] == "help"
	if wantsHelp {
		words = words[1:]
	}
	if wantsHelp && slices.Equal(words, []string{"--list-commands"}) {
		words = nil // the overview is that list
	}
	if len(words) == 0 {
		c.printOverview()
		if !wantsHelp && !c.isSet("help") {
			return nil, usagef("no command was given")
		}
		return nil, nil //nolint:nilnil // Help is all that was asked for.
	}
	if words[0] == "plugins" && c.tool == Name {
		c.tool = pluginsTool
		return c.parse(slices.Delete(slices.Clone(args), len(args)-len(words), len(args)-len(words)+1))
	}
	cmd, err := c.find(words[0])
	if err != nil {
		return nil, err
	}
	if cmd.flags != nil {
		cmd.flags(c.flags)
	}
	if cmd.isPreviewed() {
		declareDryRun(c.flags)
	}
	c.flags.SetInterspersed(true)
	if err := c.flags.Parse(words[1:]); err != nil {
		// The text is left out, because it may be a password.
		return nil, usagef("an option is unknown or lacks its value: see '%s help %s'. Put -- before an argument that starts with a dash", c.tool, cmd.name)
	}
	if wantsHelp || c.isSet("help") {
		printf(c.out, "Usage: %s %s %s\n\n%s.\n\nOptions:\n%s", c.tool, cmd.name, cmd.usage, cmd.summary, c.flags.FlagUsages())
		return nil, nil //nolint:nilnil // Help is all that was asked for.
	}
	c.args = c.flags.Args()
	if !slices.Contains(formatters, c.formatter) {
		return nil, usagef("the formatter must be one of %s", strings.Join(formatters, ", "))
	}
	c.timeout, err = parseTimeout(c.text("timeout"), cmp.Or(cmd.timeout, defaultTimeout))
	if err != nil {
		return nil, err
	}
	return cmd, cmd.checkCount(len(c.args))
}

func parseTimeout(text string, otherwise time.Duration) (time.Duration, error) {
	switch text {
	case "":
		return otherwise, nil
	case "infinity", "-1":
		return 0, nil
	}
	seconds, err := strconv.ParseUint(text, 10, 31)
	if err != nil || seconds == 0 {
		return 0, usagef("the timeout must be a whole number of seconds, or infinity")
	}
	return time.Duration(seconds) * time.Second, nil
}

// text and isSet read a flag that is declared.
func (c *call) text(flag string) string { return c.flags.Lookup(flag).Value.String() }

func (c *call) isSet(flag string) bool { return c.text(flag) == "true" }

var helpCommands = []command{
	{name: "version", summary: "Print the RabbitMQ version that this tool follows", offline: true, run: func(c *call) error {
		c.printValue(version.RabbitMQ, row{"value": mustJSON(row{"version": mustJSON(version.RabbitMQ)})})
		return nil
	}},
	{name: "autocomplete", usage: "PREFIX", summary: "List the commands that begin with a prefix", offline: true, run: func(c *call) error {
		names := []string{}
		for _, g := range c.groups {
			for _, cmd := range g.commands {
				if strings.HasPrefix(cmd.name, c.args[0]) {
					names = append(names, cmd.name)
				}
			}
		}
		slices.Sort(names)
		c.printLines(names, mustJSON(names))
		return nil
	}},
}

func (c *call) printOverview() {
	printf(c.out, "Usage: %s [OPTION...] COMMAND [ARGUMENT...]\n", c.tool)
	w := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
	for _, g := range c.groups {
		printf(w, "\n%s:\n", g.title)
		for _, cmd := range g.commands {
			summary, _, _ := strings.Cut(cmd.summary, ".\n")
			printf(w, "  %s\t%s\n", cmd.name, summary)
		}
	}
	_ = w.Flush() // c.out keeps the error
	printf(c.out, "\nOptions:\n%s\n'%s help COMMAND' shows a command's arguments and options.\n", c.flags.FlagUsages(), c.tool)
}

// when returns the time of an option for the API, or nil if it was not given.
func (c *call) when(flag string) (*string, error) {
	if !c.flags.Changed(flag) {
		return nil, nil
	}
	t, err := mgmtapi.ParseWhen(c.text(flag), time.Now())
	if err != nil {
		return nil, usagef("--%s %s", flag, err.Error())
	}
	return new(t.UTC().Format(time.RFC3339Nano)), nil
}

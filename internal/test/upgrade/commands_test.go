package upgrade

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The parts of a help text.
var (
	helpSection = regexp.MustCompile(`(?m)^(\S.*):\n((?:  .*\n)+)`)
	helpCommand = regexp.MustCompile(`(?m)^  ([a-z][\w-]*) `)
	helpFlag    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)`)
	helpColumns = regexp.MustCompile(`(?m)^(?:Default columns|Others): (.*)\.$`)
)

// describe lists a command's flags and columns, and all its subcommands with
// theirs. The first word is the name that the binary is called by.
func describe(t *testing.T, binary string, command ...string) (names []string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), binary)
	cmd.Args = append(slices.Clone(command), "--help")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%v: %s", command, out)
	help, name := string(out), strings.Join(command, " ")
	names = append(names, name)
	for _, flag := range helpFlag.FindAllStringSubmatch(help, -1) {
		names = append(names, name+" "+flag[2])
		if flag[1] != "" {
			names = append(names, name+" "+flag[1])
		}
	}
	for _, columns := range helpColumns.FindAllStringSubmatch(help, -1) {
		for column := range strings.FieldsSeq(columns[1]) {
			names = append(names, name+" column "+column)
		}
	}
	for _, section := range helpSection.FindAllStringSubmatch(help, -1) {
		if title := section[1]; title != "Available Commands" && !strings.Contains(help, "[OPTION...] COMMAND") {
			continue
		}
		for _, sub := range helpCommand.FindAllStringSubmatch(section[2], -1) {
			names = append(names, describe(t, binary, append(slices.Clone(command), sub[1])...)...)
		}
	}
	return names
}

func TestCommandsAndFlagsAreKept(t *testing.T) {
	begin(t)
	for _, tool := range []struct{ binary, calledAs, example string }{
		{"stowmq", "stowmq", "stowmq ctl list_queues column messages_ready"},
		{"stowmq", "rabbitmq-plugins", "rabbitmq-plugins enable --data-dir"},
		{"loadgen", "loadgen", "loadgen run --url"},
	} {
		t.Run(tool.calledAs, func(t *testing.T) {
			before, now := describe(t, released.path(tool.binary), tool.calledAs), describe(t, current.path(tool.binary), tool.calledAs)
			requireAllKept(t, before, now, tool.example)
		})
	}
}

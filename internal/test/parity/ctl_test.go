//go:build parity

package parity

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

const pluginsTool = "rabbitmq-plugins"

var tools = []string{"rabbitmqctl", "rabbitmq-diagnostics", "rabbitmq-queues", "rabbitmq-upgrade", pluginsTool}

func TestCtl(t *testing.T) {
	p := startPair(t, proc.Options{})
	d := expectDifferences(t, ctlDifferences)
	rabbit, stow := p.commandLines(t)
	toolOf, compared := rabbit.commands(t), make(map[string]bool)
	d.compareCommands("", ctlSteps, rabbit, stow, toolOf)

	for _, s := range parseSteps(ctlSteps + linkListings + linkActions) {
		compared[s.name] = true
	}
	for name, tool := range toolOf {
		if compared[name] {
			continue
		}
		o := stow.run(t, tool, []string{strings.TrimPrefix(name, "plugins ")})
		assert.Equal(t, 64, o.status, name)
		assert.Contains(t, o.errors, "has no meaning in StowMQ: ", "%s is not compared, so it must say why", name)
	}
}

// ctlStep is a line of ctlSteps.
type ctlStep struct {
	how, subject, name string
	args               []string
}

func parseSteps(lines string) (steps []ctlStep) {
	for line := range strings.Lines(lines) {
		words := strings.Fields(line)
		if len(words) == 0 {
			continue
		}
		s := ctlStep{how: words[0], subject: strings.Join(words[1:], " "), name: words[1], args: words[1:]}
		if s.name == "plugins" {
			s.name, s.args = "plugins "+s.args[1], s.args[1:]
		}
		steps = append(steps, s)
	}
	return steps
}

// compareCommands begins each report with when. A command that toolOf lacks is rabbitmqctl's.
func (d *differences) compareCommands(when, steps string, rabbit, stow *commandLine, toolOf map[string]string) {
	for _, s := range parseSteps(steps) {
		t, tool, subject := d.t, cmp.Or(toolOf[s.name], tools[0]), when+s.subject
		if s.how != "json" {
			d.compareText(subject, s.how, rabbit.run(t, tool, s.args), stow.run(t, tool, s.args))
		}
		if s.how != "text" {
			args := slices.Concat(s.args, []string{"--formatter", "json"})
			there, here := rabbit.run(t, tool, args), stow.run(t, tool, args)
			assert.Zero(t, here.status, "%s must succeed, or there is no output to compare: %s", subject, here.errors)
			d.compareDocuments(subject+" (JSON)", there, here)
		}
	}
}

func (p *pair) commandLines(t *testing.T) (rabbit, stow *commandLine) {
	links := t.TempDir()
	for _, tool := range tools {
		require.NoError(t, os.Symlink(proc.Binary(t), filepath.Join(links, tool)))
	}
	return newCommandLine(t, p.rabbit, setting(t, "STOWMQ_PARITY_CTL_DIR")), newCommandLine(t, p.stow, links, "STOWMQ_DATA_DIR="+p.process.DataDir)
}

// commandLine runs one broker's tools.
type commandLine struct {
	dir, node   string
	environment []string
	variables   *strings.Replacer
}

func newCommandLine(t *testing.T, b *broker, dir string, environment ...string) *commandLine {
	var node struct {
		PID string `json:"os_pid"`
	}
	b.get(t, "/api/nodes/"+b.node, &node)
	return &commandLine{dir, b.node, append(os.Environ(), environment...), strings.NewReplacer(
		"$VHOST", vhost, "$EMPTY", emptyVHost, "$USER", user, "$IDLE", idleUser, "$NEW", prefix+"-new", "$ABSENT", prefix+"-absent",
		"$PORT", b.amqp.Port(), "$PID", node.PID, "$FILE", filepath.Join(t.TempDir(), "definitions.json"), `""`, "",
	)}
}

// outcome has NODE in place of the node's name.
type outcome struct {
	status         int
	output, errors string
}

func (c *commandLine) run(t *testing.T, tool string, args []string) outcome {
	t.Helper()
	words := []string{"-q"}
	for _, arg := range args {
		words = append(words, c.variables.Replace(arg))
	}
	var output, errs bytes.Buffer
	cmd := exec.CommandContext(t.Context(), filepath.Join(c.dir, tool), words...)
	cmd.Env, cmd.Stdout, cmd.Stderr = c.environment, &output, &errs
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(t, err)
	}
	return outcome{cmd.ProcessState.ExitCode(), strings.ReplaceAll(output.String(), c.node, "NODE"), errs.String()}
}

var helpEntry = regexp.MustCompile(`(?m)^   (\w+) `)

// commands returns the first tool that has each command, by the tools' own help.
func (c *commandLine) commands(t *testing.T) map[string]string {
	toolOf := make(map[string]string)
	for _, tool := range slices.Backward(tools) {
		entries := helpEntry.FindAllStringSubmatch(c.run(t, tool, []string{"help"}).output, -1)
		require.NotEmpty(t, entries, "%s help lists no commands", tool)
		for _, entry := range entries {
			switch name := entry[1]; {
			case name == "help":
			case tool == pluginsTool && name != "version" && name != "autocomplete":
				toolOf["plugins "+name] = tool
			default:
				toolOf[name] = tool
			}
		}
	}
	return toolOf
}

// compareEnds compares what can be said of any output, and tells whether both have more to compare.
func (d *differences) compareEnds(subject string, rabbit, stow outcome) bool {
	d.t.Helper()
	if !d.compare(subject, "status", rabbit.status, stow.status) || rabbit.status != 0 {
		return false
	}
	amount := func(output string) string {
		switch {
		case output == "":
			return "empty"
		case strings.TrimSpace(output) == "":
			return "a blank line"
		}
		return "text"
	}
	return d.compare(subject, "output", amount(rabbit.output), amount(stow.output)) && amount(rabbit.output) == "text"
}

func (d *differences) compareText(subject, how string, rabbit, stow outcome) {
	d.t.Helper()
	if !d.compareEnds(subject, rabbit, stow) || how != "table" && how != "same" {
		return
	}
	there, here := strings.Split(rabbit.output, "\n"), strings.Split(stow.output, "\n")
	if !d.compare(subject, "first line", there[0], here[0]) || how != "same" {
		return
	}
	for _, line := range there {
		if !slices.Contains(here, line) {
			d.report(subject, "lacks the line %s", line)
		}
	}
	for _, line := range here {
		if !slices.Contains(there, line) {
			d.report(subject, "adds the line %s", line)
		}
	}
}

func (d *differences) compareDocuments(subject string, rabbit, stow outcome) {
	d.t.Helper()
	if d.compareEnds(subject, rabbit, stow) {
		d.compareJSON(subject, []byte(rabbit.output), []byte(stow.output))
	}
}

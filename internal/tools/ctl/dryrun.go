package ctl

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/preview"
)

// A dry run is the real command, whose client asks for the preview of each request that would
// change something. So it has the same checks and the same exit statuses.

const dryRunFlag = "dry-run"

// previewedCommands take --dry-run. Each of their requests has a preview.
var previewedCommands = []string{
	"alter_queue", "alter_exchange", "purge_queue", "delete_queue",
	"set_policy", "clear_policy", "set_operator_policy", "clear_operator_policy",
	"set_parameter", "clear_parameter", "clear_global_parameter", "delete_shovel",
	"delete_vhost", "clear_vhost_limits", "clear_user_limits",
	"delete_user", "clear_password", "set_user_tags",
	"set_permissions", "set_permissions_globally", "clear_permissions", "set_topic_permissions", "clear_topic_permissions",
	"close_connection", "close_all_connections", "close_all_user_connections", "forget_cluster_node",
}

func (cmd *command) isPreviewed() bool { return slices.Contains(previewedCommands, cmd.name) }

func declareDryRun(f *pflag.FlagSet) {
	f.Bool(dryRunFlag, false, "show what it would change and what would be lost, and change nothing")
}

// runOrPreview runs a command, or shows what it would do.
func (c *call) runOrPreview(cmd *command) error {
	if !cmd.isPreviewed() || !c.isSet(dryRunFlag) {
		return cmd.run(c)
	}
	// The first release answers a preview with 404, which would pass for an object that is not there, with nothing to lose.
	if c.isFirstRelease() {
		return failf(statusUnavailable, "The broker runs an older release than this tool, which has no dry run of %s.", cmd.name)
	}
	// What the command prints would say that it has been done.
	out := c.out
	c.out, c.preview = bufio.NewWriter(io.Discard), preview.Nothing()
	err := cmd.run(c)
	found := c.preview
	c.out, c.preview = out, nil
	switch {
	case err != nil:
		return err
	case c.formatter == formatJSON:
		c.printJSON(mustJSON(found))
	default:
		c.printPreview(found)
		c.banner("Dry run: nothing was changed.")
	}
	return nil
}

// asPreview returns the target of a request's dry run.
func asPreview(target string) string {
	separator := "?"
	if strings.Contains(target, "?") {
		separator = "&"
	}
	return mgmtapi.PreviewPrefix + strings.TrimPrefix(target, "/api/") + separator + "dry_run=true"
}

func (c *client) addPreview(answer []byte) error {
	var one preview.Preview
	if err := json.Unmarshal(answer, &one); err != nil {
		return fmt.Errorf("read the preview: %w", err)
	}
	c.preview.Add(&one)
	return nil
}

func (c *call) printPreview(p *preview.Preview) {
	for _, change := range p.Changes {
		c.say("%s %s", change.Action, change.String())
		if change.Action == preview.Update {
			c.printValues(change.Values)
		}
	}
	for i := range p.Queues {
		q := &p.Queues[i]
		c.say("%s: %s%s", q.String(), string(q.Effect), describeLosses(&q.Losses))
		c.printValues(q.Values)
	}
	c.printUnlisted(p.QueueCount-len(p.Queues), "queues")
	for _, d := range p.Dependents {
		c.say("%s %s", d.String(), d.Effect)
	}
	c.printUnlisted(p.DependentCount-len(p.Dependents), "dependents")
	for _, k := range p.Consumers {
		c.say("%d consumer(s) of queue \"%s\" cut off: user \"%s\" from %s", k.Count, k.Queue, k.User, k.From)
	}
	for _, sentence := range p.Consequences {
		c.say("%s", sentence)
	}
}

func (c *call) printUnlisted(count int, what string) {
	if count > 0 {
		c.say("... and %d more %s", count, what)
	}
}

func describeLosses(l *preview.Losses) (text string) {
	for _, part := range []struct {
		count int64
		words string
	}{{l.Lost, "lost"}, {l.RetainedLost, "retained destroyed"}, {l.DeadLettered, "dead-lettered"}, {l.AtRisk, "at risk"}} {
		if part.count > 0 {
			text += fmt.Sprintf(", %d %s", part.count, part.words)
		}
	}
	if l.MayBeMore {
		text += ", not all counted"
	}
	return text
}

func (c *call) printValues(v preview.Values) {
	before, after := rowOfTable(v.Old), rowOfTable(v.New)
	var names []string
	for _, f := range slices.Concat(v.Old, v.New) {
		names = append(names, f.Name)
	}
	slices.Sort(names)
	shown := func(value json.RawMessage) string {
		if value == nil {
			return "(none)"
		}
		return string(value)
	}
	for _, name := range slices.Compact(names) {
		c.say("  %s: %s -> %s", name, shown(before[name]), shown(after[name]))
	}
}

func rowOfTable(t amqp.Table) (r row) {
	_ = json.Unmarshal(mustJSON(t), &r) // a table encodes as an object
	return r
}

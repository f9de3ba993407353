package ctl

import (
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/model/durability"
)

// statusFindings is apart from the statuses of a check that could not be made.
const statusFindings = 1

var durabilityCommand = command{
	name: "check_durability", run: checkDurability,
	summary: "Check that a restart or a crash would lose no messages.\n\n" +
		"It covers all virtual hosts, or the one of -p. The exit status is 0 if it passes, 1 if there are\n" +
		"findings, and 64 or more if the check could not be made in full",
	flags: func(f *pflag.FlagSet) {
		f.StringArray("accept", nil, "do not fail on this `ID` or kind of finding; * stands for any text (repeatable)")
		f.StringArray("accept-file", nil, "the same for each line of `FILE`, in which # starts a comment (repeatable)")
		f.String("within", durability.DefaultWindow.String(), "count the traffic of the last `TIME`, such as 90s or 24h")
	},
}

func checkDurability(c *call) error {
	known, err := c.acceptance()
	if err != nil {
		return err
	}
	if _, err := durability.ParseWindow(c.text("within")); err != nil {
		return usagef("--%v", err)
	}
	target := path("durability")
	if c.flags.Changed("vhost") {
		if err := c.needVHost(c.vhost); err != nil {
			return err
		}
		target = path("durability", c.vhost)
	}
	report, err := get[durability.Report](c, target+"?within="+url.QueryEscape(c.text("within")))
	if err != nil {
		return err
	}
	for _, entry := range report.Accept(known) {
		if !c.isQuiet() {
			c.warn("no finding matches the accepted " + entry)
		}
	}
	if err := c.printFindings(&report); err != nil {
		return err
	}
	switch {
	case len(report.Unreachable) > 0:
		return failf(statusUnavailable, "The check is incomplete, because these nodes did not answer: %s", strings.Join(report.Unreachable, ", "))
	case !report.Passed:
		return failf(statusFindings, "%d durability finding(s), and %d accepted. Apply each remedy, or accept a finding with --accept ID",
			len(report.Findings), len(report.Accepted))
	}
	c.banner("Durability check passed, with %d accepted finding(s)", len(report.Accepted))
	return nil
}

func (c *call) acceptance() (*durability.Acceptance, error) {
	known := new(durability.Acceptance)
	entries, _ := c.flags.GetStringArray("accept") // both flags are declared
	files, _ := c.flags.GetStringArray("accept-file")
	if err := known.Add(strings.Join(entries, " ")); err != nil {
		return nil, usagef("%v", err)
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, failf(statusData, "%v", err)
		}
		if err := known.AddFile(data); err != nil {
			return nil, failf(statusData, "%s: %v", file, err)
		}
	}
	return known, nil
}

func (c *call) printFindings(report *durability.Report) error {
	switch c.formatter {
	case formatJSON:
		c.printJSON(mustJSON(report))
	case formatCSV:
		var rows []row
		for _, f := range report.Findings {
			rows = append(rows, row{
				"id": mustJSON(f.ID), "vhost": mustJSON(f.VHost), "name": mustJSON(f.Name),
				"problem": mustJSON(f.Problem), "remedy": mustJSON(f.Remedy),
			})
		}
		return c.printRows(columnsOf("id vhost name problem remedy"), rows)
	default:
		for _, f := range report.Findings {
			c.say("%s\n  Problem:   In vhost '%s', %s.", f.ID, f.VHost, f.Problem)
			if !f.LastSeen.IsZero() {
				c.say("  Last seen: %s", f.LastSeen.Format(time.RFC3339))
			}
			for _, client := range f.Clients {
				c.say("  Client:    %s", client.String())
			}
			c.say("  Remedy:    %s\n", f.Remedy)
		}
	}
	return nil
}

package ctl

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/mgmtapi"
)

var replayCommand = command{
	name: "replay_queue", usage: "QUEUE", timeout: noTimeout, run: inVHost(replayQueue),
	summary: "Put copies of a queue's retained messages at its end, in their first order.\n\n" +
		"There is no timeout unless one is given. It exits with 65 if any that match were left out",
	flags: func(f *pflag.FlagSet) {
		f.String("since", "", "those that ended from `WHEN` on: 2026-03-01T12:00:00Z, or how long ago, such as 1h or 7D")
		f.String("until", "", "and no later than `WHEN`")
		f.String("state", "", "only those that ended in `STATES`, with commas between: acked, dead_lettered, expired, purged, removed or dropped")
		f.String("search", "", "only those that have `TEXT` in a property, a header or the body")
		f.String("id", "", "only the message that browse_queue shows with this `ID`, which needs no --since")
		f.String("to", "", "put them in `QUEUE` instead")
		f.String("rate", "", "at most `N` messages a second")
		f.Bool(dryRunFlag, false, "count them, and change nothing")
		f.String("resume", "", "carry on with the replay that printed `TOKEN` when it stopped")
	},
}

func (c *call) replayRequest() (r mgmtapi.ReplayRequest, _ error) {
	given := func(flag string) *string {
		if !c.flags.Changed(flag) {
			return nil
		}
		return new(c.text(flag))
	}
	since, badSince := c.when("since")
	until, badUntil := c.when("until")
	r = mgmtapi.ReplayRequest{
		Since: since, Until: until, State: given("state"), Search: given("search"), ID: given("id"), To: given("to"),
		Resume: given("resume"), DryRun: c.isSet(dryRunFlag), Progress: true,
	}
	if !c.flags.Changed("since") && r.ID == nil && r.Resume == nil {
		return r, usagef("say how far back to go with --since, such as --since 1h")
	}
	if c.flags.Changed("rate") {
		rate, err := strconv.ParseInt(c.text("rate"), 10, 64)
		if err != nil || rate <= 0 {
			return r, usagef("the rate must be a positive number of messages a second")
		}
		r.Rate = &rate
	}
	return r, cmp.Or(badSince, badUntil)
}

func replayQueue(c *call) error {
	request, err := c.replayRequest()
	if err != nil {
		return err
	}
	defer c.endAtSignal()() // so that the user hears how to carry on
	c.banner("Replaying queue '%s' in vhost '%s' ...", c.args[0], c.vhost)
	answer, err := c.open(http.MethodPost, path("queues", c.vhost, c.args[0], "replay"), nil, mustJSON(request))
	if err != nil {
		return explainMessageRefusal(err)
	}
	defer answer.Body.Close()
	last, err := c.followReplay(answer.Body)
	if last == nil {
		return err
	}
	c.printReplay(last)
	var hint string
	if last.Resume != "" {
		hint = "\nTo carry on, run replay_queue on the same queue with --resume " + last.Resume
	}
	switch left := last.NotPermitted + last.Damaged + last.Gone; {
	case err != nil:
		return &failure{statusUnavailable, sprintf("The replay was cut off, and may have come one step further: %s", err.Error()) + hint}
	case last.Error != "":
		return &failure{statusData, sprintf("The replay has stopped: %s", last.Reason) + hint}
	case left > 0:
		return failf(statusData, "%d of the messages cannot be replayed", left)
	case request.ID != nil && last.Replayed == 0:
		return failf(statusData, "No retained message matches that id")
	}
	return nil
}

// followReplay shows the progress, and returns the last that it has heard of, or nil.
func (c *call) followReplay(lines io.Reader) (last *mgmtapi.Replay, _ error) {
	meter := c.newMeter("Looked at")
	defer meter.End()
	_ = c.out.Flush() // the banner comes first, and a failure is reported at the end
	for decoder := json.NewDecoder(lines); last == nil || !last.Done && last.Error == ""; {
		next := new(mgmtapi.Replay)
		if err := decoder.Decode(next); err != nil {
			return last, cmp.Or(c.ctx.Err(), fmt.Errorf("the answer has ended early: %w", err))
		}
		last = next
		meter.Show(uint64(last.Scanned), uint64(last.Total))
	}
	return last, nil
}

func (c *call) printReplay(r *mgmtapi.Replay) {
	if c.formatter == formatJSON {
		c.printJSON(mustJSON(r))
		return
	}
	if r.DryRun {
		c.say("Would replay to '%s': %d", r.To, r.Replayed)
	} else {
		c.say("Replayed to '%s': %d", r.To, r.Replayed)
	}
	for _, state := range slices.Sorted(maps.Keys(r.States)) {
		c.say("  %s: %d", state, r.States[state])
	}
	if r.NoRoom > 0 {
		c.say("Of those, beyond the room that the queue has now: %d", r.NoRoom)
	}
	if r.NotPermitted > 0 {
		c.say("Left out, not permitted: %d", r.NotPermitted)
	}
	if r.Gone > 0 {
		c.say("Left out, no longer retained: %d", r.Gone)
	}
	if r.Damaged > 0 {
		c.say("Left out, unreadable: %d", r.Damaged)
	}
}

package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/stowmq/stowmq/internal/backup"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/tools/terminal"
)

const survivorCaveat = `Whatever the other nodes confirmed without this one is missing: messages, acks, and changes of
definitions, users and permissions. That is all since it stopped or was cut off, and perhaps the
last moments before. All that it had synced is kept, even what no publisher was told of.
`

// describeGaps says, in whole lines, what a stopped broker's data may lack, and what it holds under no name of its own.
func describeGaps(stopped *backup.Stopped) string {
	out, counts, survivor := new(strings.Builder), stopped.Messages(), cmp.Or(stopped.Survivor, new(cluster.Survivor))
	say := func(format string, args ...any) { fmt.Fprintln(out, terminal.Printable(fmt.Sprintf(format, args...))) }
	for _, owner := range stopped.Definitions {
		count, gap := counts[owner.Key()], survivor.Gaps[owner.Key()]
		others := cmp.Or(strings.Join(gap.Nodes, ", "), "no other node")
		switch q, _ := owner.(*topology.Queue); {
		case gap.Kind == cluster.NoCopy:
			say("Missing: all messages of %s, which were on %s", nameOwner(owner), others)
		case gap.Kind == cluster.DamagedReplica:
			say("Damaged: %d message(s) are left of this node's replica of %s, which was also on %s", count, nameOwner(owner), others)
		case gap.Kind == cluster.Replica:
			say("May be behind: %d message(s) in this node's replica of %s, which was also on %s", count, nameOwner(owner), others)
		case q != nil && strings.HasPrefix(q.Name, broker.RecoveredPrefix):
			say("Recovered: %d message(s) of a queue that is unknown or was being deleted, as %s", count, q)
		}
	}
	if survivor.HasDamagedDefinitions {
		say("Damaged: the latest changes of the definitions cannot be read")
	}
	if stopped.Survivor != nil {
		out.WriteString(survivorCaveat)
	}
	return out.String()
}

func nameOwner(owner topology.Record) string {
	switch owner := owner.(type) {
	case *topology.Exchange:
		return "the history of " + owner.String()
	case *topology.Queue:
		if owner.IsHolding() {
			return "the delayed " + (&topology.Exchange{VHost: owner.VHost, Name: owner.HoldsFor}).String()
		}
	}
	return fmt.Sprint(owner)
}

package policy

import (
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
)

const (
	defaultCopies     = 3
	groupSizeArgument = "x-quorum-initial-group-size"
)

// Copies is how many nodes of a cluster should hold a queue, if it has that many.
type Copies struct {
	Count int64
	// Nodes names some that must be among them.
	Nodes []string
}

// IsForMirroring tells whether a policy key is one that Mirrors reads, or one
// that asks for what replication does anyway.
func IsForMirroring(key string) bool {
	return slices.Contains([]string{"ha-mode", "ha-params", "ha-sync-mode"}, key)
}

// AsksForGroupSize tells whether a quorum queue's arguments name the number of its members.
func AsksForGroupSize(args amqp.Table) bool {
	_, asks := args.Get(groupSizeArgument)
	return asks
}

// InitialGroup returns the copies that a new quorum queue asks for.
func InitialGroup(args amqp.Table) Copies {
	return Copies{Count: intOr(args, groupSizeArgument, defaultCopies)}
}

// Mirrors returns the copies that ha-mode asks for. Their count is odd, since
// an even one survives no more failures than the odd one below it.
func Mirrors(applied Applied) Copies {
	copies := Copies{Count: 1}
	switch mode, _ := text(applied.Definition, "ha-mode"); mode {
	case "all":
		copies.Count = maxInt
	case "exactly":
		copies.Count = max(intOr(applied.Definition, "ha-params", defaultCopies), 1)
	case "nodes":
		params, _ := applied.Definition.Get("ha-params")
		names, _ := params.Array()
		for _, name := range names {
			copies.Nodes = append(copies.Nodes, name.String())
		}
		copies.Count = int64(len(names))
	}
	copies.Count |= 1
	return copies
}

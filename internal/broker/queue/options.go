package queue

import (
	"hash/maphash"
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// optionsCache lets queues that are declared alike share their options, which never change.
// Each recipe has one slot, and takes it from any other. The zero value is empty.
type optionsCache [256]atomic.Pointer[cachedOptions]

type cachedOptions struct {
	recipe  recipe
	options *policy.QueueOptions
}

// recipe is all that options are worked out from. Its tables are as on the wire.
type recipe struct{ queueType, arguments, policy, operator, definition string }

var recipeSeed = maphash.MakeSeed()

func (c *optionsCache) get(def *topology.Queue, applied policy.Applied) *policy.QueueOptions {
	args := def.Arguments.Table()
	r := recipe{def.Type, string(args.AppendRaw(nil)), applied.Policy, applied.Operator, string(applied.Definition.AppendRaw(nil))}
	slot := &c[maphash.Comparable(recipeSeed, r)%uint64(len(c))]
	cached := slot.Load()
	if cached == nil || cached.recipe != r {
		cached = &cachedOptions{r, policy.ForQueue(def.Type, args, applied)}
		slot.Store(cached)
	}
	return cached.options
}

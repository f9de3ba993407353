package remote

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/await"
)

// After an import or a restart, thousands of queues elect their leaders at once. That takes time
// in proportion to their number, and asking after each five times a second would double it.
const (
	// crowdPause is added to each pause for every other search that is pausing.
	crowdPause = 100 * time.Microsecond
	// crowdShare is how many such searches it takes to double a publish's patience.
	crowdShare = 2000
)

// crowd counts a client's searches for a server that are between two tries.
type crowd struct{ pausing atomic.Int64 }

// join begins the pause after so many misses in a row, and returns its length. Unless that is 0, leave must follow.
func (c *crowd) join(misses int) time.Duration {
	delay := retryDelay(misses)
	if delay == 0 {
		return 0
	}
	return delay + time.Duration(c.pausing.Add(1)-1)*crowdPause
}

func (c *crowd) leave() { c.pausing.Add(-1) }

// pause waits after so many misses, and returns false if ctx ends first.
func (c *crowd) pause(ctx context.Context, misses int) bool {
	delay := c.join(misses)
	if delay > 0 {
		defer c.leave()
	}
	return await.Sleep(ctx, delay)
}

// grace returns how much longer than usual a publish may wait for a leader, having
// seen the crowd that it has. Only nodes that are busy get that, not those that are down.
func (f *forwarder) grace() time.Duration {
	c := f.proxy.client
	if f.misses == 0 {
		f.largestCrowd = 0
	}
	f.largestCrowd = max(f.largestCrowd, c.crowd.pausing.Load())
	if f.largestCrowd == 0 || !f.proxy.finder.majorityIsUp() {
		return 0
	}
	return c.patience / crowdShare * time.Duration(f.largestCrowd)
}

func (f *finder) majorityIsUp() bool {
	nodes, up := f.locate().Nodes, 0
	for _, node := range nodes {
		if f.network.Up(node) {
			up++
		}
	}
	return up > len(nodes)/2
}

package clustered

import (
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/stowmq/stowmq/internal/test/e2e/checker"
	"github.com/stowmq/stowmq/internal/test/soak"
)

// A seed fixes the faults and the clients' choices, but not how they interleave.
// STOWMQ_SEED runs one again.
func TestEveryFeatureThroughFaults(t *testing.T) {
	for _, seed := range soak.Seeds(t, 1, 250) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			w := startWorkload(startCluster(t), seed)
			w.awaitEveryFeature()
			for _, f := range scheduleFaults(seed) {
				t.Logf("%s: %s %s for %v", w.timeOf(time.Now()), f.name, nodeName(f.node), f.lasts)
				end := f.begin(w, f.node)
				time.Sleep(f.lasts)
				end()
				if f.recovers {
					w.awaitService()
				}
			}
			w.awaitService()
			w.drain()
			w.report(checker.Check(workloadQueues, w.history.Events()))
		})
	}
}

// A faultKind begins a fault at a node, and returns what ends it.
type faultKind struct {
	name  string
	begin func(w *workload, node int) (end func())
}

var (
	// Every schedule has each of these.
	commonFaults = []faultKind{
		{"kill", func(w *workload, node int) func() { return w.kill(node) }},
		{"pause", func(w *workload, node int) func() {
			w.nodes[node].Signal(syscall.SIGSTOP)
			return func() { w.nodes[node].Signal(syscall.SIGCONT) }
		}},
		{"isolate", func(w *workload, node int) func() {
			w.isolate(node)
			return func() { w.heal(node) }
		}},
	}
	// And one of these.
	rareFaults = []faultKind{
		{"kill all but", func(w *workload, node int) func() { return w.kill(others(node)...) }},
		{"kill all, first", func(w *workload, node int) func() { return w.kill(append([]int{node}, others(node)...)...) }},
		{"part the two beside", func(w *workload, node int) func() {
			a, b := others(node)[0], others(node)[1]
			w.relays[a][b].Silence()
			w.relays[b][a].Silence()
			return func() {
				w.relays[a][b].Heal()
				w.relays[b][a].Heal()
			}
		}},
	}
)

type fault struct {
	faultKind
	node  int
	lasts time.Duration
	// recovers says that the next fault waits until the clients are served again.
	recovers bool
}

func scheduleFaults(seed uint64) (faults []fault) {
	random := rand.New(rand.NewPCG(seed, 0))
	kinds := append([]faultKind{rareFaults[random.IntN(len(rareFaults))]}, commonFaults...)
	// Each node leads some of the queues at first, so each has a turn.
	nodes := random.Perm(size)
	for i, kind := range random.Perm(len(kinds)) {
		// The others notice a failure after about 1.5 s. Some faults end before that, and some during the election.
		lasts := time.Duration(1000+random.IntN(2500)) * time.Millisecond
		faults = append(faults, fault{kinds[kind], nodes[i%size], lasts, random.IntN(4) > 0})
	}
	return faults
}

func (w *workload) kill(nodes ...int) (restart func()) {
	for _, node := range nodes {
		w.addresses.set(node, nodeAddress{})
	}
	for _, node := range nodes {
		w.nodes[node].Kill()
	}
	return func() {
		w.start(nodes...)
		w.announce(nodes...)
	}
}

package simulation

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/scenario"
	"github.com/stowmq/stowmq/internal/test/soak"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

// story is one kind of work on the queue "q". Its steps are taken in a random
// order, each while publishers race with it, and then the books must balance.
type story struct {
	arguments amqp.Table
	// ttl, if not nil, gives some messages an expiration, and is their excuse for going.
	ttl   *reasons
	begin func(*balance)
	steps map[string]func(*balance)
	// end leaves every message that is left on its way to a queue in drained.
	end     func(*balance)
	drained []string
	ordered bool
}

// balance is one run of a story. Its steps run on the test's goroutine, one at a
// time, so it knows which of them each message can have met.
type balance struct {
	*story
	ledger
	t       *testing.T
	rng     *rand.Rand
	site    *scenario.Site
	cluster *clustertest.Cluster // nil for a lone broker
	client  *amqptest.Client
	senders []*sender
	step    string

	// queued is the first message that may still be in "q".
	queued int
	// reported adds up what purge-ok and delete-ok have said. With unreported, a
	// queue has taken messages with it that no answer counted.
	reported   scenario.Drops
	unreported bool
	mirrored   bool

	consumers [2]*standby
}

// race runs work under traffic. excuses are the reasons for which it may drop messages.
func (b *balance) race(excuses reasons, work func()) {
	b.t.Helper()
	first, stop := len(b.accounts), make(chan struct{})
	errs := make([]error, len(b.senders))
	var sending sync.WaitGroup
	for i, s := range b.senders {
		sending.Go(func() { errs[i] = s.send(&b.ledger, b.step, b.ttl, stop) })
	}
	func() {
		defer sending.Wait()
		defer close(stop)
		b.pause()
		work()
	}()
	require.NoError(b.t, cmp.Or(errs...))
	for _, a := range b.accounts[b.queued:first] {
		a.excuses |= excuses &^ unroutable // they had been routed
	}
	for _, a := range b.accounts[first:] {
		a.excuses |= excuses
	}
}

// raceAndAudit is race for work that drops messages. The books must balance after
// it, so that a complaint names the step at fault.
func (b *balance) raceAndAudit(excuses reasons, work func()) {
	b.t.Helper()
	b.race(excuses, work)
	b.audit()
	b.race(0, b.pause) // leaves a backlog for the next step
}

// audit drains the queues until the books balance.
func (b *balance) audit() {
	b.t.Helper()
	b.site.Await(func() error {
		for _, queue := range b.drained {
			b.drain(queue)
		}
		drops := b.site.Dropped()
		if err := cmp.Or(b.checkBalance(drops), b.checkReports(drops)); err != nil {
			return fmt.Errorf("after %q: %w", b.step, err)
		}
		return nil
	})
	if !b.mayRepeat {
		b.queued = len(b.accounts)
	}
}

func (b *balance) pause() { pauseUpTo(b.rng, 2*time.Millisecond) }

// declare makes "q", unreplicated again if it is a classic queue.
func (b *balance) declare() {
	b.t.Helper()
	if b.mirrored {
		b.site.Request(http.MethodDelete, "/api/policies/%2F/mirror", "")
		b.mirrored = false
	}
	b.client.Bind(b.site.Declare("q", b.arguments), "q", "amq.direct")
}

// convert has a policy replicate the queues, and may leave that to race with the next step.
func (b *balance) convert() {
	b.mirrored, b.mayRepeat = true, true
	b.race(0, func() {
		b.site.Request(http.MethodPut, "/api/policies/%2F/mirror", `{"pattern": "^(q|dead)$", "definition": {"ha-mode": "all"}}`)
		if b.rng.IntN(2) == 0 {
			b.cluster.Await("the queue is replicated", func() bool { return b.cluster.Queue("q").Replicated })
		}
	})
}

// answerSome gets a few messages from "q", and has answer deal with each.
func (b *balance) answerSome(answer func(*amqp.Delivery)) (count int) {
	b.t.Helper()
	for range 1 + b.rng.IntN(20) {
		d, ok, err := b.client.Get("q", false)
		require.NoError(b.t, err)
		if ok {
			count++
			answer(&d)
		}
	}
	b.client.Depth("q") // follows the answers
	return count
}

func (b *balance) ack(d *amqp.Delivery) {
	b.t.Helper()
	require.NoError(b.t, cmp.Or(b.take(d.Body), d.Ack(false)))
}

func (b *balance) drain(queue string) {
	b.t.Helper()
	deliveries := b.client.Drain(queue)
	for i := range deliveries {
		require.NoError(b.t, b.take(deliveries[i].Body))
	}
	b.client.Depth(queue) // follows their acks
}

// deleteIfEmpty tells whether the queue has gone.
func (b *balance) deleteIfEmpty(queue string) bool {
	b.t.Helper()
	count, err := b.client.QueueDelete(queue, false, true, false)
	if err != nil {
		require.ErrorContains(b.t, err, "not empty")
		b.client = b.client.Sibling()
	}
	require.Zero(b.t, count)
	return err == nil
}

// checkReports compares the counters with what clients were told.
func (b *balance) checkReports(drops scenario.Drops) error {
	for _, reason := range []string{"purged", "queue_deleted"} {
		mayBeMore := reason == "queue_deleted" && (b.unreported || b.mayRepeat)
		if got, want := drops[reason], b.reported[reason]; got < want || got > want && !mayBeMore {
			return fmt.Errorf("%d messages are counted as %s, and the answers to clients add up to %d", got, reason, want)
		}
	}
	return nil
}

// run takes each step a number of times.
func (b *balance) run(times int) {
	steps := maps.Clone(b.steps)
	if b.cluster != nil && b.site.QueueType == "classic" {
		steps["convert"] = (*balance).convert
	}
	names := slices.Repeat(slices.Sorted(maps.Keys(steps)), times)
	b.rng.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	b.t.Logf("steps: %q", names)

	b.declare()
	if b.begin != nil {
		b.begin(b)
	}
	for _, b.step = range names {
		steps[b.step](b)
	}
	if b.end != nil {
		b.end(b)
	}
	b.step = "the last step"
	b.audit()
	if b.ordered {
		require.NoError(b.t, b.checkOrder())
	}
	b.t.Logf("%d published, %d consumed, dropped: %v", len(b.accounts), len(b.firstTaken), b.site.Dropped())
}

// playStories runs every story for each seed. STOWMQ_SEED repeats one.
func playStories(t *testing.T, seeds []uint64, times int, c *clustertest.Cluster, nodes ...*servertest.Broker) {
	for _, seed := range seeds {
		scenarios := map[string]scenario.Scenario{}
		for name, s := range stories {
			scenarios[name] = func(t *testing.T, site *scenario.Site) {
				rng := rand.New(rand.NewPCG(seed, 0))
				b := &balance{
					story: s, t: t, rng: rng, site: site, cluster: c,
					client: site.Dial(rng.IntN(3)), senders: newSenders(site, rng), reported: scenario.Drops{},
				}
				b.run(times)
			}
		}
		queueType := []string{"classic", "quorum", "classic"}[seed%3]
		if !t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { scenario.Play(t, scenarios, queueType, nodes...) }) {
			return
		}
	}
}

func TestSimulationOfTheBalance(t *testing.T) {
	t.Parallel()
	playStories(t, soak.Seeds(t, 3, 50), 3, nil, serveFrom(t, memfs.New(1)))
}

func TestSimulationOfTheBalanceOnThreeNodes(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3, clustertest.Disks{}.Use, func(s *server.Server) { s.Logger = slog.New(slog.DiscardHandler) })
	playStories(t, soak.Seeds(t, 2, 200), 1, c, c.Nodes[0].Broker, c.Nodes[1].Broker, c.Nodes[2].Broker)
}

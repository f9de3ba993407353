package replica

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/cluster/consensus/simnet"
	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/lazyqueue"
)

var errLost = errors.New("a confirmed message is lost")

const (
	backoff = 3 * time.Second // outlasts an election
	// Only the latest messages are sent again, so that their ids are still among those kept.
	resendable, keptIDs = 24, 64
)

// fate is what the clients know of one message.
type fate struct {
	queue                     *testQueue
	forwarder                 uint64 // 0 unless its batch is stamped
	sends, outcomes, refusals int
	confirmed                 bool
	deliveredIn               uint64 // the earliest term, or 0
	acked                     bool
	settledIn                 uint64    // the term in which a flush vouched for its ack, or 0
	requeuedIn                uint64    // likewise for its latest requeue
	notBefore                 time.Time // by that requeue
}

func (f *fate) refused() bool { return f.refusals == f.sends }

// client publishes to, and takes from, one Leader, even a stale one.
type client struct {
	reading, replacing atomic.Bool
	held               []delivery
	lastConfirmed      uint64
}

type simulation struct {
	*cluster
	random     *rand.Rand
	clients    map[*Leader]*client
	forwarders map[*testQueue]*simForwarder
	holding    *testQueue // has no consumers, and is reordered as a delayed exchange's is
	harmed     bool       // a disk has been damaged or lost, which only one may be

	fatesMu sync.Mutex
	fates   []*fate // by id
	tally   tally
}

type tally struct {
	confirmed, failed, delivered, terms, moves, snapshots, rebuilt int
	duplicates, fullJournals, inheritedWaits, replaced             int
	undecided, answeredAgain                                       int
}

func simulate(t *testing.T, seed uint64, earlySyncs bool, total *tally) (err error) {
	synctest.Test(t, func(*testing.T) {
		s := &simulation{
			cluster: newCluster(seed, 3+2*int(seed%2)), random: rand.New(rand.NewPCG(seed, 1)),
			clients: map[*Leader]*client{}, forwarders: map[*testQueue]*simForwarder{}, tally: *total,
		}
		s.run(earlySyncs)
		s.Close()
		s.checkOutcomes()
		s.tally.snapshots += int(s.Snapshots.Load())
		s.tally.rebuilt += s.rebuilt
		s.tally.duplicates += int(s.duplicates.Load())
		*total, err = s.tally, s.err()
	})
	return err
}

func (s *simulation) run(earlySyncs bool) {
	s.SetWeather(simnet.Weather{Delay: 2 * time.Millisecond, Sync: 10 * time.Millisecond})
	s.startAll()
	retrying := s.declare(0, []uint32{1, 2, 3, 4, 5}[:len(s.Nodes)]...)
	retrying.settings.Backoff = lazyqueue.Backoff{Min: backoff.Milliseconds(), Max: backoff.Milliseconds(), Returned: true}
	limited := s.declare(2, 3, 2, 1)
	limited.settings.Overflow, limited.settings.MaxLength = lazyqueue.RejectPublish, 40
	limited.settings.DeliveryLimit = 1 << 30
	limited.deduplication = dedup.Settings{TTL: 24 * time.Hour, Size: keptIDs}
	s.holding = s.declare(0, 2, 3, 1)
	for _, q := range s.queues {
		s.forwarders[q] = &simForwarder{id: 1}
	}

	if earlySyncs {
		s.cutPowerAfterEarlySyncs()
	} else {
		for range 400 {
			s.step()
			if s.random.IntN(8) == 0 {
				s.disturb()
			}
		}
	}
	s.Heal()
	// A follower that has forgotten what it vouched for refuses its leader without
	// end. If that took no time, the clock would stop.
	s.SetWeather(simnet.Weather{Delay: 20 * time.Millisecond})
	s.startAll()
	for _, q := range s.queues {
		s.finishForwarding(q)
		s.checkQueue(q)
		s.tally.terms += len(q.leaders)
	}
}

func (s *simulation) step() {
	s.reconcile()
	for _, q := range s.queues {
		for _, n := range s.Nodes {
			if r := q.replicas[n.Number]; r != nil {
				s.work(q, r.Serving())
			}
		}
	}
	time.Sleep(time.Duration(s.random.Int64N(int64(time.Millisecond << s.random.IntN(10)))))
}

// cutPowerAfterEarlySyncs lets the disks lie only briefly. A lie about a segment's
// seal leaves a store that does not open, which hides what its queues have lost.
func (s *simulation) cutPowerAfterEarlySyncs() {
	for range 100 {
		s.step()
	}
	s.SetWeather(simnet.Weather{Delay: 2 * time.Millisecond, Sync: 10 * time.Millisecond, EarlySyncs: true})
	for range 4 {
		s.step()
	}
	s.cutPower(memfs.KeepNone, s.Nodes...)
}

func (s *simulation) disturb() {
	n := s.Nodes[s.random.IntN(len(s.Nodes))]
	q := s.queues[s.random.IntN(len(s.queues))]
	survival := memfs.Survival(s.random.IntN(3))
	switch s.random.IntN(20) {
	case 0, 1:
		s.cutPower(survival, n)
	case 2:
		s.cutPower(survival, s.Nodes...)
		s.startAll()
	case 3, 4, 5:
		s.startAll()
	case 6:
		time.Sleep(3 * time.Second) // long enough to come to rest
	case 7, 8:
		if l := q.leader(); l != nil {
			l.replica.HandOver(q.desired[s.random.IntN(len(q.desired))])
		}
	case 9, 10:
		s.moveMember(q, n.Number)
	case 11:
		s.harm(n)
	default:
		s.Disturb(s.random)
	}
}

// moveMember adds a member on a node, or removes it, or moves one there. Three always remain.
func (s *simulation) moveMember(q *testQueue, node uint32) {
	if l := q.leader(); l == nil || !q.hasDesiredMembers(l.replica.Group().Status()) {
		return
	}
	switch i := slices.Index(q.desired, q.desiredOn(node)); {
	case i < 0 && s.random.IntN(2) == 0:
		q.desired = append(q.desired, s.newReplicaID(node))
	case i < 0:
		q.desired[s.random.IntN(len(q.desired))] = s.newReplicaID(node)
	case len(q.desired) > 3:
		q.desired = slices.Delete(q.desired, i, i+1)
	default:
		return
	}
	s.tally.moves++
}

func (s *simulation) harm(n *simnet.Node) {
	if s.harmed || n.Host == nil {
		return
	}
	s.harmed = true
	if s.random.IntN(3) > 0 {
		s.corrupt(n)
		return
	}
	s.cutPower(memfs.KeepNone, n)
	s.wipe(n)
}

func (s *simulation) work(q *testQueue, l *Leader) {
	if l == nil {
		return
	}
	c := s.clients[l]
	if c == nil {
		c = new(client)
		s.clients[l] = c
	}
	s.forward(q, l)
	if q == s.holding {
		switch s.random.IntN(4) {
		case 0:
			s.publish(q, l, c)
		case 1:
			s.replace(l, c)
		}
		return
	}
	for range s.random.IntN(3) {
		s.publish(q, l, c)
	}
	if s.random.IntN(2) == 0 {
		s.consume(q, l, c)
	}
}

func (s *simulation) publish(q *testQueue, l *Leader, c *client) {
	messages, fates := make([]codec.Message, 1+s.random.IntN(4)), []*fate(nil)
	s.fatesMu.Lock()
	first := uint64(len(s.fates))
	for i := range messages {
		size := s.random.IntN(200)
		if s.random.IntN(100) == 0 {
			size = s.random.IntN(300 << 10)
		}
		id := len(s.fates) - 1 - s.random.IntN(resendable)
		if id < 0 || s.fates[id].queue != q || s.fates[id].forwarder != 0 || !q.deduplication.On() {
			id, s.fates = len(s.fates), append(s.fates, &fate{queue: q})
		}
		s.fates[id].sends++
		messages[i], fates = newMessage(uint64(id), size, uint8(s.random.IntN(4))), append(fates, s.fates[id])
	}
	s.fatesMu.Unlock()

	done := func(refused []int, err error) {
		s.fatesMu.Lock()
		defer s.fatesMu.Unlock()
		for i, f := range fates {
			f.outcomes++
			if slices.Contains(refused, i) {
				f.refusals++
			} else if err == nil {
				f.confirmed = true
			}
		}
		if err == nil && first < c.lastConfirmed {
			s.failf("message %d was confirmed after %d", first, c.lastConfirmed)
		} else if err == nil {
			c.lastConfirmed = first
		}
	}
	if !l.Publish(remote.Stamp{}, messages, done) {
		done(nil, consensus.ErrNotLeader)
	}
}

// replace moves the first few messages to the end. Unless that is atomic, some are lost or doubled.
func (s *simulation) replace(l *Leader, c *client) {
	if c.replacing.Load() {
		return
	}
	state := l.streams[0].State()
	first, found := state.Live.First()
	if !found {
		return
	}
	reader := store.NewReader()
	defer reader.Close()
	var messages []codec.Message
	var size int64
	for seq := first; seq < first+8 && state.Live.Contains(seq); seq++ {
		e, err := reader.Read(l.streams[0], seq)
		if err != nil {
			l.Core().SkipUnreadable(seq, err)
			return
		}
		messages = append(messages, codec.Message{Route: bytes.Clone(e.Route), Props: bytes.Clone(e.Props), Body: bytes.Clone(e.Body), TTL: e.TTL})
		size += int64(len(e.Body))
	}
	var b store.Batch
	l.Core().Discard(&b, first, uint64(len(messages)), size)
	c.replacing.Store(true)
	l.Replace(messages, &b, func(err error) { c.replacing.Store(err != nil) })
	s.tally.replaced++
}

func (s *simulation) consume(q *testQueue, l *Leader, c *client) {
	if !c.reading.Load() {
		l.Core().AnnounceReader()
		l.Flush(func(err error) { c.reading.Store(err == nil) })
		return
	}
	for range s.random.IntN(10) {
		if d, err := tryGet(l, store.NewSignal()); err == nil {
			s.checkDelivery(q, l, d)
			c.held = append(c.held, d)
		}
	}
	var acked, waiting []*fate
	notBefore := time.Now().Add(backoff)
	c.held = slices.DeleteFunc(c.held, func(d delivery) bool {
		switch s.random.IntN(4) {
		case 0:
			return false
		case 1:
			// A core that is retired ignores a requeue.
			answer(l, lazyqueue.Requeue, d)
			if q.settings.Backoff.Returned && l.replica.Serving() == l {
				waiting = append(waiting, s.fates[d.id])
			}
		default:
			acked = append(acked, s.fates[d.id])
			s.fates[d.id].acked = true
			answer(l, lazyqueue.Ack, d)
		}
		return true
	})
	l.Flush(func(err error) {
		if err != nil {
			return
		}
		s.fatesMu.Lock()
		defer s.fatesMu.Unlock()
		for _, f := range acked {
			f.settledIn = l.term
		}
		for _, f := range waiting {
			f.requeuedIn, f.notBefore = l.term, notBefore
		}
	})
}

func (s *simulation) checkDelivery(q *testQueue, l *Leader, d delivery) {
	s.fatesMu.Lock()
	defer s.fatesMu.Unlock()
	s.tally.delivered++
	f := s.fates[d.id]
	if f.requeuedIn != 0 && f.requeuedIn < l.term {
		s.tally.inheritedWaits++
	}
	switch {
	case !d.intact || f.queue != q || f.refused():
		s.failf("queue %d delivered message %d, which it was not given", q.id, d.id)
	case f.settledIn != 0 && f.settledIn <= l.term:
		s.failf("message %d came back after its ack was committed", d.id)
	case f.requeuedIn <= l.term && time.Now().Before(f.notBefore):
		s.failf("message %d was retried %v early", d.id, time.Until(f.notBefore))
	case f.deliveredIn != 0 && f.deliveredIn <= l.term && !d.redelivered:
		s.failf("message %d was delivered again, and not marked so", d.id)
	case f.deliveredIn == 0 || l.term < f.deliveredIn:
		f.deliveredIn = l.term
	}
}

// checkQueue waits for a queue to settle, and compares its replicas with each other and with what clients were told.
func (s *simulation) checkQueue(q *testQueue) {
	var copies []contents
	if !s.until(func() bool {
		copies = nil
		if !q.settled() {
			return false
		}
		for _, r := range q.replicas {
			c, err := contentsOf(r)
			if err != nil {
				r.Group().Fail(err) // damage that it had no cause to read
				return false
			}
			copies = append(copies, c)
		}
		return true
	}) {
		s.failf("it has not settled: %v", q)
		return
	}
	if slices.ContainsFunc(copies, func(c contents) bool { return !reflect.DeepEqual(c, copies[0]) }) {
		s.failf("the replicas differ: %v", q)
	}

	s.fatesMu.Lock()
	defer s.fatesMu.Unlock()
	if kept := len(copies[0].ids); kept > q.deduplication.Size {
		s.failf("queue %d keeps %d ids", q.id, kept)
	} else if kept == keptIDs {
		s.tally.fullJournals++
	}
	if q != s.holding {
		s.checkForwardedOrder(copies[0].messages)
	}
	present := map[uint64]bool{}
	for _, m := range copies[0].messages {
		if f := s.fates[m.id]; present[m.id] || f.queue != q || f.refused() || f.settledIn != 0 {
			s.failf("queue %d should not have message %d at seq %d", q.id, m.id, m.seq)
		}
		present[m.id] = true
	}
	for id, f := range s.fates {
		switch {
		case f.queue != q || f.acked || present[uint64(id)]:
		case f.confirmed:
			s.failf("%w: %d", errLost, id)
		case f.deliveredIn != 0:
			s.failf("message %d was delivered and then undone", id)
		}
	}
}

func (s *simulation) checkOutcomes() {
	for id, f := range s.fates {
		switch {
		case f.outcomes != f.sends:
			s.failf("message %d had %d outcomes of %d sends", id, f.outcomes, f.sends)
		case f.confirmed:
			s.tally.confirmed++
		default:
			s.tally.failed++
		}
	}
}

func TestSimulation(t *testing.T) {
	var total tally
	seeds := simnet.Seeds(t, 24)
	for seed := range seeds {
		require.NoError(t, simulate(t, seed, false, &total), "seed %d", seed)
	}
	t.Logf("%d seeds: %+v", seeds, total)
	if seeds >= 20 {
		require.Positive(t, min(total.confirmed, total.failed, total.delivered, total.moves, total.snapshots, total.rebuilt))
		require.Positive(t, min(total.duplicates, total.fullJournals, total.inheritedWaits, total.replaced, total.undecided, total.answeredAgain))
	}
}

// Nodes that answer before they have synced have to be found out, and by the loss of a confirmed message.
func TestSimulationFindsAnswersBeforeTheSync(t *testing.T) {
	for seed := range uint64(200) {
		if errors.Is(simulate(t, seed, true, new(tally)), errLost) {
			t.Logf("found with seed %d", seed)
			return
		}
	}
	t.Fatal("no seed lost a message")
}

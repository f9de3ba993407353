package simulation

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/stowmq/stowmq/confirm"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/test/soak"
	"github.com/stowmq/stowmq/internal/vfs"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/lazyqueue"
)

const (
	vhost        = "/"
	livesPerSeed = 5
	stepsPerLife = 80
	patience     = time.Minute
)

// simulation is one data directory, through several lives that end in faults.
type simulation struct {
	rng     *rand.Rand
	disk    *memfs.FS
	wrap    func(vfs.FS) vfs.FS
	storage store.Options
	serial  int
	// versions are the states that a restart may find, oldest first.
	versions []version
	tally    *tally
}

type version struct {
	*model
	// ticket, once durable, rules out the versions before this one.
	ticket store.Ticket
}

const noTicket store.Ticket = math.MaxUint64

// tally shows that the workload reaches what it is meant to.
type tally struct{ backups, compactions, deadLetters, redriven, failedStarts, storeFailures int64 }

// life is the broker from one start to its end.
type life struct {
	*simulation
	hasStruck func() bool

	broker    *broker.Broker
	client    *broker.Client
	publisher *broker.Publisher
	model     *model
	held      []hold

	// Of the current operation.
	ticket  store.Ticket
	changed bool
}

func unwrapped(fsys vfs.FS) vfs.FS { return fsys }

func newSimulation(seed uint64, wrap func(vfs.FS) vfs.FS, tally *tally) *simulation {
	rng := rand.New(rand.NewPCG(seed, 0))
	segment := int64(32+rng.IntN(96)) << 10
	return &simulation{
		rng: rng, disk: memfs.New(seed), wrap: wrap, tally: tally,
		versions: []version{{model: newModel()}},
		storage: store.Options{
			SegmentSize: segment, CheckpointEvery: segment * int64(1+rng.IntN(3)), CacheSize: int64(1+rng.IntN(256)) << 10,
		},
	}
}

func simulate(seed uint64, wrap func(vfs.FS) vfs.FS, tally *tally) error {
	sim := newSimulation(seed, wrap, tally)
	for i := range livesPerSeed {
		if err := sim.live(); err != nil {
			return fmt.Errorf("life %d: %w", i, err)
		}
	}
	_, err := sim.identifySurvivor()
	return err
}

func (sim *simulation) open(fsys vfs.FS) (*broker.Broker, *broker.Client, error) {
	return sim.openWith(fsys, broker.Options{Seed: func(plan *topology.Plan) error {
		return cmp.Or(
			plan.Put(&topology.VHost{Name: vhost}),
			plan.Put(&topology.Queue{VHost: vhost, Name: deadQueue, Durable: true, Arguments: topology.Arguments{retainAll}}),
		)
	}})
}

func (sim *simulation) openWith(fsys vfs.FS, options broker.Options) (*broker.Broker, *broker.Client, error) {
	options.Store, options.Logger = sim.storage, slog.New(slog.DiscardHandler)
	options.Store.FS, options.Store.Dir, options.Store.Logger = fsys, "/var/data", options.Logger
	b, err := broker.Open(options)
	if err != nil {
		return nil, nil, err
	}
	client, err := b.AsOperator(event.Actor{}, vhost)
	if err != nil {
		return nil, nil, errors.Join(err, b.Close())
	}
	return b, client, nil
}

func (sim *simulation) live() error {
	survivor, err := sim.identifySurvivor()
	if err != nil {
		return err
	}
	l := &life{simulation: sim, hasStruck: sim.planFault(), model: survivor.durablePart()}
	l.broker, l.client, err = sim.open(sim.wrap(sim.disk))
	switch {
	case err == nil:
		// What has been served must last.
		sim.versions = []version{{model: survivor}}
		err = l.workWithBackup()
		err = cmp.Or(err, l.stop())
	case l.hasStruck() && !errors.Is(err, store.ErrNeedsRepair):
		sim.tally.failedStarts++
		err = nil
	}
	if open := sim.disk.OpenFiles(); err == nil && open > 0 {
		err = fmt.Errorf("%d files were left open", open)
	}
	survivals := []memfs.Survival{memfs.KeepRandom, memfs.KeepRandom, memfs.KeepNone, memfs.KeepAll}
	sim.disk = sim.disk.Crash(survivals[sim.rng.IntN(len(survivals))])
	return err
}

// planFault arranges at most one fault, and returns whether it has struck.
func (sim *simulation) planFault() func() bool {
	disk, n := sim.disk, 1+sim.rng.Int64N(50)
	var seen atomic.Int64
	var struck atomic.Bool
	from := func(lastsFor int64, fault func(memfs.Op) error, kinds ...memfs.OpKind) {
		disk.SetHook(func(op memfs.Op) error {
			if !slices.Contains(kinds, op.Kind) {
				return nil
			}
			if since := seen.Add(1) - n; since < 0 || since >= lastsFor {
				return nil
			}
			struck.Store(true)
			return fault(op)
		})
	}
	delay := 1 + sim.rng.IntN(4)
	switch sim.rng.IntN(10) {
	case 0:
		from(1, func(memfs.Op) error { return syscall.EIO }, memfs.OpSync, memfs.OpSyncDir)
	case 1:
		from([]int64{1, math.MaxInt64}[delay%2], func(op memfs.Op) error {
			if op.Kind == memfs.OpWrite {
				return &memfs.PartialWriteError{Bytes: op.Len / 2 &^ (memfs.SectorSize - 1), Err: syscall.ENOSPC}
			}
			return syscall.ENOSPC
		}, memfs.OpWrite, memfs.OpCreate)
	case 2:
		disk.CutPowerAt(int(n)) // mostly during recovery
	case 3, 4, 5:
		disk.CutPowerAt(1 + sim.rng.IntN(400))
	case 6, 7:
		// Just after a file has been replaced or removed.
		n = 1 + n/2
		from(1, func(memfs.Op) error {
			disk.CutPowerAt(delay)
			return nil
		}, memfs.OpRename, memfs.OpRemove)
	}
	return func() bool { return struck.Load() || disk.PowerIsOff() }
}

// isBroken tells whether a fault excuses anything but a false promise.
func (l *life) isBroken() bool {
	return l.disk.PowerIsOff() || l.hasStruck() && l.broker.Store().Err() != nil
}

// work goes on for a few steps after the store has failed, which must then promise nothing.
func (l *life) work() error {
	l.publisher = l.client.NewPublisher()
	for steps, failures := l.rng.IntN(stepsPerLife), 0; steps > 0 && failures < 5; steps-- {
		l.ticket, l.changed = 0, false
		err := l.step()
		if l.isBroken() {
			failures++
		} else if err != nil {
			return err
		}
	}
	return nil
}

// record notes that the model has taken an atomic step.
func (l *life) record() {
	if now := l.model.durablePart(); !now.equal(l.versions[len(l.versions)-1].model) {
		l.versions, l.changed = append(l.versions, version{now, noTicket}), true
	}
}

// finish ends a batch, whose effects the model has already.
func (l *life) finish(batch *queue.Batch) queue.Receipt {
	l.record()
	receipt := batch.Commit()
	l.ticket = receipt.Ticket()
	if l.changed && l.ticket != 0 {
		l.versions[len(l.versions)-1].ticket = l.ticket
	}
	return receipt
}

// confirmTicket returns what the confirm of a batch's first publish waits for.
func confirmTicket(receipt queue.Receipt) store.Ticket {
	var confirms confirm.Tracker
	receipt.Track(&confirms, 0, 1)
	ticket, _ := confirms.Waiting()
	return store.Ticket(ticket)
}

// promised takes the broker's word, unless it is an error, that the step just recorded is durable.
func (l *life) promised(err error) error {
	if err == nil && l.changed {
		l.versions = l.versions[len(l.versions)-1:]
	}
	return err
}

func (l *life) stop() error {
	st := l.broker.Store()
	if l.hasStruck() && !l.disk.PowerIsOff() && st.Err() != nil {
		l.tally.storeFailures++
	}
	if !l.oneIn(4) {
		l.disk.CutPower()
	}
	err := l.broker.Close()
	l.tally.compactions += st.Stats().Compactions
	l.tally.deadLetters += int64(l.broker.Counters.DeadLettered(lazyqueue.Rejected))

	// A durable ticket is all that a publisher confirm waits for.
	oldest := 0
	for i := range l.versions {
		if err == nil || l.versions[i].ticket <= st.Durable() {
			oldest = i
		}
		l.versions[i].ticket = noTicket
	}
	l.versions = l.versions[oldest:]
	if l.hasStruck() {
		return nil
	}
	return err
}

// identifySurvivor returns the version that a start would find now. It looks at
// a copy of the disk, since reading a queue changes it.
func (sim *simulation) identifySurvivor() (*model, error) {
	disk := sim.disk.CrashCopy(memfs.KeepAll)
	b, client, err := sim.open(disk)
	if err != nil {
		return nil, fmt.Errorf("restart: %w", err)
	}
	found, err := takeInventory(b, client)
	damaged := b.Store().Stats().DamagedBlocks
	disk.CutPower() // saves the time of a checkpoint
	_ = b.Close()   // reports the power cut
	if err != nil || damaged > 0 {
		return nil, errors.Join(fmt.Errorf("reading after a restart met %d damaged blocks", damaged), err)
	}
	for _, v := range slices.Backward(sim.versions) {
		if maps.Equal(v.things(), found.things) {
			err = v.checkFlags(found)
			if err == nil {
				return v.model, nil
			}
		}
	}
	return nil, cmp.Or(err, fmt.Errorf("a restart found none of %d possible states (-promised +found):\n%s",
		len(sim.versions), gocmp.Diff(sim.versions[0].things(), found.things)))
}

func takeInventory(b *broker.Broker, client *broker.Client) (found inventory, err error) {
	found = inventory{things: map[string]string{}, redelivered: map[string][]bool{}}
	drain := func(queue string) string {
		var labels []string
		for {
			f, ok, getErr := client.Get(queue)
			err = cmp.Or(err, getErr)
			if !ok {
				return strings.Join(labels, " ")
			}
			labels = append(labels, consume(&f))
			found.redelivered[queue] = append(found.redelivered[queue], f.Redelivered)
		}
	}
	for record := range b.State().All() {
		switch r := record.(type) {
		case *topology.User:
			found.things["user "+r.Name] = r.PasswordHash
		case *topology.Policy:
			found.things["policy "+r.Name] = strconv.FormatInt(r.Priority, 10)
		case *topology.Binding:
			found.things[binding{r.Source, r.Destination}.String()] = ""
		case *topology.Queue:
			retained, readErr := readRetained(b.Queue(vhost, r.Name))
			found.things["retained by "+r.Name], err = retained, cmp.Or(err, readErr)
			found.things["queue "+r.Name] = drain(r.Name)
			_, deadLetters := r.Arguments.Table().Get("x-dead-letter-exchange")
			found.things["dead-lettering of "+r.Name] = fmt.Sprint(deadLetters)
		case *topology.Exchange:
			if !r.BuiltIn() {
				// A new binding is how a history is read.
				probe, declareErr := client.DeclareQueue(topology.Queue{}, false)
				err = cmp.Or(err, declareErr, client.Bind(topology.Binding{Source: r.Name, Destination: probe.Name}))
				found.things["exchange "+r.Name] = drain(probe.Name)
				asked, _ := r.Arguments.Table().Get("x-recent-history-durable")
				durableHistory, _ := asked.Bool()
				found.things["durable history of "+r.Name] = fmt.Sprint(durableHistory)
			}
		}
	}
	return found, err
}

func TestSimulation(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent(), goleak.IgnoreAnyFunction("github.com/dlclark/regexp2/v2.runClock"))
	seeds := soak.Seeds(t, 300, 1)
	var sum tally
	for _, seed := range seeds {
		if err := simulate(seed, unwrapped, &sum); err != nil {
			t.Fatalf("seed %d: %v\nTo repeat it: STOWMQ_SEED=%[1]d go test -count 100 -run 'TestSimulation$' ./internal/test/simulation", seed, err)
		}
	}
	t.Logf("%d seeds: %+v", len(seeds), sum)
	require.GreaterOrEqual(t, min(sum.backups, sum.compactions, sum.deadLetters, sum.redriven, sum.failedStarts, sum.storeFailures), int64(len(seeds)/50),
		"the workload no longer reaches all that it should")
}

package simulation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/test/soak"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

// removeMessage removes one message or moves it, which on one node must be atomic.
func (l *life) removeMessage() error {
	name := anyOf(l.rng, l.model.queues)
	ready := slices.DeleteFunc(slices.Clone(l.model.queues[name].entries), l.isHeld)
	if len(ready) == 0 {
		return nil
	}
	at := l.rng.IntN(len(ready))
	page, err := l.client.Browse(context.Background(), name, queue.Window{Cursor: queue.Cursor{Offset: uint64(at)}, Count: 1, Bytes: 1, Truncate: math.MaxInt64}, time.Time{})
	if err != nil || !slices.Equal(labelsOf(page), []string{ready[at].label}) {
		return cmp.Or(err, fmt.Errorf("queue %s shows %v at offset %d, not %s", name, labelsOf(page), at, ready[at].label))
	}
	removal := broker.Removal{ID: page.Browsed[0].ID}
	l.model.discard(name, retention.Removed, func(e *entry) bool { return e == ready[at] })
	// The model knows of a dead letter's death only while it is in the queue for those.
	if to := anyOf(l.rng, l.model.queues); to != deadQueue && l.oneIn(2) {
		removal.To = to
		l.model.enqueue(to, ready[at].letter)
	}
	l.record()
	if l.oneIn(4) {
		l.disk.CutPowerAt(1 + l.rng.IntN(4))
	}
	return l.promised(l.client.RemoveMessage(context.Background(), name, removal))
}

func labelsOf(page queue.Page) (labels []string) {
	for _, m := range page.Browsed {
		var props amqp.Properties
		_ = props.Parse(m.Props) // and else the label is wrong
		labels = append(labels, labelOf(props.Text(amqp.PropMessageID), m.Body))
	}
	return labels
}

// replayStory undoes a purge, through as many power cuts as strike it, each time from the last progress that was reported.
type replayStory struct {
	*simulation
	purged []string
	replay broker.Replay
	// unreported is how many copies the cuts may have left beyond those that the replay has counted.
	unreported int
}

const (
	replaySource = "orders"
	// At this rate a step takes replayStep messages.
	replayRate, replayStep = 50, 5
)

func (s *replayStory) start() (*broker.Broker, *broker.Client, error) {
	return s.openWith(s.disk, broker.Options{Seed: func(plan *topology.Plan) error {
		args := topology.Arguments{{Name: "x-retention-age", Value: amqp.String("1D")}}
		return cmp.Or(
			plan.Put(&topology.VHost{Name: vhost}),
			plan.Put(&topology.Queue{VHost: vhost, Name: replaySource, Durable: true, Arguments: args}),
			plan.Put(&topology.Queue{VHost: vhost, Name: "again", Durable: true}),
		)
	}})
}

func (s *replayStory) publishAndPurge() error {
	b, client, err := s.start()
	if err != nil {
		return err
	}
	batch, publisher := b.NewBatch(), client.NewPublisher()
	for i := range 1 + s.rng.IntN(20) {
		id, body := []byte(strconv.Itoa(i)), noise[s.rng.IntN(1000):][:s.rng.IntN(9000)]
		var props amqp.Properties
		props.SetText(amqp.PropMessageID, id)
		props.SetDeliveryMode(amqp.Persistent)
		err = cmp.Or(err, batch.Message.Parse(amqp.AppendRoute(nil, "", replaySource), props.Append(nil), body), publisher.Route(&batch.Message))
		publisher.Publish(batch, &batch.Message, false)
		s.purged = append(s.purged, labelOf(id, body))
	}
	batch.Commit()
	_, purgeErr := client.Purge(replaySource)
	s.crash(b)
	return cmp.Or(err, purgeErr)
}

func (s *replayStory) crash(b *broker.Broker) {
	s.disk.CutPower()
	_ = b.Close() // reports the power cut
	s.disk = s.disk.Crash([]memfs.Survival{memfs.KeepRandom, memfs.KeepNone, memfs.KeepAll}[s.rng.IntN(3)])
}

// live checks what the last crash has left, and then replays two steps at most.
func (s *replayStory) live() (isOver bool, _ error) {
	b, client, err := s.start()
	if err != nil {
		return false, err
	}
	defer s.crash(b)
	if err := s.check(client); err != nil || s.replay.At.Done {
		return true, err
	}
	if s.rng.IntN(3) == 0 {
		err = b.Store().Maintain()
	}
	if s.rng.IntN(2) == 0 {
		s.disk.CutPowerAt(1 + s.rng.IntN(4))
	}
	heard, steps := s.replay, 0
	replayErr := client.Replay(context.Background(), replaySource, &s.replay, replayRate, func() error {
		steps++
		if s.disk.PowerIsOff() || steps > 2 {
			return errEnough
		}
		heard = s.replay
		return nil
	})
	if !s.disk.PowerIsOff() {
		if !errors.Is(replayErr, errEnough) {
			err = cmp.Or(err, replayErr)
		}
		return false, err
	}
	s.unreported += replayStep
	if s.replay.At.Damaged > 0 { // reads fail too without power, and no machine lives to tell of that
		s.replay = heard
	}
	return false, err
}

var errEnough = errors.New("this life has had enough steps")

func (s *replayStory) check(client *broker.Client) error {
	page, err := client.Browse(context.Background(), s.replay.To, queue.Window{Count: math.MaxInt, Bytes: math.MaxInt, Truncate: math.MaxInt64}, time.Time{})
	if err != nil {
		return err
	}
	copies := labelsOf(page)
	var firsts []string
	for _, label := range copies {
		if !slices.Contains(firsts, label) {
			firsts = append(firsts, label)
		}
	}
	counted := int(s.replay.Replayed.Count)
	switch {
	case len(firsts) > len(s.purged) || !slices.Equal(firsts, s.purged[:len(firsts)]):
		return fmt.Errorf("the copies are %v, of %v", copies, s.purged)
	case len(firsts) < counted, len(copies) > counted+s.unreported:
		return fmt.Errorf("%d copies were promised, and the queue has %v", counted, copies)
	case s.replay.At.Done && counted != len(s.purged):
		return fmt.Errorf("the replay has ended after %d of %d: %+v", counted, len(s.purged), s.replay)
	}
	return nil
}

func TestSimulationOfReplays(t *testing.T) {
	t.Parallel()
	for _, seed := range soak.Seeds(t, 8, 5) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			s := replayStory{simulation: newSimulation(seed, unwrapped, new(tally))}
			s.replay.To = []string{replaySource, "again"}[seed%2]
			err := s.publishAndPurge()
			for isOver := false; err == nil && !isOver; {
				isOver, err = s.live()
			}
			require.NoError(t, err)
		})
	}
}

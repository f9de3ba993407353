package faults

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/scenario"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

func (r *rig) site() *scenario.Site { return scenario.NewSite(r.t, "classic", r.Broker) }

// crash cuts the power, and starts a broker on what was synced.
func (r *rig) crash(disk *memfs.FS) (*rig, *memfs.FS) {
	r.t.Helper()
	disk = disk.Crash(memfs.KeepNone)
	_ = r.Stop() // it has no disk
	return start(r.t, on(disk)), disk
}

func play(t *testing.T, scenarios map[string]scenario.Scenario) {
	t.Helper()
	t.Parallel()
	scenario.Play(t, scenarios, "classic", start(t, on(memfs.New(1))).Broker)
}

func TestQueueThatIsBeingDeletedLosesNothingConfirmed(t *testing.T) { play(t, scenario.Deletions) }

func TestDiscardedMessagesAreCounted(t *testing.T) { play(t, scenario.Counting) }

func TestCommitRoutesAPublishAgainIfItsQueueHasGone(t *testing.T) { play(t, scenario.Transactions) }

func TestDeadLettersOfADeletedQueueReachTheirTargetAfterACrash(t *testing.T) {
	t.Parallel()
	disk := memfs.New(1)
	r := start(t, on(disk))
	s := r.site()
	c := s.Dial(0)
	c.Send("", s.Declare("dead", scenario.RoomForOne), "in the way")
	scenario.Reject(c, s.Declare("q", scenario.ToDead, scenario.AtLeastOnce), "1", "2", "3")
	_, err := c.QueueDelete("q", false, false, false)
	require.NoError(t, err)
	require.Empty(t, s.Dropped())

	// The second crash finds them already without a queue.
	r, disk = r.crash(disk)
	r, _ = r.crash(disk)
	s = r.site()
	c = s.Dial(0)
	require.False(t, c.HasQueue("q"))
	s.Declare("q") // has nothing to do with the old one
	s.ExpectReleased("in the way", "1", "2", "3")
}

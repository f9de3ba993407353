package backup_test

import (
	"bytes"
	"log/slog"
	"net/http"
	"path"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/backup"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/archive"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/wal"
)

var quorumType = amqp.Table{"x-queue-type": "quorum"}

func silent(s *server.Server) { s.Logger = slog.New(slog.DiscardHandler) }

func onDisk(disk *memfs.FS, dir string) store.Options {
	return store.Options{FS: disk, Dir: dir, Logger: slog.New(slog.DiscardHandler)}
}

func keyOf(queue string) string { return (&topology.Queue{VHost: "/", Name: queue}).Key() }

func takeStopped(t *testing.T, options store.Options) (*backup.Stopped, []byte) {
	t.Helper()
	stopped, err := backup.OpenStopped(options)
	require.NoError(t, err)
	var file bytes.Buffer
	require.NoError(t, stopped.Write(&file, unwatched))
	require.NoError(t, stopped.Close())
	return stopped, file.Bytes()
}

// loseMajority leaves n1 with all that was confirmed. The power goes before it can hear that the last of it was.
func loseMajority(t *testing.T) (c *clustertest.Cluster, disks clustertest.Disks) {
	t.Parallel()
	disks = clustertest.Disks{}
	c = clustertest.Start(t, 3, disks.Use, silent)
	n0, n1, n2 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	far, near := amqptest.Dial(t, n0.URL), amqptest.Dial(t, n1.URL)
	far.Send("", far.DurableQueue("theirs", nil), "lost")
	near.Send("", near.DurableQueue("ours", nil), "kept")
	far.Send("", far.DurableQueue("orders", quorumType), "acked")
	c.AwaitMembers("orders", c.Nodes...)
	far.Expect("orders", "acked")
	n2.Stop()
	far.Send("", "orders", amqptest.Numbers(1, 5)...)
	disks.Crash(n1, n0)
	return c, disks
}

func TestAStoppedNodeIsBackedUpWithItsReplicas(t *testing.T) {
	c, disks := loseMajority(t)
	stopped, file := takeStopped(t, onDisk(disks["n1"], c.Nodes[1].Dir))
	require.Equal(t, map[string]cluster.Gap{
		keyOf("orders"): {Kind: cluster.Replica, Nodes: []string{"n0", "n2"}},
		keyOf("theirs"): {Kind: cluster.NoCopy, Nodes: []string{"n0"}},
	}, stopped.Survivor.Gaps)
	_, client := revive(t, file)
	client.Expect("orders", amqptest.Numbers(1, 5)...)
	client.Expect("ours", "kept")
	client.Expect("theirs")

	// The node is still a member, and a directory that is in use is refused.
	c.Start(c.Nodes[0], c.Nodes[1])
	amqptest.Dial(t, c.Nodes[1].URL).Expect("orders", amqptest.Numbers(1, 5)...)
	_, err := backup.OpenStopped(onDisk(disks["n1"], c.Nodes[1].Dir))
	require.ErrorIs(t, err, store.ErrLocked)
	require.ErrorIs(t, cluster.ForceAlone(event.Actor{}, onDisk(disks["n1"], c.Nodes[1].Dir)), store.ErrLocked)
}

func TestASurvivorGoesOnAndItsOldPeersDoNot(t *testing.T) {
	c, disks := loseMajority(t)
	n0, survivor, n2 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	require.NoError(t, cluster.ForceAlone(event.Actor{}, onDisk(disks["n1"], survivor.Dir)))
	c.Start(survivor)
	alone := amqptest.Dial(t, survivor.URL)
	alone.Send("", "orders", "6")
	alone.Send("", alone.DurableQueue("new", quorumType), "1")

	// The two would be a majority of the old cluster, whether or not the survivor is still up.
	for range 2 {
		n0.Launch()
		n2.Launch()
		require.ErrorContains(t, n0.Await(), `node "n1" is in a cluster that was forced to go on without this one`)
		require.ErrorIs(t, n2.Await(), cluster.ErrRefused)
		survivor.Stop()
	}
	_, file := takeStopped(t, onDisk(disks["n0"], n0.Dir))
	_, client := revive(t, file)
	client.Expect("theirs", "lost")

	delete(disks, "n0")
	delete(disks, "n2")
	c.Start(survivor)
	c.Start(n0, n2)
	c.AwaitMembers("orders", c.Nodes...)
	c.AwaitMembers("new", c.Nodes...)
	amqptest.Dial(t, n2.URL).Expect("ours", "kept")
	survivor.Stop()
	amqptest.Dial(t, n0.URL).Expect("new", "1")
	amqptest.Dial(t, n0.URL).Expect("orders", amqptest.Numbers(1, 6)...)
}

func TestOldMembersThatRunAlreadyStopWhenTheyMeetTheSurvivor(t *testing.T) {
	c, disks := loseMajority(t)
	n0, survivor, n2 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	require.NoError(t, cluster.ForceAlone(event.Actor{}, onDisk(disks["n1"], survivor.Dir)))
	c.Start(n0, n2)
	clients := []*amqptest.Client{amqptest.Dial(t, n0.URL), amqptest.Dial(t, n2.URL)}
	c.Start(survivor)
	for i, n := range []*clustertest.Node{n0, n2} {
		c.Await(n.Name+" has closed its clients", clients[i].IsClosed)
		require.ErrorIs(t, n.Broker.Stop(), cluster.ErrRefused)
	}
	amqptest.Dial(t, survivor.URL).Expect("orders", amqptest.Numbers(1, 5)...)
}

func TestForcingCanBeRepeatedAfterACrashAtAnyPoint(t *testing.T) {
	c, disks := loseMajority(t)
	dir, wasRefused := c.Nodes[1].Dir, false
	want := map[string]uint64{keyOf("orders"): 5, keyOf("ours"): 1}
	for ops, isCut := 1, true; isCut; ops++ {
		disk := disks["n1"].CrashCopy(memfs.KeepAll)
		disk.CutPowerAt(ops)
		err := cluster.ForceAlone(event.Actor{}, onDisk(disk, dir))
		isCut = disk.PowerIsOff()
		require.True(t, err == nil || isCut, "%v", err)
		disk = disk.Crash(memfs.KeepRandom)

		if isHalfForced(t, onDisk(disk, dir)) && !wasRefused {
			_, await := servertest.Launch(t, silent, func(s *server.Server) {
				s.Config.NodeName, s.Config.DataDir, s.Store.FS = "n1", dir, disk
			})
			require.ErrorIs(t, await(), broker.ErrClustered)
			half := clustertest.New(t, 3, clustertest.Disks{"n1": disk}.Use, silent).Nodes[1]
			half.Dir = dir
			half.Launch()
			require.ErrorContains(t, half.Await(), "run it again")
			wasRefused = true
		}
		require.NoError(t, cluster.ForceAlone(event.Actor{}, onDisk(disk, dir)), "after %d operations", ops)
		stopped, _ := takeStopped(t, onDisk(disk, dir))
		require.True(t, stopped.Survivor.WasDetached)
		require.Equal(t, want, stopped.Messages(), "after %d operations", ops)
	}
	require.True(t, wasRefused)
}

func isHalfForced(t *testing.T, options store.Options) bool {
	st, err := store.OpenCopy(options)
	require.NoError(t, err)
	defer st.Close()
	record, _ := st.Get(broker.NodeKey)
	return bytes.Contains(record, []byte(`"forcing"`))
}

// A leader that is cut off syncs entries that it can never learn the fate of.
func TestADeletionThatNobodyAgreedToCostsASurvivorNoMessage(t *testing.T) {
	t.Parallel()
	disks := clustertest.Disks{}
	c := clustertest.Start(t, 3, disks.Use, silent)
	survivor := c.MetadataLeader()
	create(t, survivor.Broker, "/api/vhosts/shop", "")
	client := amqptest.Dial(t, survivor.URL+"shop")
	client.Send("", client.DurableQueue("orders", quorumType), "confirmed")

	// With their disks stalled, the others still vouch for the leader, but store no entry.
	stall := disks.Stall(memfs.OpWrite, c.Others(survivor)...)
	defer stall.End()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodDelete, survivor.HTTPURL+"/api/vhosts/shop", nil)
	require.NoError(t, err)
	request.SetBasicAuth("guest", "guest")
	go func() {
		if response, err := http.DefaultClient.Do(request); err == nil {
			response.Body.Close()
		}
	}()
	var stopped *backup.Stopped
	var file []byte
	c.Await("the deletion is synced", func() bool {
		stopped, file = takeStopped(t, onDisk(disks[survivor.Name].CrashCopy(memfs.KeepNone), survivor.Dir))
		return stopped.Find((&topology.VHost{Name: "shop"}).Key()) == nil
	})
	require.NotNil(t, survivor.Cluster().Broker().State().VHost("shop"))
	stall.End()

	_, client = revive(t, file)
	require.Equal(t, 1, stopped.Summary().Queues)
	for _, r := range stopped.Definitions {
		if q, ok := r.(*topology.Queue); ok {
			require.Contains(t, q.Name, broker.RecoveredPrefix)
			client.Expect(q.Name, "confirmed")
		}
	}
}

func TestADamagedNodeIsBackedUpOnceItIsRepaired(t *testing.T) {
	c, disks := loseMajority(t)
	dir, sound := c.Nodes[1].Dir, disks["n1"]
	segment := path.Join(dir, wal.FileName(1))
	sawDamagedReplica := false
	// Each commit has a page of its own, and the pages after the last are empty.
	for page := int64(1); page < 64; page++ {
		disk := sound.CrashCopy(memfs.KeepAll)
		require.NoError(t, disk.FlipBit(segment, page*wal.PageSize+40, 0))
		stopped, err := backup.OpenStopped(onDisk(disk, dir))
		if err == nil {
			require.NoError(t, stopped.Close())
			continue
		}
		require.ErrorIs(t, err, store.ErrNeedsRepair)
		_, err = store.Repair(disk, dir)
		require.NoError(t, err)

		stopped, file := takeStopped(t, onDisk(disk, dir))
		sawDamagedReplica = sawDamagedReplica || stopped.Survivor.Gaps[keyOf("orders")].Kind == cluster.DamagedReplica
		// No commit holds the messages of both queues, so some are left.
		summary, err := archive.Verify(bytes.NewReader(file), unwatched)
		require.NoError(t, err)
		require.NotZero(t, summary.Messages, "page %d", page)
		require.NoError(t, cluster.ForceAlone(event.Actor{}, onDisk(disk, dir)), "page %d", page)
	}
	require.True(t, sawDamagedReplica)
}

package backup_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func TestAStreamsOffsetsSurviveABackupAndANewCluster(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3)
	client := amqptest.Dial(t, c.Nodes[0].URL)
	client.Send("", client.Stream("log", amqp.Table{"x-max-length-bytes": 3}), "a", "b", "c", "d", "e")
	client.Send("", client.Stream("emptied", amqp.Table{"x-max-length-bytes": 1}), "too long", "so is this")
	client.AwaitDepth("log", 3)
	client.AwaitDepth("emptied", 0)
	expect := func(r *amqptest.Client) {
		r.ReceiveAt(r.ReadStream("log", "first"), 2, "c", "d", "e")
		r.Send("", "emptied", "x")
		r.ReceiveAt(r.ReadStream("emptied", "first"), 2, "x")
	}
	file := take(t, c.Nodes[1].Broker)
	_, lone := revive(t, file)
	expect(lone)

	next := clustertest.New(t, 3)
	restoreTo(t, next.Nodes[2].Dir, file)
	next.Start(next.Nodes[2])
	next.Start(next.Nodes[:2]...)
	for _, name := range []string{"log", "emptied"} {
		next.AwaitMembers(name, next.Nodes...)
	}
	next.Nodes[2].Kill() // so the offsets are those of replicas that began with a snapshot
	expect(amqptest.Dial(t, next.Nodes[0].URL))
}

package broker

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/confirm"
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

func TestPublishThatIsOvertakenByAnAlterWaitsForItsSync(t *testing.T) {
	f := open(t, memfs.New(1))
	_, err := f.DeclareQueue(topology.Queue{Name: "q"}, false)
	require.NoError(t, err)
	batch, p := f.broker.NewBatch(), f.NewPublisher()
	require.NoError(t, batch.Message.Parse(amqp.AppendRoute(nil, "", "q"), persistent, nil))
	require.NoError(t, p.Route(&batch.Message))
	require.Equal(t, queue.Stored, p.Publish(batch, &batch.Message, false))

	require.NoError(t, f.AlterQueue("q", topology.Alteration{Durable: new(true)}))
	before := f.broker.store.Durable()
	var confirms confirm.Tracker
	batch.Commit().Track(&confirms, 0, 1)
	ticket, _ := confirms.Waiting()
	require.Greater(t, ticket, uint64(before))
}

func TestOnePlanDeletesAVHostAndAddsItAgain(t *testing.T) {
	f := open(t, memfs.New(1))
	f.queue("q", "amq.fanout")
	f.send("amq.fanout", "", 1)
	require.NoError(t, f.broker.Change(event.Actor{}, func(plan *topology.Plan) error {
		plan.Delete(&topology.VHost{Name: "/"})
		return cmp.Or(
			plan.Put(&topology.VHost{Name: "/"}),
			plan.Put(&topology.Queue{VHost: "/", Name: "q", Durable: true}),
			plan.Put(&topology.Binding{VHost: "/", Source: "amq.fanout", Destination: "q"}),
		)
	}))
	var err error
	f.Client, err = f.broker.AsOperator(event.Actor{}, "/")
	require.NoError(t, err)
	f.send("amq.fanout", "", 2)
	require.Equal(t, []uint64{2}, f.drain("q"))
}

func TestAlterNeedsThePermissionsOfADeclare(t *testing.T) {
	f := open(t, memfs.New(1))
	f.queue("mine", "")
	f.queue("theirs", "")
	_, err := f.DeclareExchange(topology.Exchange{Name: "mine", Type: "direct"})
	require.NoError(t, err)
	grants, err := auth.NewGrants("^mine$", "^mine$", "^mine$")
	require.NoError(t, err)
	f.rights.Store(&rights{grants: grants})

	set := func(name, value string) topology.Alteration {
		return topology.Alteration{Arguments: amqp.Table{text(name, value)}}
	}
	require.ErrorContains(t, f.AlterQueue("theirs", topology.Alteration{Durable: new(false)}), "configure access")
	require.ErrorContains(t, f.AlterQueue("mine", set("x-dead-letter-exchange", "theirs")), "write access")
	require.ErrorContains(t, f.AlterExchange("mine", set("alternate-exchange", "theirs")), "write access")
	require.Empty(t, f.broker.State().Queue("/", "mine").Arguments)
	require.NoError(t, f.AlterQueue("mine", set("x-dead-letter-exchange", "mine")))
}

package cluster_test

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func put(t *testing.T, n *clustertest.Node, records ...topology.Record) {
	t.Helper()
	require.NoError(t, n.Cluster().Broker().Change(event.Actor{}, func(plan *topology.Plan) error {
		for _, r := range records {
			if err := plan.Put(r); err != nil {
				return err
			}
		}
		return nil
	}))
}

// dialAsAnn logs in as a new user with these permissions.
func dialAsAnn(t *testing.T, n *clustertest.Node, permissions ...topology.Record) *amqptest.Client {
	t.Helper()
	put(t, n, &topology.User{Name: "ann", PasswordHash: auth.HashPassword("secret"), HashingAlgorithm: auth.SHA256})
	put(t, n, permissions...)
	return amqptest.Dial(t, "amqp://ann:secret@"+n.Addr)
}

func TestConsumerIsCancelledWhenItsPermissionIsRevokedThroughAnotherNode(t *testing.T) {
	_, n0, n1, n2 := three(t)
	admin := dial(t, n0)
	revoked, kept := admin.DurableQueue("revoked", quorum), admin.DurableQueue("kept", nil)
	ann := dialAsAnn(t, n1, &topology.Permission{VHost: "/", User: "ann", Read: ".*"})
	cancels := ann.NotifyCancel(make(chan string, 2))
	fromRevoked, fromKept := ann.Subscribe(revoked, revoked, nil), ann.Subscribe(kept, kept, nil)
	admin.Send("", revoked, "before")
	held := ann.Receive(fromRevoked, "before")[0]

	put(t, n2, &topology.Permission{VHost: "/", User: "ann", Read: "^kept$"})
	require.Equal(t, revoked, amqptest.Next(t, cancels))
	admin.Send("", revoked, "after")
	admin.Send("", kept, "after")
	ann.Receive(fromKept, "after")
	require.NoError(t, held.Ack(false))
	require.NoError(t, ann.Conn.Close())
	admin.Expect(revoked, "after")
}

// Each new key has its frames read again after the check, whatever their shape.
func TestTopicRestrictedPublisherWithEverNewKeys(t *testing.T) {
	_, n0, _, _ := three(t)
	admin := dial(t, n0)
	admin.Bind(admin.DurableQueue("all", nil), "#", "amq.topic")
	ann := dialAsAnn(t, n0, &topology.Permission{VHost: "/", User: "ann", Write: `^amq\.topic$`},
		&topology.TopicPermission{VHost: "/", User: "ann", Exchange: "amq.topic", Write: `^{username}\.`})
	bodies := append([]string{strings.Repeat("large", 100_000), ""}, amqptest.Numbers(1, 3000)...)
	for i, body := range bodies {
		ann.Post("amq.topic", fmt.Sprint("ann.", i), body)
	}
	ann.Post("amq.topic", "bob.1", "forbidden")
	require.Equal(t, amqp.AccessRefused, ann.CloseReason().Code)
	admin.AwaitDepth("all", len(bodies))
	admin.Receive(admin.Subscribe("all", "", nil), bodies...)
}

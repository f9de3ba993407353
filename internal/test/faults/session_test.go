package faults

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

func TestAlarmBlocksThePublishBehindAnUnfinishedOne(t *testing.T) {
	t.Parallel()
	disk := memfs.New(1)
	r := start(t, on(disk), withDiskLimit)
	c := r.dial(durable("orders"))
	// The answer on a second channel shows that the first half has been read.
	_, err := c.Exchange(amqp.AppendMethod(beginMessage(miB/4, kiB), rawclient.Channel+1, &amqp.ChannelOpen{}))
	require.NoError(t, err)
	require.NoError(t, c.Write(amqp.AppendBody(nil, rawclient.Channel, make([]byte, miB/4-kiB-1), amqp.MinFrameMax)))
	leaveFree(disk, diskFreeLimit-miB)
	await(t, "the alarm is raised", func() bool { return r.log.count(raised) == 1 })

	frames := append(amqp.AppendBody(nil, rawclient.Channel, []byte{0}, amqp.MinFrameMax), beginMessage(8, 8)...)
	reply, err := c.Exchange(amqp.AppendMethod(frames, rawclient.Channel, &amqp.BasicQos{}))
	require.NoError(t, err)
	require.Equal(t, amqp.IDConnectionBlocked, reply.ID())
	require.Equal(t, 1, depth(t, r.dial(), "orders"))
}

func TestExclusiveQueueGoesWithAConnectionThatEndsDuringItsDeclare(t *testing.T) {
	t.Parallel()
	r := start(t)
	for i := range 100 {
		frames := amqp.AppendMethod(nil, rawclient.Channel, &amqp.QueueDeclare{Queue: fmt.Sprint("mine-", i), Exclusive: true})
		// A heartbeat on a channel ends the connection, without waiting for the declare.
		frames = append(frames, byte(amqp.FrameHeartbeat), 0, rawclient.Channel, 0, 0, 0, 0, 0xCE)
		_, err := r.dial().Exchange(frames)
		require.Error(t, err)
	}
	await(t, "the queues are gone", func() bool { return !strings.Contains(r.request(http.MethodGet, "/api/queues", ""), "mine-") })
}

func TestCommitKeepsPublishesThatAreNoLongerPermitted(t *testing.T) {
	t.Parallel()
	r := start(t)
	c := r.dial(durable("orders"), &amqp.TxSelect{})
	require.NoError(t, c.Write(beginMessage(8, 8)))
	require.Zero(t, depth(t, c, "orders"))
	r.request(http.MethodPut, "/api/permissions/%2F/guest", `{"configure":".*","write":"^$","read":".*"}`)
	require.NoError(t, c.Do(&amqp.TxCommit{}))
	require.Equal(t, 1, depth(t, c, "orders"))
}

func TestTransactionIsRoutedAsItIsPublished(t *testing.T) {
	t.Parallel()
	r := start(t)
	c := r.dial(durable("early"), durable("late"), durable("deleted"), &amqp.ExchangeDeclare{Exchange: "x", Type: "fanout"},
		&amqp.QueueBind{Queue: "early", Exchange: "x"}, &amqp.QueueBind{Queue: "deleted", Exchange: "x"}, &amqp.TxSelect{})
	require.NoError(t, c.Publish(rawclient.Load{Exchange: "x", Keys: []string{""}, Count: 3, Size: 8}))
	require.NoError(t, c.Do(&amqp.QueueBind{Queue: "late", Exchange: "x"}))
	require.NoError(t, c.Publish(rawclient.Load{Exchange: "x", Keys: []string{""}, First: 3, Count: 2, Size: 8}))
	require.NoError(t, c.Do(&amqp.ExchangeDelete{Exchange: "x"}, &amqp.QueueDelete{Queue: "deleted"}, durable("deleted"), &amqp.TxCommit{}))
	require.Equal(t, []int{5, 2, 0}, []int{depth(t, c, "early"), depth(t, c, "late"), depth(t, c, "deleted")})
	r.drain("early", 5)
}

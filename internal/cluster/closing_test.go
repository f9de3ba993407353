package cluster_test

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

// A client of n1 acks a message of a queue on n0, whose syncs are held up, and
// then does something else before it closes its connection.
func TestCloseOkWaitsForAcksToAnotherNode(t *testing.T) {
	const many = 1100
	for name, test := range map[string]struct {
		// prepare and meanwhile may be nil. The second tells when it has made a step.
		prepare   func(*topology.Plan) error
		meanwhile func(c *amqptest.Client, step func()) error
		steps     int64
		held      time.Duration
	}{
		"a slow disk": {held: 3 * time.Second},
		"many gets": {steps: many, meanwhile: func(c *amqptest.Client, step func()) (err error) {
			for range many {
				d, _, getErr := c.Get("near", false)
				err = errors.Join(err, getErr, d.Ack(false))
				step()
			}
			return err
		}},
		"many queues": {steps: 1000, prepare: func(plan *topology.Plan) (err error) {
			for i := range many {
				err = errors.Join(err, plan.Put(&topology.Queue{VHost: "/", Name: fmt.Sprint(i)}))
			}
			return err
		}, meanwhile: func(c *amqptest.Client, step func()) (err error) {
			for i := range many {
				_, consumeErr := c.Consume(fmt.Sprint(i), "tag", false, false, false, false, nil)
				err = errors.Join(err, consumeErr, c.Cancel("tag", false))
				step()
			}
			return err
		}},
		"a channel that fails": {steps: 1, meanwhile: func(c *amqptest.Client, step func()) error {
			defer step()
			if _, err := c.QueueDeclarePassive("missing", false, false, false, false, nil); err == nil {
				return errors.New("the channel is still open")
			}
			return nil
		}},
	} {
		t.Run(name, func(t *testing.T) {
			disks := map[string]*memfs.FS{"n0": memfs.New(0), "n1": memfs.New(1), "n2": memfs.New(2)}
			c, n0, n1, _ := three(t, quiet, func(s *server.Server) { s.Store.FS = disks[s.Config.NodeName] })
			client := dial(t, n1)
			client.Send("", dial(t, n0).DurableQueue("far", nil), "0")
			client.Send("", client.DurableQueue("near", nil), amqptest.Numbers(1, many)...)
			if test.prepare != nil {
				require.NoError(t, n1.Cluster().Broker().Change(event.Actor{}, test.prepare))
			}
			far := client.Take("far")

			released := make(chan struct{})
			release := sync.OnceFunc(func() { close(released) })
			defer release()
			disks["n0"].SetHook(func(op memfs.Op) error {
				if op.Kind == memfs.OpSync {
					<-released
				}
				return nil
			})
			require.NoError(t, far.Ack(false))
			var steps atomic.Int64
			closed := make(chan error, 1)
			go func() {
				var err error
				if test.meanwhile != nil {
					err = test.meanwhile(client, func() { steps.Add(1) })
				}
				closed <- errors.Join(err, client.Conn.Close())
			}()
			c.Await("the client has done its work", func() bool { return steps.Load() >= test.steps })
			select {
			case err := <-closed:
				t.Fatalf("the close passed the ack: %v", err)
			case <-time.After(max(test.held, time.Second)):
			}
			release()
			require.NoError(t, amqptest.Next(t, closed))
		})
	}
}

func TestCloseOkIsWithheldForAcksThatNoNodeHasTaken(t *testing.T) {
	_, n0, n1, _ := three(t, quiet)
	acker, holder := dial(t, n1), dial(t, n1)
	acker.Send("", dial(t, n0).DurableQueue("far", nil), "0", "1")
	acked := acker.Take("far")
	holder.Take("far")
	n0.Kill()
	require.NoError(t, acked.Ack(false))
	require.NoError(t, acker.Close(), "a channel's close promises nothing about a lost node")
	require.Error(t, acker.Conn.Close())
	require.NoError(t, holder.Conn.Close(), "it has acked nothing")
}

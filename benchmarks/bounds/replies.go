//go:build linux

package main

import (
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
	"github.com/stowmq/stowmq/loadgen"
)

// leastReplyQueues is how many temporary queues a cluster must see through their whole life in a second.
const leastReplyQueues = 1000

func (t *trial) replyQueues() error {
	for _, kind := range []struct {
		name    string
		declare amqp.QueueDeclare
	}{
		{"Exclusive", amqp.QueueDeclare{Exclusive: true}},
		{"Auto-delete", amqp.QueueDeclare{AutoDelete: true}},
	} {
		for _, clients := range []int{1, 3, 48, 192} {
			var perSecond float64
			var used int
			cpu, err := t.cpuDuring(func() (err error) {
				used, perSecond, err = t.churnReplyQueues(&kind.declare, clients)
				return err
			})
			if err != nil {
				return err
			}
			what := fmt.Sprintf("%s reply queues (declare, bind, consume, delete), %d at a time", kind.name, clients)
			measured := fmt.Sprintf("%s a second, and %s of CPU for each over all nodes", loadgen.FormatRate(perSecond), loadgen.FormatLatency(sum(cpu)/time.Duration(max(used, 1))))
			if clients < 48 {
				t.note(what, measured)
			} else {
				t.add(what, measured, "≥ "+formatCount(leastReplyQueues), perSecond >= leastReplyQueues)
			}
		}
	}
	return nil
}

// churnReplyQueues has clients, which the nodes take in turn, use one queue after another.
func (t *trial) churnReplyQueues(declare *amqp.QueueDeclare, clients int) (count int, perSecond float64, err error) {
	var conns []*rawclient.Conn
	for i := range clients {
		c, err := rawclient.Dial(t.nodes[i%len(t.nodes)].addr)
		if err != nil {
			return 0, 0, err
		}
		defer c.Close()
		conns = append(conns, c)
	}
	var used atomic.Int64
	var group errgroup.Group
	began := time.Now()
	for _, c := range conns {
		group.Go(func() error {
			for t.ctx.Err() == nil && time.Since(began) < t.lasting(3*time.Second) {
				if err := useReplyQueue(c, declare); err != nil {
					return err
				}
				used.Add(1)
			}
			return t.ctx.Err()
		})
	}
	err = group.Wait()
	return int(used.Load()), float64(used.Load()) / time.Since(began).Seconds(), err
}

func useReplyQueue(c *rawclient.Conn, declare *amqp.QueueDeclare) error {
	reply, err := c.Call(declare)
	if err != nil {
		return err
	}
	declared, ok := reply.(*amqp.QueueDeclareOk)
	if !ok {
		return fmt.Errorf("queue.declare was answered with %v", reply.ID())
	}
	name := declared.Queue
	return c.Do(&amqp.QueueBind{Queue: name, Exchange: "amq.direct", RoutingKey: name}, &amqp.BasicConsume{Queue: name}, &amqp.QueueDelete{Queue: name})
}

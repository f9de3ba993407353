package e2e

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// killDuring runs each piece of work over and over on a connection of its own, kills the broker once ready holds,
// and restarts it. Work ends with its first error.
func (r *rig) killDuring(ready func() bool, work ...func(*amqptest.Client) error) {
	r.t.Helper()
	var running sync.WaitGroup
	ended := make(chan error, len(work))
	for _, step := range work {
		c := r.dial()
		running.Go(func() {
			var err error
			for err == nil {
				err = step(c)
			}
			ended <- err
		})
	}
	r.True(amqptest.Eventually(func() bool { return len(ended) > 0 || ready() }), "the load made too little progress")
	if len(ended) > 0 {
		r.t.Fatalf("the load ended before the kill: %v", <-ended)
	}
	r.broker.Kill()
	running.Wait()
	r.restart()
}

// stream is one publisher's numbered messages, which may span several lives of the broker.
type stream struct {
	queue     string
	sent      uint64
	confirmed []uint64
	progress  atomic.Int64 // how many were confirmed in this life
}

// streamBody is the body of message n: its number, then bytes that follow from it. Now and then it spans frames.
func streamBody(n uint64) []byte {
	size := int(n * 37 % 1500)
	if n%500 == 0 {
		size = 200_000
	}
	return append(binary.BigEndian.AppendUint64(nil, n), amqptest.Noise(n, size)...)
}

// publishBatch publishes a batch and records which of its messages were confirmed.
func (s *stream) publishBatch(c *amqptest.Client) error {
	err := c.Confirm(false)
	pending := map[uint64]*amqp.DeferredConfirmation{}
	for err == nil && len(pending) < 100 {
		s.sent++
		var confirmation *amqp.DeferredConfirmation
		confirmation, err = c.PublishWithDeferredConfirm("", s.queue, false, false,
			amqp.Publishing{DeliveryMode: amqp.Persistent, Body: streamBody(s.sent)})
		if err == nil {
			pending[s.sent] = confirmation
		}
	}
	for n, confirmation := range pending {
		if confirmation.Wait() {
			s.confirmed = append(s.confirmed, n)
			s.progress.Add(1)
		}
	}
	return err
}

// check reads the stream's queue without acking. Every confirmed message must be there, intact, once and in order.
func (s *stream) check(r *rig) {
	r.t.Helper()
	c := r.dial()
	depth := c.Depth(s.queue)
	deliveries := c.Subscribe(s.queue, "", nil)
	found, last := map[uint64]bool{}, uint64(0)
	for range depth {
		body := amqptest.Next(r.t, deliveries).Body
		r.GreaterOrEqual(len(body), 8)
		n := binary.BigEndian.Uint64(body)
		r.True(n > last && n <= s.sent, "%s: message %d follows %d", s.queue, n, last)
		r.True(bytes.Equal(streamBody(n), body), "%s: message %d is damaged", s.queue, n)
		found[n], last = true, n
	}
	for _, n := range s.confirmed {
		r.True(found[n], "%s: confirmed message %d is lost", s.queue, n)
	}
	r.Must(c.Conn.Close())
}

func TestKillUnderLoad(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	streams := []*stream{{queue: "a"}, {queue: "b"}, {queue: "c"}}
	var work []func(*amqptest.Client) error
	for _, s := range streams {
		r.DurableQueue(s.queue, nil)
		work = append(work, s.publishBatch)
	}
	// One more queue is consumed as it fills, so that acks are in flight too.
	work = append(work, (&stream{queue: r.DurableQueue("busy", nil)}).publishBatch, func(c *amqptest.Client) error {
		deliveries, err := c.Consume("busy", "", false, false, false, false, nil)
		if err != nil {
			return err
		}
		for d := range deliveries {
			if err := d.Ack(false); err != nil {
				return err
			}
		}
		return amqp.ErrClosed
	})

	for range 2 {
		r.killDuring(func() bool {
			for _, s := range streams {
				if s.progress.Load() < 2000 {
					return false
				}
			}
			return true
		}, work...)
		for _, s := range streams {
			s.check(r)
			s.progress.Store(0)
		}
	}
}

func TestKillDuringTransactions(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	tokens := amqptest.Numbers(1, 20)
	r.Send("", r.DurableQueue("ring", nil), tokens...)
	r.DurableQueue("journal", nil)

	// Each transaction takes a token, puts it back with one more mark, and adds a line to the journal.
	var commits atomic.Int64
	lap := func(c *amqptest.Client) error {
		if err := c.Tx(); err != nil {
			return err
		}
		d, ok, err := c.Get("ring", false)
		if !ok {
			return err
		}
		// An error in any of these fails the commit too.
		_ = c.Publish("", "ring", false, false, amqptest.Persistent(string(d.Body)+"+"))
		_ = d.Ack(false)
		_ = c.Publish("", "journal", false, false, amqptest.Persistent("lap"))
		if err := c.TxCommit(); err != nil {
			return err
		}
		commits.Add(1)
		return nil
	}
	r.killDuring(func() bool { return commits.Load() >= 200 }, lap, lap, lap)

	var found []string
	marks := 0
	for _, body := range amqptest.Bodies(r.Drain("ring")) {
		found, marks = append(found, strings.TrimRight(body, "+")), marks+strings.Count(body, "+")
	}
	r.ElementsMatch(tokens, found)
	r.Equal(marks, r.Depth("journal"))
	r.GreaterOrEqual(int64(marks), commits.Load())
}

func TestKillDuringDeclaresAndDeletes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const workers = 4
	name := func(worker int, round int64) string { return fmt.Sprintf("%d-%d", worker, round) }
	var rounds [workers]atomic.Int64 // finished rounds
	var work []func(*amqptest.Client) error
	for w := range workers {
		// A round leaves its queue declared and bound, or deleted if the round is odd.
		work = append(work, func(c *amqptest.Client) error {
			round := rounds[w].Load()
			q := name(w, round)
			_, err := c.QueueDeclare(q, true, false, false, false, nil)
			if err == nil {
				err = c.QueueBind(q, strconv.Itoa(w), "amq.direct", false, nil)
			}
			if err == nil && round%2 == 1 {
				_, err = c.QueueDelete(q, false, false, false)
			}
			if err == nil {
				rounds[w].Add(1)
			}
			return err
		})
	}
	r.killDuring(func() bool { return rounds[0].Load() >= 30 }, work...)

	for w := range workers {
		r.Send("amq.direct", strconv.Itoa(w), "m")
		for round := range rounds[w].Load() {
			if round%2 == 1 {
				r.False(r.HasQueue(name(w, round)), "deleted queue %s is back", name(w, round))
			} else {
				r.Equal(1, r.Depth(name(w, round)), "queue %s is bound", name(w, round))
			}
		}
	}
}

func TestEveryPublishIsConfirmed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	long := strings.Repeat("n", 255)
	r.DurableExchange(long, "topic", nil)
	r.Bind(r.DurableQueue(long, nil), long, long)
	_, err := r.QueueDeclare("transient", false, false, false, false, nil)
	r.Must(err)
	r.Bind("transient", "transient", long)

	var messages []amqp.Publishing
	for _, size := range []int{0, 1, 4096, 32 << 10, 131064, 131065, 1 << 20} {
		body := string(amqptest.Noise(0, size))
		messages = append(messages, amqptest.Persistent(body), transient(body))
	}
	for _, key := range []string{long, "transient", "unroutable"} {
		r.SendMessages(long, key, messages...)
	}
	r.Equal(len(messages), r.Depth("transient"))
	r.restart()
	r.Equal(len(messages)/2, r.Depth(long))
}

//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stowmq/stowmq/benchmarks/internal/nodes"
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
	"github.com/stowmq/stowmq/loadgen"
)

// The targets that several scenarios share.
const (
	mostMemory  = 100 * miB
	mostRestart = 3 * time.Second
	// mostIdleDisk is what the directory may hold beyond twice its live bytes.
	mostIdleDisk = 384 * miB
	// mostP99 is for a client that shares the broker with a troublesome one.
	mostP99 = 50 * time.Millisecond
)

const (
	smallBody = 16
	window    = 4096
	prefetch  = 4096
	// workers is how many connections share syncs where each request waits for one.
	workers = 32
)

// trial is one scenario's run against its own broker.
type trial struct {
	*broker
	*table
	ctx     context.Context
	options options
	// nodes are the broker and its peers.
	nodes []*broker

	mu      sync.Mutex
	clients []*rawclient.Conn
}

func (t *trial) scaled(n int) int { return max(int(float64(n)*t.options.scale), 1) }

// lasting scales a duration, but leaves it long enough to measure.
func (t *trial) lasting(d time.Duration) time.Duration {
	return max(time.Duration(float64(d)*t.options.scale), time.Second)
}

func (t *trial) sleep(d time.Duration) error {
	select {
	case <-t.ctx.Done():
	case <-time.After(d):
	}
	return t.ctx.Err()
}

// dial connects a client until hangUp, and makes the given requests.
func (t *trial) dial(requests ...amqp.Method) (*rawclient.Conn, error) {
	c, err := rawclient.Dial(t.addr)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	t.clients = append(t.clients, c)
	t.mu.Unlock()
	return c, c.Do(requests...)
}

func (t *trial) hangUp() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range t.clients {
		c.Close()
	}
	t.clients = nil
}

func (t *trial) subscribe(queue string, prefetch uint16, acks bool) (*rawclient.Conn, error) {
	c, err := t.dial()
	if err != nil {
		return nil, err
	}
	return c, c.Subscribe(queue, prefetch, acks)
}

// share has clients, each on a goroutine, do the jobs below count between them.
func (t *trial) share(clients, count int, job func(c *rawclient.Conn, i int) error) error {
	var group errgroup.Group
	for first := range clients {
		group.Go(func() error {
			c, err := t.dial()
			for i := first; i < count && err == nil; i += clients {
				err = job(c, i)
			}
			return err
		})
	}
	return group.Wait()
}

// get asks the API, and returns the header and the body of its answer.
func (t *trial) get(path string) (http.Header, []byte, error) {
	return nodes.CallAPI(t.ctx, http.MethodGet, "http://"+t.httpAddr+path, nil)
}

func durable(queue string) *amqp.QueueDeclare { return &amqp.QueueDeclare{Queue: queue, Durable: true} }

func durableWith(queue, argument string, value amqp.Value) *amqp.QueueDeclare {
	declare := durable(queue)
	declare.Arguments = amqp.Table{{Name: argument, Value: value}}
	return declare
}

// confirmed publishes a load, all of which must be acked.
func confirmed(c *rawclient.Conn, l rawclient.Load) error {
	if err := c.Publish(l); err != nil {
		return err
	}
	if nacked := c.Nacked.Load(); nacked > 0 {
		return fmt.Errorf("%d messages were nacked", nacked)
	}
	return nil
}

// fill declares the queue of a load's first key and publishes the load. It returns the rate.
func (t *trial) fill(l rawclient.Load) (float64, error) {
	c, err := t.dial(durable(l.Keys[0]))
	if err != nil {
		return 0, err
	}
	l.Window = window
	return rate(l.Count, func() error { return confirmed(c, l) })
}

func rate(count int, work func() error) (float64, error) {
	began := time.Now()
	err := work()
	return float64(count) / time.Since(began).Seconds(), err
}

// median returns the middle one of an odd number of figures.
func median[T cmp.Ordered](figures []T) T {
	return slices.Sorted(slices.Values(figures))[len(figures)/2]
}

// restartCold kills the broker, empties the page cache and starts it again.
func (t *trial) restartCold() (began time.Time, err error) {
	t.kill()
	t.hangUp()
	if err := t.dropPageCache(); err != nil {
		return began, err
	}
	began = time.Now()
	return began, t.start()
}

// crash is restartCold, timed until a queue's first message has arrived. It returns the consumer.
func (t *trial) crash(queue string) (*rawclient.Conn, error) {
	began, err := t.restartCold()
	if err != nil {
		return nil, err
	}
	c, err := t.subscribe(queue, prefetch, true)
	if err != nil {
		return nil, err
	}
	if err := c.ConsumeInOrder(0, 1); err != nil {
		return nil, err
	}
	t.timeAtMost("Start after SIGKILL, to the first delivery", time.Since(began), mostRestart)
	return c, nil
}

// load runs a checked workload on queues of its own.
func (t *trial) load(w loadgen.Workload) (*loadgen.Result, error) {
	result, err := loadgen.Run(t.ctx, loadgen.Options{URL: t.url(), Driver: loadgen.DriverLean, Timeout: time.Minute}, w)
	if err != nil {
		return nil, err
	}
	return result, result.Err()
}

// probe returns the worse p99, of confirms and of deliveries, that a light client sees.
func (t *trial) probe() (time.Duration, error) {
	w := loadgen.DefaultWorkload()
	w.Rate, w.Warmup, w.Duration = 500, 0, t.lasting(3*time.Second)
	result, err := t.load(w)
	if err != nil {
		return 0, err
	}
	return result.P99(), nil
}

// during repeats a step on another goroutine for as long as work takes.
func during(step, work func() error) error {
	ended := make(chan struct{})
	var group errgroup.Group
	group.Go(func() error {
		defer close(ended)
		return work()
	})
	group.Go(func() error {
		for {
			if err := step(); err != nil {
				return err
			}
			select {
			case <-ended:
				return nil
			default:
			}
		}
	})
	return group.Wait()
}

// probeDuring adds the latency of a light client while step is repeated.
func (t *trial) probeDuring(what string, step func() error) error {
	return during(step, func() error {
		p99, err := t.probe()
		if err == nil {
			t.timeAtMost("Another client's p99 "+what, p99, mostP99)
		}
		return err
	})
}

package loadgen

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// retryEvery is the least time between two of a client's attempts to reconnect.
const retryEvery = 50 * time.Millisecond

// session is one connection of a publisher or a consumer, and the work on it.
type session struct {
	connection
	work func(ctx context.Context) error
}

// role is a publisher or a consumer. It outlives its connections.
type role interface {
	connect(ctx context.Context, d driver) (*session, error)
}

// client keeps a role connected to one of the nodes.
type client struct {
	role      role
	nodes     nodes
	losses    *losses // nil if a lost connection ends the run
	attempted time.Time

	// Only the client's goroutine changes at and session, so it reads them unlocked.
	mu      sync.Mutex
	at      int      // in nodes
	session *session // nil between connections
	gaveUp  bool     // the session was aborted because its node was silent
}

func (c *client) connect(ctx context.Context, at int) error {
	s, err := c.role.connect(ctx, c.nodes[at].driver)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.at, c.session, c.gaveUp = at, s, false
	return err
}

// run works until the role has finished or failed. To end it sooner, cancel ctx
// and then call interrupt.
func (c *client) run(ctx context.Context) error {
	for {
		err := c.session.work(ctx)
		if _, lost := errors.AsType[lostError](err); !lost || c.losses == nil || ctx.Err() != nil {
			return err
		}
		c.drop(err)
		if err := c.reconnect(ctx); err != nil {
			return err
		}
	}
}

func (c *client) drop(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.nodes[c.at]
	if c.gaveUp {
		cause = fmt.Errorf("no answer for %v", patience(n.timeout))
	}
	c.losses.add(n, cause)
	c.session.abort()
	c.session = nil
}

// reconnect tries the nodes in turn, beginning with the next.
func (c *client) reconnect(ctx context.Context) error {
	for began := time.Now(); ; {
		if err := sleep(ctx, retryEvery-time.Since(c.attempted)); err != nil {
			return err
		}
		c.attempted = time.Now()
		next := (c.at + 1) % len(c.nodes)
		timeout := c.nodes[next].timeout
		limited, cancel := context.WithTimeout(ctx, patience(timeout))
		err := c.connect(limited, next)
		cancel()
		if err == nil {
			return context.Cause(ctx) // interrupt may have come while there was no session
		}
		if time.Since(began) > timeout {
			return fmt.Errorf("could not reconnect for %v: %w", timeout, err)
		}
	}
}

// leave makes the client leave n, if it is there.
func (c *client) leave(n *node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session != nil && c.nodes[c.at] == n {
		c.gaveUp = true
		c.session.abort()
	}
}

func (c *client) interrupt() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session != nil {
		c.session.interrupt()
	}
}

// close is called once run has returned, or if it never began.
func (c *client) close() {
	if c.session != nil {
		c.session.close()
	}
}

// clientGroup is the clients that work at one time.
type clientGroup struct {
	nodes   nodes
	losses  *losses // as in client
	clients []*client
	workers sync.WaitGroup
}

// add connects a role. Roles take the nodes in turn.
func (c *clientGroup) add(ctx context.Context, r role) error {
	added := &client{role: r, nodes: c.nodes, losses: c.losses}
	c.clients = append(c.clients, added)
	return added.connect(ctx, (len(c.clients)-1)%len(c.nodes))
}

// start sets the clients to work, and calls fail for each that fails.
func (c *clientGroup) start(ctx context.Context, fail func(error)) {
	for _, member := range c.clients {
		c.workers.Go(func() {
			if err := member.run(ctx); err != nil {
				fail(err)
			}
		})
	}
	if c.losses == nil {
		return
	}
	for _, n := range c.nodes {
		c.workers.Go(func() {
			n.watch(ctx, func() {
				for _, member := range c.clients {
					member.leave(n)
				}
			})
		})
	}
}

// disconnect follows the end of start's context. It closes nothing until all have
// stopped, or one consumer would count what another gave back.
func (c *clientGroup) disconnect() {
	for _, member := range c.clients {
		member.interrupt()
	}
	c.workers.Wait()
	for _, member := range c.clients {
		c.workers.Go(member.close)
	}
	c.workers.Wait()
}

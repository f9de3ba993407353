package endpoint

import (
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker"
)

// Authenticate finds out who the client is. The error is not for the client.
func (c *Conn) Authenticate(credentials auth.Credentials, done func(*auth.Principal, error)) {
	var user *auth.Principal
	c.start(nil, operation{
		work: func() (err error) {
			user, err = c.server.broker.Login(c.server.ctx, credentials)
			return err
		},
		done: func(err error) { done(user, err) },
	})
}

// RecordRefusal is broker.Broker.RecordRefusal, off the loop.
func (c *Conn) RecordRefusal(name string, origin auth.Origin, why string) {
	c.server.running.Go(func() { c.server.broker.RecordRefusal(name, origin, why) })
}

// Login enters a vhost as a user who has been authenticated. It records a refusal.
func (c *Conn) Login(user *auth.Principal, vhost string, done func(error)) {
	if err := c.server.admit(); err != nil {
		c.RecordRefusal(user.Name, user.Origin, err.Error())
		done(err)
		return
	}
	var client *broker.Client
	c.start(nil, operation{
		work: func() (err error) {
			client, err = c.server.broker.Connect(user, vhost, c.Evict)
			return err
		},
		done: func(err error) {
			if err == nil {
				c.client = client
				c.server.Churn.ConnectionsOpened.Add(1)
			}
			done(err)
		},
		undo: func() { client.Close() },
	})
}

// Renew replaces the token of a connection that has logged in. It stalls until all that
// came before has been answered, and then returns false. Once it has returned true, the
// protocol lets what comes after it wait with StallUnlessIdle, until done. The error is not for the client.
func (c *Conn) Renew(token string, done func(error)) bool {
	if c.stallUntilAnswered() {
		return false
	}
	client := c.client
	c.start(nil, operation{work: func() error { return client.Renew(c.server.ctx, token) }, done: done})
	return true
}

package broker

import (
	"context"
	"time"
)

// watchExpiry has a connected client lose its rights when its present token expires.
// Publishers and consumers do not look at the clock, and so must be told.
func (c *Client) watchExpiry() {
	var timer *time.Timer
	if p := c.Principal(); p != nil && !p.Expires.IsZero() {
		timer = time.AfterFunc(time.Until(p.Expires), func() {
			// A renewal may have come just too late to stop this timer.
			c.editRights(func(r *rights) { r.isExpired = r.isExpired || r.principal == p })
			c.reviewConsumers()
		})
	}
	c.setExpiryTimer(timer)
}

func (c *Client) setExpiryTimer(timer *time.Timer) {
	if old := c.expiryTimer.Swap(timer); old != nil {
		old.Stop()
	}
}

// Renew gives a connected client the rights of a newer token of the same user, even if
// the last has expired, and cancels the consumers that these forbid. It does nothing for a
// login without a token, since a password does not expire. It may wait for a back end.
// It records a refusal, whose error is not for the client.
func (c *Client) Renew(ctx context.Context, token string) error {
	c.renewing.Lock()
	defer c.renewing.Unlock()
	old := c.Principal()
	if old == nil || !old.HasToken() {
		return nil
	}
	p, err := c.broker.logins.Renew(ctx, old, token)
	if err != nil {
		c.broker.RecordRefusal(old.Name, old.Origin, "new secret: "+err.Error())
		return err
	}
	renewed, err := c.broker.rightsOf(&p, c.vhost.name)
	if err != nil {
		c.broker.recordRefusedVHost(&p, c.vhost.name, err)
		return err
	}
	// The broker's own grants stay, since a review may have brought newer ones meanwhile.
	c.editRights(func(r *rights) { r.principal, r.backend, r.isExpired = renewed.principal, renewed.backend, false })
	c.watchExpiry()
	if !c.broker.clients.has(c.id) { // it was closed during the call
		c.setExpiryTimer(nil)
	}
	c.reviewConsumers()
	return nil
}

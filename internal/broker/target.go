package broker

import "github.com/stowmq/stowmq/internal/auth"

// CheckTarget tells ahead of any message whether the client may publish to an exchange,
// or through the default exchange to a queue if one is named.
func (c *Client) CheckTarget(exchange, queue string) error {
	if err := c.mayUseExchange(auth.Write, exchange); err != nil {
		return err
	}
	switch {
	case queue != "":
		return c.FindQueue(queue)
	case exchange == "":
		return nil
	}
	if err := c.CheckExchange(exchange); err != nil {
		return err
	}
	if x := c.broker.State().Exchange(c.vhost.name, exchange); x != nil && x.Internal {
		return c.errInternal(exchange)
	}
	return nil
}

// FindQueue fails unless there is such a queue, whoever may use it.
func (c *Client) FindQueue(name string) error {
	if isReplyQueue(name) {
		_, err := c.checkReplyQueue(name)
		return err
	}
	_, err := c.findQueue(name)
	return err
}

package endpoint

import (
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Channel is one ordered stream of a connection's publishes, deliveries and
// operations. Ask StallIfBusy before each use of it, apart from Abort.
type Channel struct {
	conn   *Conn
	client *broker.Client
	id     uint16
	busy   int
	// closed: it holds nothing any more, and takes no deliveries.
	// aborted: it sends no more confirms either.
	closed, aborted bool

	publisher   *broker.Publisher
	confirming  bool
	unconfirmed unconfirmed
	tx          *transaction // nil unless the channel is transactional
	// reserved is its share of Server.unfinished.
	reserved int64

	consumers map[string]*Consumer
	replies   *replyListener
	lastTag   uint64
	unacked   unacked
	ackTimer  ackTimer
	unflushed unflushedQueues
	// prefetch is for each later consumer, and sharedPrefetch for all together.
	prefetch, sharedPrefetch int
	credit                   lazyqueue.Credit

	totals Totals
}

// OpenChannel adds a channel to a connection that has logged in. The Protocol
// hears of it by id.
func (c *Conn) OpenChannel(id uint16) (*Channel, error) {
	if err := c.server.admitChannel(); err != nil {
		return nil, err
	}
	if err := c.client.OpenChannel(); err != nil {
		return nil, err
	}
	ch := &Channel{conn: c, client: c.client, id: id}
	c.channels = append(c.channels, ch)
	c.server.Churn.ChannelsOpened.Add(1)
	ch.announce(event.ChannelCreated)
	return ch, nil
}

// Reserve takes bytes from the server's budget for unfinished messages, until
// Unreserve or the channel's close.
func (ch *Channel) Reserve(bytes int64) error {
	s := ch.conn.server
	total := s.unfinished.Add(bytes)
	if limit := s.options.MaxUnfinishedBytes; total > limit {
		s.unfinished.Add(-bytes)
		return amqp.Errorf(amqp.ResourceError, "unfinished messages and transactions of all clients have reached the limit of %d bytes", limit)
	}
	ch.reserved += bytes
	return nil
}

// Unreserve undoes Reserve.
func (ch *Channel) Unreserve(bytes int64) {
	ch.conn.server.unfinished.Add(-bytes)
	ch.reserved -= bytes
}

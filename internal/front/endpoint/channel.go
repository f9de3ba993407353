package endpoint

import (
	"cmp"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Channel is one ordered stream of a connection's publishes, deliveries and
// operations. Ask StallIfBusy before each use of it, apart from Abort.
type Channel struct {
	conn     *Conn
	client   *broker.Client
	protocol ChannelProtocol
	id       uint16
	// parent is set for a link, and links are a channel's own. See OpenLink.
	parent *Channel
	links  []*Channel
	// cleanUp, unless it is nil, runs off the loop as the last step of closing.
	cleanUp func()
	// busy counts its operations, and those of its links.
	busy int
	// closed: it holds nothing any more, and takes no deliveries.
	// aborted: it sends no more confirms either.
	closed, aborted bool

	publisher  *broker.Publisher
	confirming bool
	// lastPublish is the tag of the last publish that is to be confirmed.
	lastPublish uint64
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
	// hasPublished says that it is among Usage.Publishers.
	hasPublished bool
}

// OpenChannel adds a channel to a connection that has logged in. If only its links
// publish and consume, it needs no protocol.
func (c *Conn) OpenChannel(id uint16, protocol ChannelProtocol) (*Channel, error) {
	if err := c.server.admitChannel(); err != nil {
		return nil, err
	}
	if err := c.client.OpenChannel(); err != nil {
		return nil, err
	}
	ch := &Channel{conn: c, client: c.client, protocol: protocol, id: id}
	c.channels = append(c.channels, ch)
	c.server.Churn.ChannelsOpened.Add(1)
	ch.announce(event.ChannelCreated)
	return ch, nil
}

// OpenLink adds a channel within this one, which is what a link of AMQP 1.0 is to its session. A link
// has its own confirms and close, but the tags of its deliveries are its parent's. It keeps its parent
// busy, and ends with it. Limits and operators know only the parent, whose figures include the link's.
func (ch *Channel) OpenLink(protocol ChannelProtocol) *Channel {
	link := &Channel{conn: ch.conn, client: ch.client, protocol: protocol, id: ch.id, parent: ch}
	ch.links = append(ch.links, link)
	return link
}

// top returns a link's parent, or else the channel itself.
func (ch *Channel) top() *Channel { return cmp.Or(ch.parent, ch) }

// OnClosed has cleanUp run, off the loop, as the last step of closing.
func (ch *Channel) OnClosed(cleanUp func()) { ch.cleanUp = cleanUp }

// withLinks returns a new list, in which each channel is followed by its links.
func withLinks(channels ...*Channel) (all []*Channel) {
	for _, ch := range channels {
		all = append(append(all, ch), ch.links...)
	}
	return all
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

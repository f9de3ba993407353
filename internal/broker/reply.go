package broker

import (
	"strconv"
	"strings"
	"sync"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// ReplyQueue is the name that a client consumes from to use direct reply-to.
// Replies go straight to that client's connection, and are never stored.
const ReplyQueue = "amq.rabbitmq.reply-to"

func isReplyQueue[T string | []byte](name T) bool {
	const n = len(ReplyQueue)
	return len(name) >= n && string(name[:n]) == ReplyQueue && (len(name) == n || name[n] == '.')
}

// Replier takes a reply, on any goroutine, or returns false if it has no room.
// The message is valid during the call.
type Replier func(*message.Message) bool

type replyAddress struct {
	vhost *vhost
	name  string
}

type replyTable struct {
	mu       sync.RWMutex
	repliers map[replyAddress]Replier
}

// ListenForReplies returns the name under which r takes replies, until stop is
// called. Neither call waits.
func (c *Client) ListenForReplies(r Replier) (name string, stop func()) {
	t := &c.broker.replies
	prefix := ReplyQueue + "."
	if node := c.broker.self; node != 0 {
		prefix += strconv.FormatUint(uint64(node), 10) + "."
	}
	address := replyAddress{c.vhost, topology.GenerateName(prefix)}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.repliers == nil {
		t.repliers = make(map[replyAddress]Replier)
	}
	t.repliers[address] = r
	return address.name, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.repliers, address)
	}
}

func (t *replyTable) find(v *vhost, name string) Replier {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.repliers[replyAddress{v, name}]
}

func (t *replyTable) send(v *vhost, m *message.Message) {
	if r := t.find(v, string(m.Key)); r == nil || !r(m) {
		v.broker.Counters.Drop(queue.ReplyUndeliverable, 1)
	}
}

// replyNode returns the node that a reply address names, if that is another.
func (b *Broker) replyNode(name string) (uint32, bool) {
	if b.cluster == nil {
		return 0, false
	}
	number, _, _ := strings.Cut(strings.TrimPrefix(name, ReplyQueue+"."), ".")
	node, err := strconv.ParseUint(number, 10, 32)
	return uint32(node), err == nil && !b.host.IsHere(uint32(node)) && b.cluster.Up(uint32(node))
}

// reply sends a direct reply to its client, on whichever node that is.
func (v *vhost) reply(b *queue.Batch, m *message.Message) {
	if node, ok := v.broker.replyNode(string(m.Key)); ok {
		b.Send(node, remote.Address{Kind: remote.Reply, VHost: v.name}, &m.Message)
	} else {
		v.broker.replies.send(v, m)
	}
}

// HasReplier tells whether a client in the cluster takes replies under a name.
func (b *Broker) HasReplier(vhost, name string) bool {
	if node, ok := b.replyNode(name); ok {
		return b.cluster.HasReplier(node, vhost, name)
	}
	v := b.liveVHost(vhost)
	return b.replies.find(v, name) != nil
}

func (c *Client) checkReplyQueue(name string) (QueueStatus, error) {
	if name != ReplyQueue && !c.broker.HasReplier(c.vhost.name, name) {
		return QueueStatus{}, topology.Missing(c.queueRef(name))
	}
	return QueueStatus{Name: name, Consumers: 1}, nil
}

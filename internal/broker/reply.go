package broker

import (
	"sync"

	"github.com/stowmq/stowmq/internal/message"
	"github.com/stowmq/stowmq/internal/topology"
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
	address := replyAddress{c.vhost, topology.GenerateName(ReplyQueue + ".")}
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
		v.broker.Counters.lost[lostReply].Add(1)
	}
}

func (c *Client) checkReplyQueue(name string) (QueueStatus, error) {
	if name != ReplyQueue && c.broker.replies.find(c.vhost, name) == nil {
		return QueueStatus{}, topology.Missing(c.queueRef(name))
	}
	return QueueStatus{Name: name, Consumers: 1}, nil
}

package mgmt

import (
	"strconv"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/definitions"
	"github.com/stowmq/stowmq/internal/policy"
	"github.com/stowmq/stowmq/lazyqueue"
)

type queueView struct {
	Name       string     `json:"name"`
	VHost      string     `json:"vhost"`
	Type       string     `json:"type"`
	State      string     `json:"state"`
	Node       string     `json:"node"`
	Durable    bool       `json:"durable"`
	AutoDelete bool       `json:"auto_delete"`
	Exclusive  bool       `json:"exclusive"`
	Arguments  amqp.Table `json:"arguments"`
	appliedPolicies
	*quorumView
	*queueFigures
}

// appliedPolicies leaves out a name that it lacks, since a null breaks rabbitmqadmin's tables.
type appliedPolicies struct {
	Policy         string     `json:"policy,omitempty"`
	OperatorPolicy string     `json:"operator_policy,omitempty"`
	Effective      amqp.Table `json:"effective_policy_definition"`
}

func viewApplied(a policy.Applied) appliedPolicies {
	return appliedPolicies{a.Policy, a.Operator, a.Definition}
}

type quorumView struct {
	Leader        string   `json:"leader"`
	Members       []string `json:"members"`
	Online        []string `json:"online"`
	DeliveryLimit int64    `json:"delivery_limit"`
}

type queueFigures struct {
	backlog
	Consumers       int      `json:"consumers"`
	Persistent      int64    `json:"messages_persistent"`
	Bytes           int64    `json:"message_bytes"`
	ReadyBytes      int64    `json:"message_bytes_ready"`
	UnackedBytes    int64    `json:"message_bytes_unacknowledged"`
	PersistentBytes int64    `json:"message_bytes_persistent"`
	OldestAge       *int64   `json:"oldest_message_age_ms,omitempty"`
	MessageStats    counters `json:"message_stats"`
}

type backlog struct {
	Messages        int64   `json:"messages"`
	MessagesDetails details `json:"messages_details"`
	Ready           int64   `json:"messages_ready"`
	ReadyDetails    details `json:"messages_ready_details"`
	Unacked         int64   `json:"messages_unacknowledged"`
	UnackedDetails  details `json:"messages_unacknowledged_details"`
}

type queueDetail struct {
	queueView
	ConsumerDetails []consumerView `json:"consumer_details"`
	ExclusiveTag    *string        `json:"exclusive_consumer_tag"`
	SingleActiveTag *string        `json:"single_active_consumer_tag"`
	Owner           *connectionRef `json:"owner_pid_details,omitempty"`
}

// queueCountNames are the message_stats of a queue. Its counts go on with its
// backlog, which has rates too, and its consumers.
var queueCountNames = []string{"publish", "deliver", "get", "deliver_get", "redeliver", "ack"}

const readyCount, unackedCount, consumerCount = 6, 7, 8

func queueCounts(s lazyqueue.Stats) counts {
	cs := signed(s.Published, s.Delivered, s.Got, s.Delivered+s.Got, s.Redelivered, s.Acked)
	cs[readyCount], cs[unackedCount], cs[consumerCount] = s.Ready.Count, s.Held.Count, int64(s.Consumers)
	return cs
}

func backlogOf(cs counters) backlog {
	ready, unacked := cs.rates[readyCount], cs.rates[unackedCount]
	return backlog{
		cs.counts[readyCount] + cs.counts[unackedCount], details{ready + unacked},
		cs.counts[readyCount], details{ready}, cs.counts[unackedCount], details{unacked},
	}
}

// sumQueues adds up the counters of the queues in some vhosts, and counts the queues.
func (c *call) sumQueues(vhosts ...string) (sum counters, queues int) {
	sum.names = queueCountNames
	for _, q := range c.liveQueues(vhosts) {
		sum.add(c.rates.queues.read(q.Definition().ID, queueCountNames, queueCounts(q.Stats())))
		queues++
	}
	return sum, queues
}

func (c *call) liveQueues(vhosts []string) (queues []*broker.Queue) {
	for _, vhost := range vhosts {
		for def := range c.state.Queues(vhost) {
			if q := c.Broker.Queue(vhost, def.Name); q != nil {
				queues = append(queues, q)
			}
		}
	}
	return queues
}

func (c *call) briefQueue(q *broker.Queue) queueView {
	def, options, node := q.Definition(), q.Options(), c.Config.NodeName
	view := queueView{
		Name: def.Name, VHost: def.VHost, Type: def.Type, State: "running", Node: node,
		Durable: def.Durable, AutoDelete: def.AutoDelete, Exclusive: def.Owner != 0,
		Arguments: definitions.FromQueue(def).Arguments, appliedPolicies: viewApplied(options.Applied),
	}
	if def.Type == policy.Quorum {
		view.quorumView = &quorumView{node, []string{node}, []string{node}, options.DeliveryLimit}
	}
	return view
}

func (c *call) viewQueue(q *broker.Queue) queueView {
	view, s := c.briefQueue(q), q.Stats()
	cs := c.rates.queues.read(q.Definition().ID, queueCountNames, queueCounts(s))
	view.queueFigures = &queueFigures{
		backlog: backlogOf(cs), Consumers: s.Consumers, MessageStats: cs,
		Bytes: s.Ready.Bytes + s.Held.Bytes, ReadyBytes: s.Ready.Bytes, UnackedBytes: s.Held.Bytes,
		Persistent: s.ReadyPersistent.Count, PersistentBytes: s.ReadyPersistent.Bytes,
	}
	if arrived, ok := q.OldestReady(); ok {
		view.OldestAge = new(max(time.Since(arrived).Milliseconds(), 0))
	}
	return view
}

func listQueues(c *call) error {
	return listing[*broker.Queue, queueView]{c.liveQueues(c.vhosts(c.mayEnter)), c.viewQueue, c.briefQueue}.serve(c)
}

func getQueue(c *call) error {
	q := c.Broker.Queue(c.params["vhost"], c.params["queue"])
	if q == nil {
		return errNotFound
	}
	def := q.Definition()
	detail := queueDetail{queueView: c.viewQueue(q), ConsumerDetails: []consumerView{}}
	if detail.Consumers == 0 && def.Owner == 0 {
		return c.show(detail)
	}
	connections := c.allConnections()
	for _, info := range connections {
		if info.ClientID == def.Owner {
			detail.Owner = new(referToConnection(info))
		}
	}
	for _, k := range consumersOf(channelsOf(connections)) {
		if k.channel.connection.VHost != def.VHost || k.Queue != def.Name {
			continue
		}
		detail.ConsumerDetails = append(detail.ConsumerDetails, c.viewConsumer(k))
		if k.Exclusive {
			detail.ExclusiveTag = &k.Tag
		}
		if k.Active && q.Options().SingleActive {
			detail.SingleActiveTag = &k.Tag
		}
	}
	return c.show(detail)
}

func putQueue(c *call) error {
	var body definitions.Queue
	client, err := c.clientWith(&body)
	if err != nil {
		return err
	}
	if body.Name = c.params["queue"]; body.Name == "" {
		return badRequest("queue name is empty")
	}
	status, err := client.DeclareQueue(*body.Record(), false)
	return c.done(status.Created, err)
}

func deleteQueue(c *call) error {
	return c.discard(func(client *broker.Client, name string) (int64, error) {
		return client.DeleteQueue(name, c.flag("if-unused"), c.flag("if-empty"))
	})
}

func purgeQueue(c *call) error { return c.discard((*broker.Client).Purge) }

// discard runs an operation that returns how many of a queue's messages it has discarded.
func (c *call) discard(operation func(*broker.Client, string) (int64, error)) error {
	if c.state.Queue(c.params["vhost"], c.params["queue"]) == nil {
		return errNotFound
	}
	client, err := c.client()
	if err != nil {
		return err
	}
	count, err := operation(client, c.params["queue"])
	if err == nil && c.isOperator {
		c.w.Header().Set("X-Message-Count", strconv.FormatInt(count, 10))
	}
	return c.done(false, err)
}

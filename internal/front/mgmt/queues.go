package mgmt

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/policy"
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
	// These are false, since the broker's own queues are not listed.
	Internal      bool `json:"internal"`
	InternalOwner bool `json:"internal_owner"`
	// MissingExchanges names its dead-letter exchange if that does not exist.
	MissingExchanges []string `json:"missing_exchanges,omitempty"`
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
	DeliveryLimit *int64   `json:"delivery_limit,omitempty"`
	// Lag is that of the member that is furthest behind. It is absent while there is no leader to measure it.
	Lag          *uint64      `json:"lag,omitempty"`
	MemberStatus []memberView `json:"member_status"`
}

type queueFigures struct {
	backlog
	Consumers       int      `json:"consumers"`
	BusyKeys        int      `json:"busy_keys"`
	Persistent      int64    `json:"messages_persistent"`
	Bytes           int64    `json:"message_bytes"`
	ReadyBytes      int64    `json:"message_bytes_ready"`
	UnackedBytes    int64    `json:"message_bytes_unacknowledged"`
	PersistentBytes int64    `json:"message_bytes_persistent"`
	DeadLetterBytes int64    `json:"message_bytes_dlx"`
	HeadTimestamp   uint64   `json:"head_message_timestamp,omitzero"`
	OldestAge       *int64   `json:"oldest_message_age_ms,omitempty"`
	Memory          int64    `json:"memory"`
	Capacity        float64  `json:"consumer_capacity"`
	Utilisation     float64  `json:"consumer_utilisation"`
	MessageStats    counters `json:"message_stats"`
	*deduplicationFigures
	*streamFigures
	*retentionFigures
	residence
}

// residence is all zeroes: a queue holds no messages in memory, so it pages none out.
type residence struct {
	InRAM         int `json:"messages_ram"`
	ReadyInRAM    int `json:"messages_ready_ram"`
	UnackedInRAM  int `json:"messages_unacknowledged_ram"`
	BytesInRAM    int `json:"message_bytes_ram"`
	PagedOut      int `json:"messages_paged_out"`
	PagedOutBytes int `json:"message_bytes_paged_out"`
}

// deduplicationFigures are shown only for a queue that deduplicates.
type deduplicationFigures struct {
	IDs        int    `json:"deduplication_ids"`
	Duplicates uint64 `json:"duplicates_dropped"`
}

type backlog struct {
	Messages        int64   `json:"messages"`
	MessagesDetails details `json:"messages_details"`
	Ready           int64   `json:"messages_ready"`
	ReadyDetails    details `json:"messages_ready_details"`
	Unacked         int64   `json:"messages_unacknowledged"`
	UnackedDetails  details `json:"messages_unacknowledged_details"`
	Delayed         int64   `json:"messages_delayed"`
	DeadLetters     int64   `json:"messages_dlx"`
}

type queueDetail struct {
	queueView
	ConsumerDetails []consumerView `json:"consumer_details"`
	ExclusiveTag    *string        `json:"exclusive_consumer_tag"`
	SingleActiveTag *string        `json:"single_active_consumer_tag"`
	Owner           *connectionRef `json:"owner_pid_details,omitempty"`
	Incoming        noBreakdown    `json:"incoming"`
	Deliveries      noBreakdown    `json:"deliveries"`
	// A list leaves these out where a single queue has null. They hide the fields of their names above.
	Policy         *string `json:"policy"`
	OperatorPolicy *string `json:"operator_policy"`
	HeadTimestamp  *uint64 `json:"head_message_timestamp"`
}

// queueCountNames are the message_stats of a queue. The counts without a name are
// its backlog, which has rates too, and its consumers. Nodes exchange them by
// position, so new ones go at the end.
var queueCountNames = []string{
	"publish", "deliver", "get", "deliver_get", "redeliver", "ack",
	consumerCount + 1: "deliver_no_ack", "get_no_ack", "get_empty",
}

const readyCount, unackedCount, delayedCount, deadLetterCount, consumerCount = 6, 7, 8, 9, 10

// trafficCounts are what this node's clients have done with a queue.
func trafficCounts(q *queue.Queue) counts {
	e := q.Events()
	return signed([]uint64{
		q.Published(), e[queue.Delivered], e[queue.Got], e.Deliveries(), e[queue.Redelivered], e[queue.Acked],
		consumerCount + 1: e[queue.DeliveredNoAck], e[queue.GotNoAck], e[queue.GotEmpty],
	}...)
}

func (cs *counts) setBacklog(s lazyqueue.Stats) {
	cs[readyCount], cs[unackedCount], cs[delayedCount] = s.Ready.Count, s.Held.Count, s.Waiting.Count
	cs[deadLetterCount], cs[consumerCount] = s.DeadLetters.Count, int64(s.Consumers)
}

func backlogOf(cs counters) backlog {
	b := backlog{
		Ready: cs.counts[readyCount], ReadyDetails: details{cs.rates[readyCount]},
		Unacked: cs.counts[unackedCount], UnackedDetails: details{cs.rates[unackedCount]},
		Delayed: cs.counts[delayedCount], DeadLetters: cs.counts[deadLetterCount],
	}
	for _, part := range [...]int{readyCount, unackedCount, delayedCount, deadLetterCount} {
		b.Messages += cs.counts[part]
		b.MessagesDetails.Rate += cs.rates[part]
	}
	return b
}

func (s *queueReader) briefQueue(q *queue.Queue) queueView {
	def, options, place := q.Definition(), q.Options(), s.place(q)
	view := queueView{
		Name: def.Name, VHost: def.VHost, Type: def.Type, State: "running", Node: place.Leader,
		Durable: def.Durable, AutoDelete: def.AutoDelete, Exclusive: def.Owner != 0,
		Arguments: definitions.FromQueue(def).Arguments, appliedPolicies: viewApplied(options.Applied),
	}
	if options.DeadLetter {
		view.MissingExchanges = s.missingExchanges(def.VHost, options.DeadLetterExchange)
	}
	if place.Leader == "" && len(place.Members) > 0 {
		view.Node = place.Members[0].Node
	}
	switch {
	case place.Leader != "":
	case place.Replicated && spareVoters(place) < 0:
		view.State = "minority"
	default:
		view.State = "down"
	}
	if hasMembers(q) {
		view.quorumView = viewQuorum(place)
	}
	if def.Type == policy.Quorum {
		view.DeliveryLimit = &options.DeliveryLimit
	}
	return view
}

func viewQuorum(place cluster.GroupStatus) *quorumView {
	view := &quorumView{Leader: place.Leader, Members: []string{}, Online: []string{}, MemberStatus: viewMembers(place)}
	var lag uint64
	for _, m := range place.Members {
		view.Members = append(view.Members, m.Node)
		if m.Online {
			view.Online = append(view.Online, m.Node)
		}
		lag = max(lag, m.Lag)
	}
	if place.Leader != "" {
		view.Lag = &lag
	}
	return view
}

// viewQueue gives no figures, rather than zeroes, for a queue that no node serves.
func (s *queueReader) viewQueue(q *queue.Queue) queueView {
	view := s.briefQueue(q)
	r, ok := s.read(q)
	if !ok {
		return view
	}
	view.queueFigures = &queueFigures{
		backlog: backlogOf(r.counters), Consumers: r.Consumers, BusyKeys: r.BusyKeys, MessageStats: r.counters,
		Bytes: r.Total().Bytes, ReadyBytes: r.Ready.Bytes, UnackedBytes: r.Held.Bytes,
		Persistent: r.ReadyPersistent.Count, PersistentBytes: r.ReadyPersistent.Bytes,
		DeadLetterBytes: r.DeadLetters.Bytes, HeadTimestamp: s.headTimestamp(q),
		Memory: r.Memory, Capacity: r.capacity, Utilisation: r.capacity,
	}
	if q.Definition().IsStream() {
		view.streamFigures = viewStream(&r.Stats, view.Node)
	}
	view.retentionFigures = viewRetention(q, &r.Stats)
	if q.Options().Deduplication.On() {
		ids := q.Deduplication()
		view.deduplicationFigures = &deduplicationFigures{ids.IDs, ids.Duplicates}
		view.Memory += ids.Memory
	}
	if arrived, ok := q.OldestReady(); ok {
		view.OldestAge = new(max(time.Since(arrived).Milliseconds(), 0))
	}
	return view
}

// depthView is the part of a queueView that list_queues shows by default, and its like.
type depthView struct {
	Name string `json:"name"`
	*backlog
}

func (s *queueReader) viewDepth(q *queue.Queue) depthView {
	view := depthView{Name: q.Definition().Name}
	if r, ok := s.read(q); ok {
		view.backlog = new(backlogOf(r.counters))
	}
	return view
}

func listQueues(c *call) error {
	s := c.readQueues(c.vhosts(c.mayEnter)...)
	s.queues = slices.DeleteFunc(s.queues, func(q *queue.Queue) bool { return !c.wantsPolicies(q.Options().Applied) })
	all := s.queues
	l := listing{
		items: indexes(len(all)),
		view:  func(i int) any { return s.viewQueue(all[i]) },
		brief: func(i int) any { return s.briefQueue(all[i]) },
		depth: func(i int) any { return s.viewDepth(all[i]) },
		name:  func(i int) string { return all[i].Definition().Name },
		narrow: func(shown []int) {
			s.queues = make([]*queue.Queue, len(shown))
			for i, from := range shown {
				s.queues[i] = all[from]
			}
		},
	}
	return l.serve(c)
}

func getQueue(c *call) error {
	s, q, err := c.readNamedQueue()
	if err != nil {
		return err
	}
	def := q.Definition()
	view := s.viewQueue(q)
	detail := queueDetail{queueView: view, ConsumerDetails: []consumerView{}, Policy: orNull(view.Policy), OperatorPolicy: orNull(view.OperatorPolicy)}
	if view.queueFigures != nil {
		detail.HeadTimestamp = orNull(view.HeadTimestamp)
	}
	if detail.queueFigures != nil && detail.Consumers == 0 && def.Owner == 0 {
		return c.show(detail)
	}
	connections := c.findConnections(selection{VHost: &def.VHost})
	for _, conn := range connections {
		if conn.ClientID == def.Owner {
			detail.Owner = &conn.View.connectionRef
		}
	}
	for _, k := range consumersOf(connections) {
		if k.Queue.Name != def.Name {
			continue
		}
		detail.ConsumerDetails = append(detail.ConsumerDetails, k)
		if k.Exclusive {
			detail.ExclusiveTag = &k.Tag
		}
		if k.Active && q.Options().SingleActive {
			detail.SingleActiveTag = &k.Tag
		}
	}
	return c.show(detail)
}

// actOnQueue knows no action, like RabbitMQ since it lost its mirrors: replicas catch up by themselves.
func actOnQueue(c *call) error {
	if c.state.Queue(c.params["vhost"], c.params["queue"]) == nil {
		return &failure{http.StatusNotFound, "not_found", "queue_not_found"}
	}
	return badRequest("unknown action: replicas catch up by themselves")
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
		c.w.Header().Set(mgmtapi.MessageCountHeader, strconv.FormatInt(count, 10))
	}
	return c.done(false, err)
}

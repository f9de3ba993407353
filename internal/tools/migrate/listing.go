package migrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/policy"
)

// queue is a queue as the management API shows it.
type queue struct {
	VHost      string     `json:"vhost"`
	Name       string     `json:"name"`
	Type       string     `json:"type"`
	Durable    bool       `json:"durable"`
	AutoDelete bool       `json:"auto_delete"`
	Exclusive  bool       `json:"exclusive"`
	Arguments  amqp.Table `json:"arguments"`
	Members    []string   `json:"members"`

	Policy   string `json:"policy"`
	Operator string `json:"operator_policy"`
	// Effective is relied on only at StowMQ. RabbitMQ's is a sample, if it has one.
	Effective *amqp.Table `json:"effective_policy_definition"`

	State    string `json:"state"`
	Messages int    `json:"messages"`
	Ready    int    `json:"messages_ready"`
	Unacked  int    `json:"messages_unacknowledged"`
	// Bytes is nil while no node serves the queue. RabbitMQ is not asked for it.
	Bytes *int64 `json:"message_bytes"`
}

// stateDown is that of a queue which has not answered, so that only its definition is known.
const stateDown = "down"

func (q *queue) object() definitions.Object { return queueObject(q.VHost, q.Name) }

func (q *queue) isStream() bool { return q.Type == policy.Stream }

// waiting counts the messages that wait for a retry, or to be dead-lettered.
func (q *queue) waiting() int { return max(q.Messages-q.Ready-q.Unacked, 0) }

// isCurrent tells whether the broker lists a queue's present counts, and not a sample.
func (p *peer) isCurrent(q *queue) bool {
	return (p.isStowMQ() || q.Type == policy.Classic) && q.State != stateDown
}

// askUnacked returns 0 for a quorum queue of RabbitMQ, which counts whoever holds a message as a consumer.
func (p *peer) askUnacked(ctx context.Context, q *queue) (int, error) {
	target := path("queues", q.VHost, q.Name)
	switch {
	case p.isStowMQ():
	case q.Type == policy.Quorum:
		return 0, nil
	default:
		target += "?disable_stats=true&enable_queue_totals=true"
	}
	var now queue
	err := p.get(ctx, target, &now)
	return now.Unacked, err
}

func queueObject(vhost, name string) definitions.Object {
	return definitions.Object{Kind: "queue", VHost: vhost, Name: name}
}

// listQueues returns the queues in those of the vhosts that the broker has, by vhost and name.
func (p *peer) listQueues(ctx context.Context, vhosts []string) (all []queue, err error) {
	for _, vhost := range vhosts {
		var queues []queue
		if p.isStowMQ() {
			err = p.get(ctx, path("queues", vhost), &queues)
		} else {
			queues, err = p.askRabbitQueues(ctx, vhost)
		}
		if err != nil && !isMissing(err) {
			return nil, fmt.Errorf("%s: list the queues of vhost '%s': %w", p.flag, vhost, err)
		}
		for i := range queues {
			queues[i].Type = cmp.Or(queues[i].Type, policy.Classic)
		}
		slices.SortFunc(queues, func(a, b queue) int { return strings.Compare(a.Name, b.Name) })
		all = append(all, queues...)
	}
	return all, nil
}

// askRabbitQueues does without statistics, so that RabbitMQ asks each queue for its policy
// and each classic one for its present totals. It waits only a second for the next answer,
// and then leaves out the rest, so those are added from the list of definitions.
func (p *peer) askRabbitQueues(ctx context.Context, vhost string) (answered []queue, err error) {
	target := path("queues", vhost) + "?disable_stats=true&enable_queue_totals="
	var defined []queue
	if err := p.get(ctx, target+"false", &defined); err != nil {
		return nil, err
	}
	if err := p.get(ctx, target+"true", &answered); err != nil {
		return nil, err
	}
	hasAnswered := make(map[string]bool, len(answered))
	for _, q := range answered {
		hasAnswered[q.Name] = true
	}
	for _, q := range defined {
		if !hasAnswered[q.Name] {
			q.State = stateDown
			answered = append(answered, q)
		}
	}
	return answered, nil
}

// listSelected returns the source's queues that the run is about.
func (m *migration) listSelected(ctx context.Context) ([]queue, error) {
	vhosts, err := m.listVHosts(ctx)
	if err != nil {
		return nil, err
	}
	queues, err := m.source.listQueues(ctx, vhosts)
	return slices.DeleteFunc(queues, func(q queue) bool { return !m.selection.has(q.Name) }), err
}

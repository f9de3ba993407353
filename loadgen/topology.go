package loadgen

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/rabbitmq/amqp091-go"
)

const (
	// maxKeys bounds the routing keys that one publisher takes turns on.
	maxKeys = 4096
	// bindsPerReply is how many binds are pipelined before one awaits its reply.
	bindsPerReply = 100
)

// topology is the exchange, queues and bindings of one run. Their names are
// random, so a run never touches what someone else declared.
type topology struct {
	Workload
	prefix   string
	exchange string // empty for the default exchange
	queues   []string
}

func newTopology(w Workload) *topology {
	t := &topology{Workload: w, prefix: "loadgen-" + strings.ToLower(rand.Text()[:8])}
	if w.Exchange != ExchangeDefault {
		t.exchange = t.prefix
	}
	for q := range w.Queues {
		t.queues = append(t.queues, fmt.Sprintf("%s-%d", t.prefix, q))
	}
	return t
}

// targets returns the queues that a publisher feeds. Behind a fanout each gets
// every message; otherwise they take turns.
func (t *topology) targets(publisher int) []int {
	first, step := publisher%t.Queues, t.Publishers
	if t.Exchange == ExchangeFanout {
		first, step = 0, 1
	}
	var queues []int
	for q := first; q < t.Queues; q += step {
		queues = append(queues, q)
	}
	return queues
}

// share says which of a publisher's messages a queue gets: those whose sequence
// number is first + n*stride. The zero share gets none.
type share struct{ first, stride uint64 }

// shares returns each queue's share of each publisher, indexed in that order.
func (t *topology) shares() [][]share {
	shares := make([][]share, t.Queues)
	for q := range shares {
		shares[q] = make([]share, t.Publishers)
	}
	for p := range t.Publishers {
		targets := t.targets(p)
		for turn, q := range targets {
			shares[q][p] = share{uint64(turn), uint64(len(targets))}
			if t.Exchange == ExchangeFanout {
				shares[q][p] = share{0, 1}
			}
		}
	}
	return shares
}

// keys returns the routing keys that a publisher uses in turn. On a topic
// exchange they range over the patterns, so that the broker has to match them.
func (t *topology) keys(publisher int) []string {
	if t.Exchange == ExchangeFanout {
		return []string{""}
	}
	targets := t.targets(publisher)
	var keys []string
	for n := range max(1, min(t.Bindings/t.Queues, maxKeys/len(targets))) {
		for _, q := range targets {
			if t.Exchange == ExchangeTopic {
				keys = append(keys, fmt.Sprintf("order.%d.%d.created", q, n))
			} else {
				keys = append(keys, t.queues[q])
			}
		}
	}
	return keys
}

// binding returns the queue and the key of the i-th binding.
func (t *topology) binding(i int) (queue, key string) {
	q, n := i%t.Queues, i/t.Queues
	if t.Exchange != ExchangeTopic {
		return t.queues[q], t.queues[q]
	}
	return t.queues[q], fmt.Sprintf("order.%d.%d.%c", q, n, "*#"[n%2])
}

// declare creates everything as durable. It heeds ctx only between replies, so
// that nothing is still being created when remove runs.
func (t *topology) declare(ctx context.Context, ch *amqp091.Channel) error {
	arguments := amqp091.Table{}
	if t.RetentionBytes > 0 {
		arguments["x-retention-bytes"] = t.RetentionBytes
	}
	if t.Quorum {
		arguments[amqp091.QueueTypeArg] = amqp091.QueueTypeQuorum
	} else if t.Stream {
		arguments[amqp091.QueueTypeArg] = amqp091.QueueTypeStream
	}
	for _, queue := range t.queues {
		if err := ctx.Err(); err != nil {
			return err
		}
		if _, err := ch.QueueDeclare(queue, true, false, false, false, arguments); err != nil {
			return fmt.Errorf("declare queue %s: %w", queue, err)
		}
	}
	if t.exchange == "" {
		return nil
	}
	if err := ch.ExchangeDeclare(t.exchange, string(t.Exchange), true, false, false, false, nil); err != nil {
		return fmt.Errorf("declare exchange %s: %w", t.exchange, err)
	}
	for left := max(t.Bindings, t.Queues) - 1; left >= 0; left-- {
		queue, key := t.binding(left)
		noWait := left%bindsPerReply != 0
		if err := ch.QueueBind(queue, key, t.exchange, noWait, nil); err != nil {
			return fmt.Errorf("bind queue %s: %w", queue, err)
		}
		if err := ctx.Err(); err != nil && !noWait {
			return err
		}
	}
	return nil
}

// depth returns the number of messages that are ready in the queues.
func (t *topology) depth(ch *amqp091.Channel) (total int, err error) {
	for _, queue := range t.queues {
		state, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
		if err != nil {
			return 0, fmt.Errorf("inspect queue %s: %w", queue, err)
		}
		total += state.Messages
	}
	return total, nil
}

func (t *topology) remove(ch *amqp091.Channel) error {
	if t.exchange != "" {
		if err := ch.ExchangeDelete(t.exchange, false, false); err != nil {
			return err
		}
	}
	for _, queue := range t.queues {
		if _, err := ch.QueueDelete(queue, false, false, false); err != nil {
			return err
		}
	}
	return nil
}

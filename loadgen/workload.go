// Package loadgen drives an AMQP broker with a workload, measures it, and
// checks what comes back.
//
// Each publisher and each consumer has a connection and a goroutine of its own.
// Every body carries its publisher, its sequence number and its send time, and
// the rest of it can be derived from those. So loss, duplicates, reordering and
// damage are found without remembering messages. Clocks, locks and shared
// counters are touched once per batch, not once per message.
//
// A run removes what it declared, however it ends. Runs share no state, and any
// goroutine may start one.
package loadgen

import (
	"errors"
	"fmt"
	"time"
)

// Exchange is how messages reach the queues.
type Exchange string

// The ways to route. All but ExchangeFanout put a message in one queue.
const (
	ExchangeDefault Exchange = "default"
	ExchangeDirect  Exchange = "direct"
	ExchangeFanout  Exchange = "fanout"
	ExchangeTopic   Exchange = "topic"
)

// Body is what messages contain.
type Body string

// The kinds of body.
const (
	BodyRandom Body = "random" // does not compress
	BodyJSON   Body = "json"   // looks, and compresses, like an order
)

// Limits that keep a run's memory and sockets bounded.
const (
	maxClients  = 1024 // publishers, and also consumers
	maxSize     = 128 << 20
	maxWindow   = 1 << 16
	maxPrefetch = 1<<16 - 1
	maxBindings = 1_000_000
	maxRate     = 1_000_000_000
	maxBacklog  = 1_000_000_000
	maxDuration = 30 * 24 * time.Hour
)

// Workload says what to send and how to receive it.
type Workload struct {
	Publishers int  `json:"publishers"`
	Queues     int  `json:"queues"`
	Consumers  int  `json:"consumers_per_queue"`
	Quorum     bool `json:"quorum"`
	// Stream declares stream queues, which their consumers read from the start.
	Stream   bool     `json:"stream,omitempty"`
	Exchange Exchange `json:"exchange"`
	// Bindings is the number of patterns on a topic exchange; 0 means one per
	// queue.
	Bindings   int  `json:"bindings"`
	Size       int  `json:"size"`
	Body       Body `json:"body"`
	Persistent bool `json:"persistent"`
	// MessageIDs gives each message a message id of its own.
	MessageIDs bool `json:"message_ids,omitempty"`
	// RetentionBytes, unless 0, has each queue retain so much of what is acked. Only StowMQ heeds it.
	RetentionBytes int64 `json:"retention_bytes,omitempty"`
	// ConfirmWindow is how many messages a publisher may have unconfirmed.
	// ConfirmBatch makes it send that many and then wait for all. At most one
	// is set; neither means no confirms.
	ConfirmWindow int `json:"confirm_window"`
	ConfirmBatch  int `json:"confirm_batch"`
	Prefetch      int `json:"prefetch"`
	// AckBatch is the number of deliveries per ack; 0 consumes without acks.
	AckBatch int `json:"ack_batch"`
	// Rate is messages per second over all publishers; 0 is as fast as possible.
	Rate     int           `json:"rate"`
	Warmup   time.Duration `json:"warmup_ns"`
	Duration time.Duration `json:"duration_ns"`
	// ConsumerDelay is how long a consumer takes over each message before it
	// acks, until the timed window closes.
	ConsumerDelay time.Duration `json:"consumer_delay_ns,omitempty"`
	// Backlog is a number of messages to publish before any consumer connects.
	// The timed window is then their drain, which may take up to Duration.
	// Meanwhile the publishers go on at Rate, and rest if that is 0.
	Backlog int `json:"backlog,omitempty"`
}

// DefaultWorkload is one confirmed, acknowledged stream of persistent 1 KiB
// messages.
func DefaultWorkload() Workload {
	return Workload{
		Publishers: 1, Queues: 1, Consumers: 1, Exchange: ExchangeDefault,
		Size: 1024, Body: BodyRandom, Persistent: true,
		ConfirmWindow: 256, Prefetch: 1000, AckBatch: 100,
		Warmup: time.Second, Duration: 10 * time.Second,
	}
}

// FireAndForget returns w with transient messages, no confirms and no acks.
func (w Workload) FireAndForget() Workload {
	w.Persistent, w.ConfirmWindow, w.ConfirmBatch, w.Prefetch, w.AckBatch = false, 0, 0, 0, 0
	return w
}

// InBatches returns w with publishers that send size messages and then wait for
// all their confirms.
func (w Workload) InBatches(size int) Workload {
	w.ConfirmWindow, w.ConfirmBatch = 0, size
	return w
}

// maxUnconfirmed is 0 if the workload uses no confirms.
func (w Workload) maxUnconfirmed() int { return max(w.ConfirmWindow, w.ConfirmBatch) }

// Validate reports the first setting that is out of range or contradicts
// another.
func (w Workload) Validate() error {
	for _, setting := range []struct {
		name             string
		value, low, high int
	}{
		{"publishers", w.Publishers, 1, maxClients},
		{"queues", w.Queues, 1, maxClients},
		{"consumers per queue", w.Consumers, 1, maxClients / max(w.Queues, 1)},
		{"bindings", w.Bindings, 0, maxBindings},
		{"size of a " + string(w.Body) + " body", w.Size, w.Body.minSize(), maxSize},
		{"confirm window", w.ConfirmWindow, 0, maxWindow},
		{"confirm batch", w.ConfirmBatch, 0, maxWindow},
		{"prefetch", w.Prefetch, 0, maxPrefetch},
		{"ack batch", w.AckBatch, 0, maxPrefetch},
		{"rate", w.Rate, 0, maxRate},
		{"backlog", w.Backlog, 0, maxBacklog},
	} {
		if setting.value < setting.low || setting.value > setting.high {
			return fmt.Errorf("%s must be from %d to %d, not %d", setting.name, setting.low, setting.high, setting.value)
		}
	}
	switch {
	case w.Body != BodyRandom && w.Body != BodyJSON:
		return fmt.Errorf("body must be random or json, not %q", w.Body)
	case w.Exchange != ExchangeDefault && w.Exchange != ExchangeDirect && w.Exchange != ExchangeFanout && w.Exchange != ExchangeTopic:
		return fmt.Errorf("exchange must be default, direct, fanout or topic, not %q", w.Exchange)
	case w.Stream && w.Quorum:
		return errors.New("choose quorum queues or streams, not both")
	case w.Stream && w.Consumers > 1:
		return errors.New("each consumer of a stream gets all its messages, so a stream takes one here")
	case w.Stream && w.Prefetch == 0:
		return errors.New("a stream's consumer needs acks and a prefetch")
	case w.Bindings > 0 && w.Exchange != ExchangeTopic:
		return errors.New("bindings need the topic exchange")
	case w.Bindings > 0 && w.Bindings < w.Queues:
		return fmt.Errorf("%d bindings cannot reach %d queues", w.Bindings, w.Queues)
	case w.ConfirmWindow > 0 && w.ConfirmBatch > 0:
		return errors.New("choose a confirm window or a confirm batch, not both")
	case w.Prefetch > 0 && w.AckBatch == 0:
		return errors.New("a prefetch has no effect without acks: set it to 0")
	case w.Prefetch > 0 && w.AckBatch > w.Prefetch:
		return fmt.Errorf("an ack batch of %d never fills under a prefetch of %d", w.AckBatch, w.Prefetch)
	case w.Duration <= 0 || w.Duration > maxDuration:
		return fmt.Errorf("duration must be above 0 and at most %v, not %v", maxDuration, w.Duration)
	case w.Warmup < 0 || w.Warmup > maxDuration:
		return fmt.Errorf("warmup must be from 0 to %v, not %v", maxDuration, w.Warmup)
	case w.RetentionBytes < 0:
		return fmt.Errorf("retention bytes must be at least 0, not %d", w.RetentionBytes)
	case w.RetentionBytes > 0 && w.Stream:
		return errors.New("a stream keeps its messages anyway, and takes no retention bytes")
	case w.ConsumerDelay < 0:
		return fmt.Errorf("consumer delay must be at least 0, not %v", w.ConsumerDelay)
	case w.Backlog > 0 && w.maxUnconfirmed() == 0:
		return errors.New("a backlog needs confirms, which tell when it is in the queues")
	case w.Backlog > 0 && w.Warmup > 0:
		return errors.New("a backlog takes no warmup: set it to 0")
	}
	return nil
}

// String describes the workload in one line.
func (w Workload) String() string {
	queue, mode, confirms, acks := "queue", "transient", "no confirms", "no acks"
	if w.Quorum {
		queue = "quorum queue"
	} else if w.Stream {
		queue = "stream"
	}
	if w.Persistent {
		mode = "persistent"
	}
	if w.ConfirmWindow > 0 {
		confirms = fmt.Sprintf("confirm window %d", w.ConfirmWindow)
	} else if w.ConfirmBatch > 0 {
		confirms = fmt.Sprintf("confirm batch %d", w.ConfirmBatch)
	}
	if w.AckBatch > 0 {
		acks = fmt.Sprintf("prefetch %d, ack batch %d", w.Prefetch, w.AckBatch)
	}
	route := string(w.Exchange) + " exchange"
	if w.Bindings > 0 {
		route += " with " + plural(w.Bindings, "binding")
	}
	text := fmt.Sprintf("%s, %s, %s, %s, %d B %s %s, %s, %s", plural(w.Publishers, "publisher"), route,
		plural(w.Queues, queue), plural(w.Queues*w.Consumers, "consumer"), w.Size, w.Body, mode, confirms, acks)
	if w.MessageIDs {
		text += ", message ids"
	}
	if w.RetentionBytes > 0 {
		text += fmt.Sprintf(", retaining %d B", w.RetentionBytes)
	}
	if w.ConsumerDelay > 0 {
		text += fmt.Sprintf(", consumer delay %v", w.ConsumerDelay)
	}
	if w.Backlog > 0 {
		text += ", backlog of " + formatCount(uint64(w.Backlog))
	}
	if w.Rate > 0 {
		text += ", " + FormatRate(float64(w.Rate)) + " msg/s"
	}
	return text
}

package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// Outcome is what a publisher has been told about a message.
type Outcome string

const (
	// Confirmed is acked or committed, and not returned. The broker must account for it.
	Confirmed Outcome = "confirmed"
	// Returned is given back as unroutable, so it must be in no queue.
	Returned Outcome = "returned"
	// Nacked promises nothing either way.
	Nacked Outcome = "nacked"
)

// maxBatch is the most messages that one call of Publish takes.
const maxBatch = 64

// Publisher is a channel in confirm mode. Its methods return errors, so any one
// goroutine may use it.
type Publisher struct {
	channel *amqp.Channel
	returns chan amqp.Return
}

// NewPublisher connects a publisher to a node.
func (s *Site) NewPublisher(node int) *Publisher {
	s.t.Helper()
	c := s.Dial(node)
	c.Must(c.Confirm(false))
	return &Publisher{c.Channel, c.NotifyReturn(make(chan amqp.Return, maxBatch))}
}

// Publish sends up to 64 messages whose bodies differ, and waits for their outcomes.
func (p *Publisher) Publish(exchange, key string, mandatory bool, messages ...amqp.Publishing) ([]Outcome, error) {
	ctx, cancel := context.WithTimeout(context.Background(), amqptest.Patience)
	defer cancel()
	var err error
	pending := make([]*amqp.DeferredConfirmation, len(messages))
	for i := range messages {
		pending[i], err = p.channel.PublishWithDeferredConfirm(exchange, key, mandatory, false, messages[i])
		if err != nil {
			return nil, err
		}
	}
	outcomes := slices.Repeat([]Outcome{Nacked}, len(messages))
	for i, confirmation := range pending {
		acked, err := confirmation.WaitContext(ctx)
		if err != nil {
			return nil, fmt.Errorf("publish %q has no answer: %w", messages[i].Body, err)
		}
		if acked {
			outcomes[i] = Confirmed
		}
	}
	if p.channel.IsClosed() { // the library reports a closed channel as nacks
		return nil, errors.New("the publisher's channel was closed")
	}
	return outcomes, MarkReturned(outcomes, messages, p.returns)
}

// MarkReturned empties returns into outcomes. A return comes before its message's
// ack or commit-ok, so all are there by then.
func MarkReturned(outcomes []Outcome, messages []amqp.Publishing, returns <-chan amqp.Return) error {
	for len(returns) > 0 {
		body := (<-returns).Body
		i := slices.IndexFunc(messages, func(m amqp.Publishing) bool { return slices.Equal(m.Body, body) })
		if i < 0 || outcomes[i] == Returned {
			return fmt.Errorf("message %q was returned twice, or after its answer", body)
		}
		outcomes[i] = Returned
	}
	return nil
}

// totals counts publishes by their outcomes.
type totals map[Outcome]int

// explainedBy complains unless gone covers every confirmed message. It may cover
// nacked ones too, so with none of those it is an equality.
func (t totals) explainedBy(gone Drops) error {
	sum := 0
	for _, count := range gone {
		sum += count
	}
	switch {
	case sum < t[Confirmed]:
		return fmt.Errorf("%d confirmed messages are unaccounted for: the publishers saw %v, and the broker reports %v", t[Confirmed]-sum, t, gone)
	case sum > t[Confirmed]+t[Nacked]:
		return fmt.Errorf("%d messages too many are accounted for: the publishers saw %v, and the broker reports %v", sum-t[Confirmed]-t[Nacked], t, gone)
	}
	return nil
}

// flood publishes without pause through every node, with and without mandatory,
// until stop.
func (s *Site) flood(exchange, key string, headers amqp.Table) (stop func() totals) {
	s.t.Helper()
	const fastBatches = 100
	messages := make([]amqp.Publishing, maxBatch)
	for i := range messages {
		messages[i] = amqptest.Persistent(strconv.Itoa(i))
		messages[i].Headers = headers
	}
	var (
		stopping   atomic.Bool
		publishing sync.WaitGroup
		mu         sync.Mutex
		failure    error
	)
	sum := totals{}
	for node := range max(len(s.Nodes), 2) {
		p := s.NewPublisher(node)
		publishing.Go(func() {
			for batch := 0; !stopping.Load(); batch++ {
				// On a busy machine a backlog would slow the scenario, and so grow further.
				if batch > fastBatches {
					time.Sleep(10 * time.Millisecond)
				}
				mandatory := batch%2 == 0
				outcomes, err := p.Publish(exchange, key, mandatory, messages...)
				mu.Lock()
				for _, outcome := range outcomes {
					sum[outcome]++
				}
				failure = errors.Join(failure, err)
				mu.Unlock()
				if err != nil {
					return
				}
			}
		})
	}
	return func() totals {
		s.t.Helper()
		stopping.Store(true)
		publishing.Wait()
		require.NoError(s.t, failure)
		return sum
	}
}

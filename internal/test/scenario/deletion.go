package scenario

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// Deletions lists what must hold when messages meet a queue that is being deleted.
var Deletions = map[string]Scenario{
	"if-empty fails or the publisher is told":       deleteIfEmptyRacesAPublish,
	"delete-ok counts what was confirmed":           deleteRacesPublishes(false),
	"if-unused counts what was confirmed":           deleteRacesPublishes(true),
	"auto-delete counts what was confirmed":         autoDeleteRacesPublishes,
	"x-expires counts what was confirmed":           expiryRacesPublishes,
	"a dead letter is in the queue or counted":      deleteRacesDeadLetters,
	"an at-least-once dead letter is never dropped": deleteRacesHeldDeadLetters,
	"a delayed message is in the queue or counted":  deleteRacesDelayedMessages,
	"a publish that another queue took is acked":    deleteRacesAFanout,
	"a declare gives a new queue":                   deleteRacesADeclare,
}

// rounds is how often a scenario deletes its queue.
const rounds = 10

// ProlongDeletion gives "q" bindings that match nothing. A lone broker otherwise
// deletes a queue too quickly for a message to meet it often.
func (s *Site) ProlongDeletion() {
	s.t.Helper()
	if len(s.Nodes) > 1 {
		return
	}
	bindings := make([]string, 500)
	for i := range bindings {
		bindings[i] = fmt.Sprintf(`{"vhost": "/", "source": "amq.topic", "destination": "q", "destination_type": "queue", "routing_key": "%d"}`, i)
	}
	s.Request(http.MethodPost, "/api/definitions", `{"bindings": [`+strings.Join(bindings, ",")+`]}`)
}

// DeleteIfEmpty deletes "q" in the background.
func DeleteIfEmpty(c *amqptest.Client) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := c.QueueDelete("q", false, true, false)
		done <- err
	}()
	return done
}

// In every other round the publish is sent together with the delete. In the rest
// it follows the cancel that a consumer gets when the queue has been found empty.
func deleteIfEmptyRacesAPublish(t *testing.T, s *Site) {
	publisher, deleter, watcher := s.NewPublisher(1), s.Dial(2), s.Dial(0)
	cancels := watcher.NotifyCancel(make(chan string, 1))
	deleted := totals{} // the publishes of the rounds in which if-empty succeeded
	for round := range 4 * rounds {
		s.Declare("q")
		s.ProlongDeletion()
		deleter.Depth("q") // waits for an election
		var answer <-chan error
		if round%2 == 0 {
			answer = DeleteIfEmpty(deleter)
		} else {
			watcher.Subscribe("q", "", nil)
			answer = DeleteIfEmpty(deleter)
			amqptest.Next(t, cancels)
		}
		outcomes, err := publisher.Publish("", "q", true, amqptest.Persistent("m"))
		require.NoError(t, err)
		refusal := amqptest.Next(t, answer)
		if refusal == nil {
			deleted[outcomes[0]]++
			continue
		}
		require.ErrorContains(t, refusal, "not empty")
		require.Equal(t, Confirmed, outcomes[0], "a delete that failed must not cost the publish")
		deleter = deleter.Sibling()
		deleter.Expect("q", "m")
	}
	s.Await(func() error { return deleted.explainedBy(s.Dropped()) })
	require.Zero(t, s.Dropped()["queue_deleted"], "if-empty deleted a message")
}

// deleteRepeatedly lets declare make "q", and deletes it once messages flow into
// it. It returns the sum of the counts in delete-ok.
func (s *Site) deleteRepeatedly(ifUnused bool, declare func()) (sum int) {
	s.t.Helper()
	deleter := s.Dial(2)
	for range rounds {
		declare()
		s.ProlongDeletion()
		require.True(s.t, amqptest.Eventually(func() bool { return deleter.Depth("q") > 0 }), "nothing reaches the queue")
		count, err := deleter.QueueDelete("q", ifUnused, false, false)
		require.NoError(s.t, err)
		sum += count
	}
	return sum
}

// awaitBalance expects each confirmed message to be in a delete-ok or counted
// under one reason, and the counter of deleted queues to agree with the former.
func (s *Site) awaitBalance(published totals, inDeleteOk int, reason string) {
	s.t.Helper()
	s.Await(func() error {
		return published.explainedBy(Drops{"in delete-ok": inDeleteOk, reason: s.Dropped()[reason]})
	})
	want := Drops{"queue_deleted": inDeleteOk}
	if count := s.Dropped()[reason]; count > 0 {
		want[reason] = count
	}
	s.awaitDropped(want)
}

func deleteRacesPublishes(ifUnused bool) Scenario {
	return func(_ *testing.T, s *Site) {
		stop := s.flood("", "q", nil)
		deleted := s.deleteRepeatedly(ifUnused, func() { s.Declare("q") })
		s.awaitBalance(stop(), deleted, "unroutable")
	}
}

// awaitCounted is awaitBalance for deletions that nobody gets a delete-ok for.
func (s *Site) awaitCounted(published totals) {
	s.t.Helper()
	s.Await(func() error {
		drops := s.Dropped()
		return published.explainedBy(Drops{"queue_deleted": drops["queue_deleted"], "unroutable": drops["unroutable"]})
	})
}

func autoDeleteRacesPublishes(t *testing.T, s *Site) {
	consumer := s.Dial(2)
	consumer.Must(consumer.Qos(1, 0, false))
	stop := s.flood("", "q", nil)
	for round := range rounds {
		_, err := s.home.QueueDeclare("q", true, true, false, false, nil) // a quorum queue cannot be auto-delete
		require.NoError(t, err)
		s.ProlongDeletion()
		tag := strconv.Itoa(round)
		amqptest.Next(t, consumer.Subscribe("q", tag, nil))
		consumer.Must(consumer.Cancel(tag, false))
		s.AwaitGone("q")
	}
	s.awaitCounted(stop())
}

func expiryRacesPublishes(_ *testing.T, s *Site) {
	stop := s.flood("", "q", nil)
	for range rounds {
		// The policy comes second, or the queue could expire before its declare-ok.
		s.Declare("q")
		s.ProlongDeletion()
		s.Request(http.MethodPut, "/api/policies/%2F/brief", `{"pattern": "^q$", "definition": {"expires": 5}}`)
		s.AwaitGone("q")
		s.Request(http.MethodDelete, "/api/policies/%2F/brief", "")
	}
	s.awaitCounted(stop())
}

var expiresIntoQ = amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "q"}

// declareAway makes "q" on another node than the home, if there is one.
func (s *Site) declareAway() func() {
	away := s.Dial(1)
	return func() { away.DurableQueue("q", amqp.Table{"x-queue-type": s.QueueType}) }
}

func deleteRacesDeadLetters(_ *testing.T, s *Site) {
	stop := s.flood("", s.Declare("source", expiresIntoQ), nil)
	deleted := s.deleteRepeatedly(false, s.declareAway())
	s.awaitBalance(stop(), deleted, "dead_letter_unroutable")
}

func deleteRacesHeldDeadLetters(_ *testing.T, s *Site) {
	stop := s.flood("", s.Declare("source", expiresIntoQ, AtLeastOnce), nil)
	deleted := s.deleteRepeatedly(false, s.declareAway())
	published := stop()
	s.Declare("q")
	s.Await(func() error {
		return published.explainedBy(Drops{"in delete-ok": deleted, "in the last queue": s.home.Depth("q")})
	})
	s.awaitDropped(Drops{"queue_deleted": deleted})
}

func deleteRacesDelayedMessages(_ *testing.T, s *Site) {
	s.home.DurableExchange("later", "x-delayed-message", amqp.Table{"x-delayed-type": "fanout"})
	stop, declare := s.flood("later", "", amqp.Table{"x-delay": 1}), s.declareAway()
	deleted := s.deleteRepeatedly(false, func() {
		declare()
		s.home.Bind("q", "", "later")
	})
	s.awaitBalance(stop(), deleted, "delayed_unroutable")
}

func deleteRacesAFanout(t *testing.T, s *Site) {
	s.home.Bind(s.Declare("steady"), "", "amq.fanout")
	stop := s.flood("amq.fanout", "", nil)
	deleted := s.deleteRepeatedly(false, func() { s.home.Bind(s.Declare("q"), "", "amq.fanout") })
	published := stop()
	require.Equal(t, totals{Confirmed: s.home.Depth("steady")}, published)
	s.awaitDropped(Drops{"queue_deleted": deleted})
}

// A consumer's cancel shows that the old queue has ended. A declare that follows
// it cannot have found that queue, however far the delete has got.
func deleteRacesADeclare(t *testing.T, s *Site) {
	consumer, deleter := s.Dial(0), s.Dial(2)
	cancels := consumer.NotifyCancel(make(chan string, 1))
	for round := range rounds {
		consumer.Subscribe(s.Declare("q"), "", nil)
		s.ProlongDeletion()
		deleted := DeleteIfEmpty(deleter)
		amqptest.Next(t, cancels)
		s.Declare("q")
		require.NoError(t, amqptest.Next(t, deleted))
		require.True(t, s.home.HasQueue("q"), "round %d: the delete took the queue that was declared after it", round)
		s.home.Send("", "q", "m")
		s.home.Expect("q", "m")
	}
}

package linking_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func (s *site) move(from, to string) {
	s.t.Helper()
	s.setShovel(object{"src-uri": here, "src-queue": from, "dest-uri": here, "dest-queue": to, "src-delete-after": "queue-length"})
}

func TestMessagesThatAreMovedThereAndBackAreNoDuplicates(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.DurableQueue("orders", amqp.Table{"x-message-deduplication": true})
	s.SendMessages("", "orders", amqp.Publishing{MessageId: "1", Body: []byte("1")})
	s.move("orders", "parked")
	s.await(isGone)
	s.move("parked", "orders")
	s.await(isGone)
	s.Expect("orders", "1")
}

func TestMovePushesNothingOut(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Send("", s.DurableQueue("out", amqp.Table{"x-max-length": 2}), "own")
	s.Send("", s.DurableQueue("in", nil), "1", "2", "3")
	s.move("in", "out")
	s.await(isHeldFor("full"))
	s.Receive(s.mustConsume("out"), "own", "1", "2", "3")
	s.await(isGone)
}

func TestCCHeaderTakesNoCopyBackToItsSource(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.DurableQueue("audit", nil)
	s.SendMessages("", s.DurableQueue("orders", nil), amqp.Publishing{Headers: amqp.Table{"CC": []any{"audit"}}, Body: []byte("1")})
	s.move("audit", "archive")
	s.await(isGone)
	s.Expect("archive", "1")
	s.Expect("audit")
}

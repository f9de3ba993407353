package simulation

import (
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/scenario"
)

// sender is one publisher of a balance's traffic, which goes to "q" through amq.direct.
type sender struct {
	number  int
	rng     *rand.Rand
	publish func(mandatory bool, messages []amqp.Publishing) ([]scenario.Outcome, error)
}

// newSenders returns a publisher with confirms for each of three nodes, and one with transactions.
func newSenders(site *scenario.Site, rng *rand.Rand) (senders []*sender) {
	for number := range 4 {
		s := &sender{number: number, rng: rand.New(rand.NewPCG(rng.Uint64(), 0))}
		if number < 3 {
			p := site.NewPublisher(number)
			s.publish = func(mandatory bool, messages []amqp.Publishing) ([]scenario.Outcome, error) {
				return p.Publish("amq.direct", "q", mandatory, messages...)
			}
		} else {
			conn := site.Dial(rng.IntN(3)).Conn
			s.publish = func(mandatory bool, messages []amqp.Publishing) ([]scenario.Outcome, error) {
				return s.transact(conn, mandatory, messages)
			}
		}
		senders = append(senders, s)
	}
	return senders
}

func pauseUpTo(rng *rand.Rand, limit time.Duration) {
	time.Sleep(time.Duration(rng.Int64N(int64(limit))))
}

// transact leaves its transaction open for a while, so that the queue can go meanwhile.
func (s *sender) transact(conn *amqp.Connection, mandatory bool, messages []amqp.Publishing) ([]scenario.Outcome, error) {
	ch, err := conn.Channel()
	if err != nil {
		return nil, err
	}
	defer ch.Close()
	returns := ch.NotifyReturn(make(chan amqp.Return, len(messages)))
	err = ch.Tx()
	for _, m := range messages {
		err = errors.Join(err, ch.Publish("amq.direct", "q", mandatory, false, m))
	}
	if err != nil {
		return nil, err
	}
	pauseUpTo(s.rng, 5*time.Millisecond)
	outcome := scenario.Confirmed
	err = ch.TxCommit()
	if refusal, ok := errors.AsType[*amqp.Error](err); ok && refusal.Code == amqp.PreconditionFailed {
		outcome, err = scenario.Nacked, nil // a transaction's way of nacking
	}
	outcomes := slices.Repeat([]scenario.Outcome{outcome}, len(messages))
	return outcomes, errors.Join(err, scenario.MarkReturned(outcomes, messages, returns))
}

// send publishes at least one batch, and goes on until stop is closed. It slows down
// as it goes, so that a step that takes long does not leave much to be drained.
// ttl gives some messages an expiration, and says what may then become of them.
func (s *sender) send(l *ledger, during string, ttl *reasons, stop <-chan struct{}) error {
	for pause := 2 * time.Millisecond; ; pause += 100 * time.Microsecond {
		pauseUpTo(s.rng, pause)
		accounts := make([]*account, 1+s.rng.IntN(8))
		messages := make([]amqp.Publishing, len(accounts))
		for i := range accounts {
			accounts[i] = &account{publisher: s.number, during: during}
			messages[i] = amqptest.Persistent(l.open(accounts[i]))
			if ttl != nil && s.rng.IntN(4) == 0 {
				messages[i].Expiration, accounts[i].excuses = []string{"0", "1", "10"}[s.rng.IntN(3)], *ttl
			}
		}
		outcomes, err := s.publish(s.rng.IntN(2) == 0, messages)
		if err != nil {
			return err
		}
		for i, outcome := range outcomes {
			accounts[i].outcome = outcome
		}
		select {
		case <-stop:
			return nil
		default:
		}
	}
}

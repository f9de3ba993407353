package conformance

import (
	"bytes"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

var publishCases = scenarios{
	"properties arrive unchanged": func(s *stage) {
		s.queue(nil)
		sent := amqp.Publishing{
			Headers: amqptest.EveryFieldType(), ContentType: "application/json", ContentEncoding: "gzip",
			DeliveryMode: 2, Priority: 7, CorrelationId: "c", ReplyTo: "r", Expiration: "600000", MessageId: "m",
			Timestamp: time.Unix(1700000000000, 0), // milliseconds, as some clients send
			Type:      "t", UserId: "guest", AppId: "a", Body: []byte("m"),
		}
		s.SendMessages("", s.q, sent)
		d := s.Take(s.q)
		s.Equal(sent, republished(&d))
	},
	"delivery mode 3": func(s *stage) {
		s.queue(nil)
		s.SendMessages("", s.q, amqp.Publishing{DeliveryMode: 3, Body: []byte("m")})
		s.Expect(s.q, "m")
	},
	"bodies of every size reach every queue": func(s *stage) {
		s.exchange("fanout", nil)
		queues := []string{s.boundQueue("a", "", s.x), s.boundQueue("b", "", s.x)}
		const payload = 131072 - 8
		sizes := []int{0, 1, payload - 1, payload, payload + 1, 3 * payload, 1 << 20}
		for _, size := range sizes {
			s.Send(s.x, "", string(amqptest.Noise(1, size)))
		}
		for _, q := range queues {
			for _, size := range sizes {
				s.True(bytes.Equal(amqptest.Noise(1, size), s.Take(q).Body), "body of %d bytes", size)
			}
		}
	},
	"body above 16 MiB": func(s *stage) {
		s.queue(nil)
		body := make([]byte, 16<<20+1)
		s.tryPublish(amqp.Publishing{Body: body})
		s.acceptedOnlyByStowMQ(messageSize, failed("message size 16777217 is larger than configured max size 16777216"))
		if s.stowMQ(messageSize) {
			s.True(bytes.Equal(body, s.Take(s.q).Body))
		}
	},
	"persistent and transient messages share one order": func(s *stage) {
		s.queue(nil)
		bodies := amqptest.Numbers(1, 200)
		var messages []amqp.Publishing
		for i, body := range bodies {
			messages = append(messages, amqp.Publishing{DeliveryMode: uint8(1 + i%2), Body: []byte(body)})
		}
		s.SendMessages("", s.q, messages...)
		s.Expect(s.q, bodies...)
	},
	"mandatory return comes before the ack": func(s *stage) {
		s.exchange("direct", nil)
		returns := s.NotifyReturn(make(chan amqp.Return, 2))
		s.Send(s.x, "k", "not mandatory")
		headers := amqp.Table{"x-dotnet-pub-seq-no": int64(2)}
		s.Equal([]bool{true}, s.Offer(s.x, "k", true, withHeaders("m", headers)))
		s.Len(returns, 1)
		s.Equal(amqp.Return{
			ReplyCode: 312, ReplyText: "NO_ROUTE", Exchange: s.x, RoutingKey: "k",
			Headers: headers, DeliveryMode: 2, Body: []byte("m"),
		}, <-returns)
	},
	"mandatory return without confirms": func(s *stage) {
		returns := s.NotifyReturn(make(chan amqp.Return, 1))
		body := amqptest.Noise(2, 300_000)
		s.Must(s.PublishWithContext(s.t.Context(), "", s.q, true, false, amqp.Publishing{Body: body}))
		s.True(bytes.Equal(body, amqptest.Next(s.t, returns).Body))
	},
	"one full queue of two nacks": func(s *stage) {
		s.exchange("fanout", nil)
		s.queue(amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
		s.Bind(s.q, "", s.x)
		roomy := s.boundQueue("roomy", "", s.x)
		s.Send(s.x, "", "1")
		s.Equal([]bool{false}, s.Offer(s.x, "", false, amqptest.Persistent("2")))
		s.Expect(s.q, "1")
		s.Expect(roomy, "1", "2")
	},
	"CC and BCC": func(s *stage) {
		s.exchange("direct", nil)
		queues := []string{s.boundQueue("to", "to", s.x), s.boundQueue("cc", "cc", s.x), s.boundQueue("bcc", "bcc", s.x)}
		s.Bind(queues[0], "cc", s.x)
		cc := []any{"cc", int32(1), "to"}
		s.SendMessages(s.x, "to", withHeaders("m", amqp.Table{"CC": cc, "BCC": []any{"bcc"}, "other": "kept"}))
		for _, q := range queues {
			d := s.Expect(q, "m")[0]
			s.Equal("to", d.RoutingKey)
			s.Equal(amqp.Table{"CC": cc, "other": "kept"}, d.Headers)
		}
	},
	"CC through the default exchange": func(s *stage) {
		s.queue(nil)
		s.SendMessages("", s.name("missing"), withHeaders("m", amqp.Table{"CC": []any{s.q}}))
		s.Expect(s.q, "m")
	},
	"a channel sees its own publishes": func(s *stage) {
		s.queue(nil)
		for range 20 {
			s.Post("", s.q, "get")
			s.Equal([]string{"get"}, amqptest.Bodies(s.Drain(s.q)))
			s.Post("", s.q, "1", "2", "3")
			count, err := s.QueuePurge(s.q, false)
			s.Must(err)
			s.Equal(3, count)
		}
		s.Post("", s.q, "1", "2")
		count, err := s.QueueDelete(s.q, false, false, false)
		s.Must(err)
		s.Equal(2, count)
	},
	"declare counts the channel's own publishes": func(s *stage) {
		s.queue(nil)
		for n := 1; n <= 20; n++ {
			s.Post("", s.q, "m")
			s.settledDepth(s.q, n)
		}
	},
	"channel close waits for publishes": func(s *stage) {
		s.queue(nil)
		publisher := s.dial()
		publisher.Post("", s.q, amqptest.Numbers(1, 100)...)
		s.Must(publisher.Close())
		s.settledDepth(s.q, 100)
	},
	"connection close waits for publishes": func(s *stage) {
		s.queue(nil)
		publisher := s.dial()
		publisher.Post("", s.q, amqptest.Numbers(1, 100)...)
		s.Must(publisher.Conn.Close())
		s.settledDepth(s.q, 100)
	},
	"publishes before a channel error are kept": func(s *stage) {
		s.queue(nil)
		publisher := s.Sibling()
		publisher.Post("", s.q, "1", "2")
		publisher.Post(s.x, "", "refused")
		s.refused(publisher, reason{code: 404, detail: "no $X"})
		s.Expect(s.q, "1", "2")
	},
}

// settledDepth checks a depth that StowMQ must report at once, and that RabbitMQ may report a moment late.
func (s *stage) settledDepth(queue string, n int) {
	s.t.Helper()
	if s.stowMQ(exactCounts) {
		s.Equal(n, s.Depth(queue))
	} else {
		s.AwaitDepth(queue, n)
	}
}

// republished returns a message with a delivery's properties and body.
func republished(d *amqp.Delivery) amqp.Publishing {
	return amqp.Publishing{
		Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode,
		Priority: d.Priority, CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration,
		MessageId: d.MessageId, Timestamp: d.Timestamp, Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body,
	}
}

var transactionCases = scenarios{
	"publishes are invisible until commit": func(s *stage) {
		s.queue(nil)
		s.Must(s.Tx())
		s.Must(s.Tx())
		s.Must(s.TxCommit())
		s.Post("", s.q, "1", "2")
		s.Empty(s.Drain(s.q))
		s.Must(s.TxCommit())
		s.Equal([]string{"1", "2"}, amqptest.Bodies(s.dial().Drain(s.q)))
	},
	"rollback and close drop publishes": func(s *stage) {
		s.queue(nil)
		tx := s.transaction()
		tx.Post("", s.q, "rolled back")
		s.Must(tx.TxRollback())
		tx.Post("", s.q, "committed")
		s.Must(tx.TxCommit())
		tx.Post("", s.q, "abandoned")
		s.Must(tx.Close())
		s.Expect(s.q, "committed")
	},
	"returns come before commit-ok": func(s *stage) {
		s.Must(s.Tx())
		returns := s.NotifyReturn(make(chan amqp.Return, 1))
		s.Must(s.PublishWithContext(s.t.Context(), "", s.q, true, false, amqptest.Persistent("m")))
		s.Must(s.TxCommit())
		s.Len(returns, 1)
	},
	"rollback leaves acked deliveries unacked": func(s *stage) {
		s.filledQueue(nil, "1", "2")
		tx := s.transaction()
		first, _ := tx.Take(s.q), tx.Take(s.q)
		s.Must(tx.Ack(2, true))
		s.Must(tx.TxRollback())
		s.Zero(tx.Depth(s.q))
		s.Must(first.Ack(false))
		s.Must(tx.TxCommit())
		s.Must(tx.Close())
		s.True(s.Expect(s.q, "2")[0].Redelivered)
	},
	"uncommitted acks are requeued on close": func(s *stage) {
		s.filledQueue(nil, "m")
		tx := s.transaction()
		s.Must(tx.Take(s.q).Ack(false))
		s.Must(tx.Close())
		s.Expect(s.q, "m")
	},
	"rejects wait for commit": func(s *stage) {
		dead := s.deadLetterQueue(nil)
		s.Send("", s.q, "requeued", "rejected")
		tx := s.transaction()
		first, second := tx.Take(s.q), tx.Take(s.q)
		s.Must(first.Reject(true))
		s.Must(second.Reject(false))
		s.Zero(tx.Depth(s.q) + tx.Depth(dead))
		s.Must(tx.TxCommit())
		s.Expect(s.q, "requeued")
		s.Expect(dead, "rejected")
	},
	"commit into a full queue": func(s *stage) {
		s.queue(amqp.Table{"x-max-length": 2, "x-overflow": "reject-publish"})
		tx := s.transaction()
		tx.Post("", s.q, "1", "2", "3")
		s.Error(tx.TxCommit())
		s.refused(tx, failed("partial tx completion"))
		s.Expect(s.q, "1", "2")
	},
}

// transaction opens another channel in transaction mode.
func (s *stage) transaction() *amqptest.Client {
	s.t.Helper()
	tx := s.Sibling()
	s.Must(tx.Tx())
	return tx
}

const replyTo = "amq.rabbitmq.reply-to"

var replyToCases = scenarios{
	"request and reply": func(s *stage) {
		requester := s.dial()
		replies, address := s.request(requester)
		s.Regexp(`^amq\.rabbitmq\.reply-to\..+`, address)
		s.Equal(amqp.Queue{Name: address, Consumers: 1}, s.Inspect(address))
		returns := s.NotifyReturn(make(chan amqp.Return, 2))
		s.Equal([]bool{true}, s.Offer("", address, true, amqp.Publishing{CorrelationId: "7", Body: []byte("pong")}))
		reply := s.Receive(replies, "pong")[0]
		s.Equal([]string{"7", "", address}, []string{reply.CorrelationId, reply.Exchange, reply.RoutingKey})

		s.Must(requester.Conn.Close())
		s.await("the reply address is gone", func() bool { return !s.HasQueue(address) })
		s.Equal([]bool{true}, s.Offer("", address, true, amqp.Publishing{}))
		s.Empty(returns)
	},
	"requesters get their own replies": func(s *stage) {
		firstReplies, first := s.request(s.Sibling())
		secondReplies, second := s.request(s.Sibling())
		bodies := amqptest.Numbers(1, 50)
		s.Post("", second, bodies...)
		s.Post("", first, "only")
		s.Receive(firstReplies, "only")
		s.Receive(secondReplies, bodies...)
	},
	"declare probes for support": func(s *stage) {
		want := amqp.Queue{Name: replyTo, Consumers: 1}
		s.Equal(want, s.Inspect(replyTo))
		q, err := s.QueueDeclare(replyTo, false, false, false, false, nil)
		s.Must(err)
		s.Equal(want, q)
	},
	"request without a consumer": func(s *stage) {
		s.tryPublish(amqp.Publishing{ReplyTo: replyTo})
		s.refused(s.Client, failed("fast reply consumer does not exist"))
	},
	"request after cancel": func(s *stage) {
		s.consumeReplies(s.Client)
		s.Must(s.Cancel("replies", false))
		s.tryPublish(amqp.Publishing{ReplyTo: replyTo})
		s.refused(s.Client, failed("fast reply consumer does not exist"))
	},
	"consumer with acks": func(s *stage) {
		_, _ = s.Consume(replyTo, "", false, false, false, false, nil)
		s.refused(s.Client, failed("reply consumer cannot acknowledge"))
	},
	"second consumer": func(s *stage) {
		s.consumeReplies(s.Client)
		_, _ = s.Consume(replyTo, "", true, false, false, false, nil)
		s.refused(s.Client, failed("reply consumer already set"))
	},
	"get": func(s *stage) {
		_, _, _ = s.Get(replyTo, true)
		s.refused(s.Client, reason{code: 404, detail: "no queue 'amq.rabbitmq.reply-to' in vhost '/'"})
	},
}

func (s *stage) consumeReplies(c *amqptest.Client) <-chan amqp.Delivery {
	s.t.Helper()
	replies, err := c.Consume(replyTo, "replies", true, false, false, false, nil)
	s.NoError(err)
	return replies
}

// request sends a request from c, and returns c's replies and the address that the responder sees.
func (s *stage) request(c *amqptest.Client) (replies <-chan amqp.Delivery, address string) {
	s.t.Helper()
	s.queue(nil)
	replies = s.consumeReplies(c)
	c.SendMessages("", s.q, amqp.Publishing{ReplyTo: replyTo, Body: []byte("ping")})
	return replies, s.Expect(s.q, "ping")[0].ReplyTo
}

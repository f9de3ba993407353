package conformance

import (
	"strings"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

var amqp10ConnectionCases = scenarios10{
	"server properties": func(s *stage10) {
		properties := s.conn.Properties()
		s.Equal(either(s.stage, product, "StowMQ", "RabbitMQ"), properties["product"])
		for _, name := range []string{"version", "cluster_name", "node", "platform"} {
			s.NotEmpty(properties[name], name)
		}
	},
	"vhost as the host name": func(s *stage10) {
		s.queue(nil)
		s.dial10(&amqp10.ConnOptions{HostName: "vhost:/"}).send(s.address, durable("m"))
		conn, err := amqp10.Dial(s.ctx, s.url, &amqp10.ConnOptions{HostName: "vhost:" + s.name("missing")})
		if err == nil { // a refusal follows an open
			_, err = conn.NewSession(s.ctx, nil)
		}
		s.Error(err)
	},
	"wrong password": func(s *stage10) {
		_, err := amqp10.Dial(s.ctx, strings.Replace(s.url, "@", "-not@", 1), nil)
		s.ErrorContains(err, "SASL PLAIN auth failed")
	},
	"large message in small frames": func(s *stage10) {
		s.queue(nil)
		small, body := s.dial10(&amqp10.ConnOptions{MaxFrameSize: 1024}), string(amqptest.Noise(1, 700_000))
		small.send(s.address, durable(body), durable("after"))
		small.expect(small.receiver(s.address, nil), body, "after")
	},
	"more messages than any first credit": func(s *stage10) {
		s.queue(nil)
		sender, err := s.session.NewSender(s.ctx, s.address, &amqp10.SenderOptions{SettlementMode: amqp10.SenderSettleModeSettled.Ptr()})
		s.NoError(err)
		bodies := amqptest.Numbers(0, 1200)
		for _, body := range bodies {
			s.NoError(sender.Send(s.ctx, durable(body), nil))
		}
		s.expect(s.receiver(s.address, &amqp10.ReceiverOptions{Credit: 2000}), bodies...)
	},
}

var amqp10AddressCases = scenarios10{
	"percent-encoding": func(s *stage10) {
		queue := s.DurableQueue(s.name("a/b é"), nil)
		s.send(queueAddress(s.prefix+"a%2Fb%20%C3%A9"), durable("m"))
		s.Expect(queue, "m")
	},
	"exchange and key": func(s *stage10) {
		s.exchange("direct", nil)
		keyed, bare := s.boundQueue("keyed", "k", s.x), s.boundQueue("bare", "", s.x)
		s.send("/exchanges/"+s.x+"/k", durable("keyed"))
		s.send("/exchanges/"+s.x, durable("bare"))
		s.Expect(bare, "bare")
		m := s.expect(s.receiver(queueAddress(keyed), nil), "keyed")
		s.Equal([]any{s.x, "k"}, []any{m.Annotations["x-exchange"], m.Annotations["x-routing-key"]})
	},
	"missing queue": func(s *stage10) {
		_, err := s.session.NewSender(s.ctx, s.address, nil)
		s.Equal("no queue '"+s.q+"' in vhost '/'", s.linkRefused(err, amqp10.ErrCondNotFound))
		_, err = s.session.NewReceiver(s.ctx, s.address, nil)
		s.linkRefused(err, amqp10.ErrCondNotFound)
	},
	"missing exchange": func(s *stage10) {
		_, err := s.session.NewSender(s.ctx, "/exchanges/"+s.x+"/k", nil)
		s.linkRefused(err, amqp10.ErrCondNotFound)
	},
	"internal exchange": func(s *stage10) {
		s.Must(s.ExchangeDeclare(s.x, "fanout", true, false, true, false, nil))
		_, err := s.session.NewSender(s.ctx, "/exchanges/"+s.x, nil)
		s.linkRefused(err, amqp10.ErrCondUnauthorizedAccess)
	},
	"null target": func(s *stage10) {
		s.queue(nil)
		sender := s.sender("")
		to := func(address string) amqp10.DeliveryState {
			return s.outcome(sender, durableWith("m", amqp10.MessageProperties{To: &address}))
		}
		s.IsType(&amqp10.StateAccepted{}, to(s.address))
		s.IsType(&amqp10.StateReleased{}, to(queueAddress(s.name("missing"))))
		s.rejectedWith(amqp10.ErrCondNotFound, to("/exchanges/"+s.x+"/k"))
		s.rejectedWith(amqp10.ErrCondPreconditionFailed, to("/nonsense/"))
		s.rejectedWith(amqp10.ErrCondPreconditionFailed, s.outcome(sender, durable("m")))
		s.Expect(s.q, "m")
	},
	"version 1 creates a queue": func(s *stage10) {
		s.send("/queue/"+s.q, durable("one"))
		s.send(s.q, durable("two"))
		s.expect(s.receiver("/amq/queue/"+s.q, nil), "one", "two")
	},
	"version 1 binds a source": func(s *stage10) {
		s.exchange("topic", nil)
		receiver := s.receiver("/exchange/"+s.x+"/order.*", nil)
		s.send("/exchange/"+s.x+"/order.paid", durable("by address"))
		s.send("/exchange/"+s.x, durableWith("by subject", amqp10.MessageProperties{Subject: new("order.sent")}))
		s.expect(receiver, "by address", "by subject")
	},
	"version 1 topic": func(s *stage10) {
		receiver := s.receiver("/topic/"+s.prefix+".#", nil)
		s.send("/topic/"+s.prefix+".paid", durable("m"))
		s.expect(receiver, "m")
	},
	"temporary queue": func(s *stage10) {
		receiver := s.receiver("", &amqp10.ReceiverOptions{DynamicAddress: true, SourceCapabilities: []string{"temporary-queue"}, SourceExpiryPolicy: amqp10.ExpiryPolicyLinkDetach})
		queue, ok := strings.CutPrefix(receiver.Address(), "/queues/")
		s.True(ok && strings.HasPrefix(queue, "amq.dyn-"), receiver.Address())
		s.send(receiver.Address(), durable("m"))
		s.expect(receiver, "m")
	},
	"direct reply-to": func(s *stage10) {
		s.queue(nil)
		replies := s.receiver("", &amqp10.ReceiverOptions{
			Credit: 10, DynamicAddress: true, SourceCapabilities: []string{"rabbitmq:volatile-queue"},
			SourceExpiryPolicy: amqp10.ExpiryPolicyLinkDetach, RequestedSenderSettleMode: amqp10.SenderSettleModeSettled.Ptr(),
		})
		s.send(s.address, durableWith("ping", amqp10.MessageProperties{ReplyTo: new(replies.Address())}))
		s.Post("", s.Take(s.q).ReplyTo, "pong from 0-9-1")
		s.expect(replies, "pong from 0-9-1")
		s.dial10(nil).send(replies.Address(), durable("pong from 1.0"))
		s.expect(replies, "pong from 1.0")
	},
	"dynamic source of no kind": func(s *stage10) {
		_, err := s.session.NewReceiver(s.ctx, "", &amqp10.ReceiverOptions{DynamicAddress: true})
		s.ErrorContains(err, "amqp:not-implemented")
	},
}

var amqp10OutcomeCases = scenarios10{
	"unroutable is released": func(s *stage10) {
		s.exchange("direct", nil)
		s.IsType(&amqp10.StateReleased{}, s.outcome(s.sender("/exchanges/"+s.x+"/k"), durable("m")))
	},
	"a full queue rejects": func(s *stage10) {
		s.filledQueue(amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"}, "fits")
		s.IsType(&amqp10.StateRejected{}, s.outcome(s.sender(s.address), durable("does not")))
		s.Expect(s.q, "fits")
	},
	"another's user id": func(s *stage10) {
		s.queue(nil)
		err := s.sender(s.address).Send(s.ctx, durableWith("m", amqp10.MessageProperties{UserID: []byte("someone else")}), nil)
		s.linkRefused(err, amqp10.ErrCondUnauthorizedAccess)
		s.Expect(s.q)
	},
	"accepted": func(s *stage10) {
		s.filledQueue(nil, "taken", "left")
		receiver := s.receiver(s.address, nil)
		m := s.expect(receiver, "taken")
		s.True(m.Header.FirstAcquirer)
		s.NoError(receiver.AcceptMessage(s.ctx, m))
		s.expect(receiver, "left")
		s.NoError(receiver.Close(s.ctx))
		s.True(s.Expect(s.q, "left")[0].Redelivered)
	},
	"released": func(s *stage10) {
		s.filledQueue(quorum(nil), "m")
		receiver := s.receiver(s.address, nil)
		s.NoError(receiver.ReleaseMessage(s.ctx, s.expect(receiver, "m")))
		m := s.expect(receiver, "m")
		s.False(m.Header.FirstAcquirer)
		s.EqualValues(either(s.stage, deliveryCount10, 1, 0), m.Header.DeliveryCount)
		s.EqualValues(1, m.Annotations["x-delivery-count"])
	},
	"rejected": func(s *stage10) {
		dead := s.deadLetterQueue(nil)
		s.send(s.address, durable("m"))
		receiver := s.receiver(s.address, nil)
		s.NoError(receiver.RejectMessage(s.ctx, s.expect(receiver, "m"), nil))
		m := s.expect(s.receiver(queueAddress(dead), nil), "m")
		s.Equal([]any{"rejected", s.q}, []any{m.Annotations["x-first-death-reason"], m.Annotations["x-last-death-queue"]})
		s.Len(m.Annotations["x-opt-deaths"], 1)
	},
	"modified": func(s *stage10) {
		s.filledQueue(quorum(nil), "m")
		receiver := s.receiver(s.address, nil)
		s.NoError(receiver.ModifyMessage(s.ctx, s.expect(receiver, "m"), &amqp10.ModifyMessageOptions{
			DeliveryFailed: true, Annotations: amqp10.Annotations{"x-opt-why": "busy"},
		}))
		m := s.expect(receiver, "m")
		s.EqualValues(1, m.Header.DeliveryCount)
		s.Equal(either[any](s.stage, modifiedAnnotations, nil, "busy"), m.Annotations["x-opt-why"])
	},
	"modified as undeliverable": func(s *stage10) {
		dead := s.deadLetterQueue(nil)
		s.send(s.address, durable("m"))
		receiver := s.receiver(s.address, nil)
		s.NoError(receiver.ModifyMessage(s.ctx, s.expect(receiver, "m"), &amqp10.ModifyMessageOptions{UndeliverableHere: true}))
		s.diedOf("rejected", s.Expect(dead, "m"))
	},
	"settled deliveries": func(s *stage10) {
		s.filledQueue(nil, "m")
		receiver := s.receiver(s.address, &amqp10.ReceiverOptions{RequestedSenderSettleMode: amqp10.SenderSettleModeSettled.Ptr()})
		s.expect(receiver, "m")
		s.NoError(receiver.Close(s.ctx))
		s.Expect(s.q)
	},
	"the end of a connection requeues": func(s *stage10) {
		s.filledQueue(nil, "1", "2")
		s.expect(s.receiver(s.address, nil), "1", "2")
		s.NoError(s.conn.Close())
		s.Expect(s.q, "1", "2")
	},
	"deleting the queue detaches": func(s *stage10) {
		s.queue(nil)
		receiver := s.receiver(s.address, nil)
		_, err := s.QueueDelete(s.q, false, false, false)
		s.NoError(err)
		_, err = receiver.Receive(s.ctx, nil)
		s.linkRefused(err, amqp10.ErrCondResourceDeleted)
	},
}

func amqp10CreditCases() scenarios10 {
	cases, byHand := scenarios10{}, &amqp10.ReceiverOptions{Credit: -1}
	for kind, arguments := range map[string]amqp.Table{"classic": nil, "quorum": quorum(nil)} {
		cases[kind+" gives no more than the credit"] = func(s *stage10) {
			s.filledQueue(arguments, "1", "2", "3", "4")
			receiver := s.receiver(s.address, byHand)
			s.expectNothing(receiver)
			s.NoError(receiver.IssueCredit(2))
			s.NoError(receiver.AcceptMessage(s.ctx, s.expect(receiver, "1", "2")))
			s.expectNothing(receiver)
			s.AwaitDepth(s.q, 2)
			s.NoError(receiver.IssueCredit(1))
			s.expect(receiver, "3")
		}
		cases[kind+" drains"] = func(s *stage10) {
			s.filledQueue(arguments, "1")
			receiver := s.receiver(s.address, byHand)
			s.NoError(receiver.IssueCredit(5))
			s.expect(receiver, "1")
			s.NoError(receiver.DrainCredit(s.ctx, nil))
			s.Send("", s.q, "2")
			s.expectNothing(receiver)
			s.NoError(receiver.IssueCredit(1))
			s.expect(receiver, "2")
		}
	}
	cases["consumer priority"] = func(s *stage10) {
		s.queue(nil)
		low := s.receiver(s.address, nil)
		high := s.receiver(s.address, &amqp10.ReceiverOptions{Credit: 10, Properties: map[string]any{"rabbitmq:priority": int32(5)}})
		s.expectNothing(high) // meanwhile its credit arrives
		s.Send("", s.q, "1", "2")
		s.expect(high, "1", "2")
		s.expectNothing(low)
	}
	return cases
}

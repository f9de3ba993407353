package conformance

import (
	"strconv"

	amqp10 "github.com/Azure/go-amqp"
)

// manager makes requests over a pair of links to /management.
type manager struct {
	*stage10
	requests *amqp10.Sender
	replies  *amqp10.Receiver
	count    uint64
}

func managing(run func(*manager)) func(*stage10) {
	return func(s *stage10) {
		const name, address = "management-link-pair", "/management"
		settled, paired := amqp10.SenderSettleModeSettled.Ptr(), map[string]any{"paired": true}
		requests, err := s.session.NewSender(s.ctx, address, &amqp10.SenderOptions{
			Name: name, SourceAddress: address, SettlementMode: settled, Properties: paired,
			RequestedReceiverSettleMode: amqp10.ReceiverSettleModeFirst.Ptr(),
		})
		s.NoError(err)
		replies := s.receiver(address, &amqp10.ReceiverOptions{
			Name: name, TargetAddress: address, RequestedSenderSettleMode: settled, Properties: paired, Credit: 100,
			SettlementMode: amqp10.ReceiverSettleModeFirst.Ptr(),
		})
		s.expectNothing(replies) // RabbitMQ ends the session if a request overtakes the credit
		run(&manager{stage10: s, requests: requests, replies: replies})
	}
}

// request checks the reply's status, and returns its body.
func (m *manager) request(status int, verb, path string, body any) any {
	m.t.Helper()
	m.count++
	if body == nil {
		body = amqp10.Null{}
	}
	m.NoError(m.requests.Send(m.ctx, &amqp10.Message{
		Properties: &amqp10.MessageProperties{MessageID: m.count, Subject: &verb, To: &path, ReplyTo: new("$me")}, Value: body,
	}, nil))
	reply := m.next(m.replies)
	m.Equal(strconv.Itoa(status), *reply.Properties.Subject, "%s %s: %v", verb, path, reply.Value)
	m.Equal(m.count, reply.Properties.CorrelationID)
	return reply.Value
}

type object = map[string]any

var amqp10ManagementCases = scenarios10{
	"queues": managing(func(m *manager) {
		declaration := object{"durable": true, "arguments": object{"x-queue-type": "quorum"}}
		m.Subset(m.request(201, "PUT", m.address, declaration), object{"name": m.q, "vhost": "/", "type": "quorum", "durable": true})
		m.request(200, "PUT", m.address, declaration)
		m.Contains(m.request(409, "PUT", m.address, object{"arguments": object{"x-queue-type": "classic"}}), "inequivalent arg 'x-queue-type'")
		m.Send("", m.q, "1", "2")
		m.Subset(m.request(200, "GET", m.address, nil), object{"message_count": uint64(2), "consumer_count": uint32(0)})
		m.Equal(object{"message_count": uint64(2)}, m.request(200, "DELETE", m.address+"/messages", nil))
		m.request(200, "DELETE", m.address, nil)
		m.request(200, "DELETE", m.address, nil)
		m.Equal("queue '"+m.q+"' in vhost '/' not found", m.request(404, "GET", m.address, nil))
		m.request(403, "PUT", queueAddress("amq.mine"), object{})
	}),
	"exchanges": managing(func(m *manager) {
		path := "/exchanges/" + m.x
		m.request(204, "PUT", path, object{"type": "topic", "durable": true})
		m.True(m.HasExchange(m.x))
		m.request(409, "PUT", path, object{"type": "fanout", "durable": true})
		m.request(204, "DELETE", path, nil)
		m.request(400, "PUT", path, object{"type": "bogus"})
		m.request(403, "PUT", "/exchanges/amq.mine", object{"type": "direct"})
	}),
	"bindings": managing(func(m *manager) {
		m.exchange("direct", nil)
		binding := object{"source": m.x, "destination_queue": m.q, "binding_key": "k", "arguments": object{"note": "n"}}
		m.request(400, "POST", "/bindings", binding)
		m.queue(nil)
		m.request(204, "POST", "/bindings", binding)
		m.send("/exchanges/"+m.x+"/k", durable("m"))
		found, _ := m.request(200, "GET", "/bindings?src="+m.x+"&dstq="+m.q+"&key=k", nil).([]any)
		m.Len(found, 1)
		m.Subset(found[0], binding)
		location, _ := found[0].(object)["location"].(string)
		m.request(204, "DELETE", location, nil)
		m.IsType(&amqp10.StateReleased{}, m.outcome(m.sender("/exchanges/"+m.x+"/k"), durable("m")))
	}),
}

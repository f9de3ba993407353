package conformance

import (
	"context"
	"errors"
	"time"

	amqp10 "github.com/Azure/go-amqp"
)

const (
	patience = 20 * time.Second
	// silence is how long a case waits to see that nothing comes.
	silence = 150 * time.Millisecond
)

// stage10 is a stage with an AMQP 1.0 session beside its 0-9-1 channel.
type stage10 struct {
	*stage
	ctx     context.Context
	conn    *amqp10.Conn
	session *amqp10.Session
	// address is that of the case's main queue.
	address string
}

type scenarios10 map[string]func(*stage10)

func (cases scenarios10) staged() scenarios {
	staged := scenarios{}
	for name, run := range cases {
		staged[name] = func(s *stage) { run(s.dial10(nil)) }
	}
	return staged
}

func (s *stage) dial10(options *amqp10.ConnOptions) *stage10 {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	s.t.Cleanup(cancel)
	conn, err := amqp10.Dial(ctx, s.url, options)
	s.NoError(err)
	s.t.Cleanup(func() { _ = conn.Close() })
	session, err := conn.NewSession(ctx, nil)
	s.NoError(err)
	return &stage10{s, ctx, conn, session, queueAddress(s.q)}
}

func queueAddress(name string) string { return "/queues/" + name }

func durable(body string) *amqp10.Message {
	return &amqp10.Message{Header: &amqp10.MessageHeader{Durable: true}, Data: [][]byte{[]byte(body)}}
}

func durableWith(body string, properties amqp10.MessageProperties) *amqp10.Message {
	m := durable(body)
	m.Properties = &properties
	return m
}

func (s *stage10) sender(target string) *amqp10.Sender {
	s.t.Helper()
	sender, err := s.session.NewSender(s.ctx, target, nil)
	s.NoError(err)
	return sender
}

// outcome sends a message, and returns the broker's answer.
func (s *stage10) outcome(sender *amqp10.Sender, m *amqp10.Message) amqp10.DeliveryState {
	s.t.Helper()
	receipt, err := sender.SendWithReceipt(s.ctx, m, nil)
	s.NoError(err)
	state, err := receipt.Wait(s.ctx)
	s.NoError(err)
	return state
}

// send has each message accepted.
func (s *stage10) send(target string, messages ...*amqp10.Message) {
	s.t.Helper()
	sender := s.sender(target)
	for _, m := range messages {
		s.IsType(&amqp10.StateAccepted{}, s.outcome(sender, m))
	}
}

// receiver has a credit of ten, unless options are given.
func (s *stage10) receiver(source string, options *amqp10.ReceiverOptions) *amqp10.Receiver {
	s.t.Helper()
	if options == nil {
		options = &amqp10.ReceiverOptions{Credit: 10}
	}
	receiver, err := s.session.NewReceiver(s.ctx, source, options)
	s.NoError(err)
	return receiver
}

func (s *stage10) next(receiver *amqp10.Receiver) *amqp10.Message {
	s.t.Helper()
	m, err := receiver.Receive(s.ctx, nil)
	s.NoError(err)
	return m
}

// expect returns the last of the messages, and settles none.
func (s *stage10) expect(receiver *amqp10.Receiver, bodies ...string) (m *amqp10.Message) {
	s.t.Helper()
	for _, body := range bodies {
		m = s.next(receiver)
		s.Equal(body, string(m.GetData()))
	}
	return m
}

func (s *stage10) expectNothing(receiver *amqp10.Receiver) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.ctx, silence)
	defer cancel()
	_, err := receiver.Receive(ctx, nil)
	s.ErrorIs(err, context.DeadlineExceeded)
}

// linkRefused checks the condition with which a link has ended, and that its session has not. It returns the reason.
func (s *stage10) linkRefused(err error, condition amqp10.ErrCond) string {
	s.t.Helper()
	refusal, _ := errors.AsType[*amqp10.Error](err)
	if ended, ok := errors.AsType[*amqp10.LinkError](err); ok {
		refusal = ended.RemoteErr
	}
	s.NotNil(refusal, "%v", err)
	s.Equal(condition, refusal.Condition, refusal.Description)
	s.True(refusal.Description != "" || !s.stowMQ(plainErrors), "there is no reason")
	s.sender("/exchanges/amq.direct")
	return refusal.Description
}

func (s *stage10) rejectedWith(condition amqp10.ErrCond, state amqp10.DeliveryState) {
	s.t.Helper()
	rejected, ok := state.(*amqp10.StateRejected)
	s.True(ok && rejected.Error != nil, "%v", state)
	s.Equal(condition, rejected.Error.Condition)
}

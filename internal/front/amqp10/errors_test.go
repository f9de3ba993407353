package amqp10_test

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	wire "github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/server"
)

func TestBadInputEndsOnlyWhatItBelongsTo(t *testing.T) {
	t.Parallel()
	r := start(t, func(s *server.Server) { s.Config.MaxMessageSize = 1000 })
	transfer := func(t wire.Transfer, size int) []byte { return appendTransfer(nil, t, make([]byte, size)) }
	begun := transfer(wire.Transfer{DeliveryID: wire.Some(0), More: true}, 600)
	const link, session, connection = wire.DescriptorDetach, wire.DescriptorEnd, wire.DescriptorClose
	for name, c := range map[string]struct {
		frames    []byte
		ends      wire.Descriptor
		condition wire.Condition
	}{
		"too large":           {transfer(wire.Transfer{DeliveryID: wire.Some(0)}, 1001), link, wire.MessageSizeExceeded},
		"too large in parts":  {appendTransfer(begun, wire.Transfer{}, make([]byte, 401)), link, wire.MessageSizeExceeded},
		"two at a time":       {appendTransfer(begun[:len(begun):len(begun)], wire.Transfer{DeliveryID: wire.Some(1)}, nil), link, wire.InvalidField},
		"no delivery id":      {transfer(wire.Transfer{}, 1), link, wire.InvalidField},
		"another format":      {transfer(wire.Transfer{DeliveryID: wire.Some(0), MessageFormat: 1}, 1), link, wire.NotImplemented},
		"settled nonsense":    {transfer(wire.Transfer{DeliveryID: wire.Some(0), Settled: true}, 9), link, wire.DecodeError},
		"unknown handle":      {transfer(wire.Transfer{Handle: 5}, 0), session, wire.UnattachedHandle},
		"handle in use":       {sender(0, "").AppendFrame(nil, 0), session, wire.HandleInUse},
		"handle too high":     {sender(256, "").AppendFrame(nil, 0), session, wire.ResourceLimitExceeded},
		"long name":           {(&wire.Attach{Handle: 1, Name: strings.Repeat("n", 400)}).AppendFrame(nil, 0), session, wire.InvalidField},
		"backward range":      {(&wire.Disposition{First: 2, Last: 1}).AppendFrame(nil, 0), session, wire.InvalidField},
		"second begin":        {(&wire.Begin{}).AppendFrame(nil, 0), session, wire.IllegalState},
		"no session":          {(&wire.End{}).AppendFrame(nil, 3), connection, wire.IllegalState},
		"channel too high":    {(&wire.Begin{}).AppendFrame(nil, 10), connection, wire.FramingError},
		"frame too large":     {[]byte("\x7f\x00\x00\x00\x02\x00\x00\x00"), connection, wire.FramingError},
		"no performative":     {[]byte("\x00\x00\x00\x09\x02\x00\x00\x00\x40"), connection, wire.DecodeError},
		"SASL after the open": {(&wire.SASLInit{}).AppendFrame(nil), connection, wire.FramingError},
	} {
		t.Run(name, func(t *testing.T) {
			p := dial(t, r.broker.Addr)
			p.attach(sender(0, "/queues/q"))
			p.write(c.frames)
			p.expectError(c.ends, c.condition)
			switch c.ends {
			case connection:
				return
			case session:
				p.publish(0, durable("", "ignored"))
				p.send(&wire.End{})
				p.begin()
			default:
				p.publish(0, durable("", "ignored"))
				p.send(&wire.Detach{Closed: true})
			}
			p.attach(sender(0, "/queues/q"))
			p.publish(0, durable("", "m"))
			p.expectOutcome(wire.DescriptorAccepted, 1, 1)
		})
	}
	for _, d := range r.old.Drain("q") {
		r.Equal("m", string(d.Body))
	}

	r.attach(sender(0, "/queues/q"))
	r.publish(0, []byte("nonsense"), durable("", "m"))
	r.Equal(wire.DecodeError, r.expectOutcome(wire.DescriptorRejected, 0, 0).Error.Condition)
	r.expectOutcome(wire.DescriptorAccepted, 1, 1)
}

func TestRefusedAttaches(t *testing.T) {
	t.Parallel()
	r := start(t)
	refused := func(request *wire.Attach, condition wire.Condition) {
		answer := r.attach(request)
		r.True(answer.Source == nil && answer.Target == nil)
		r.expectError(wire.DescriptorDetach, condition)
		r.send(&wire.Detach{Closed: true})
	}
	for _, address := range []string{"/queues/", "/queues/a/b", "/queues/%zz", "/exchanges/", "/exchanges/amq.default/q", "/other/x", "/", strings.Repeat("q", 600)} {
		refused(sender(0, address), wire.InvalidField)
		refused(receiver(0, address), wire.InvalidField)
	}
	for _, address := range []string{"", "/exchanges/amq.direct/k", "/exchange/amq.direct", "/queue"} {
		refused(receiver(0, address), wire.InvalidField)
	}
	refused(receiver(0, "/exchange/none/k"), wire.NotFound)
	refused(sender(0, "amq.mine"), wire.UnauthorizedAccess)
	refused(&wire.Attach{}, wire.InvalidField)
	refused(&wire.Attach{Role: wire.Receiver}, wire.InvalidField)
	refused(&wire.Attach{SettleSecond: true}, wire.NotImplemented)
	wordy := receiver(0, "/queues/q")
	wordy.Source.Capabilities = []string{strings.Repeat("c", 500)}
	refused(wordy, wire.FrameSizeTooSmall)
	r.Zero(r.old.Inspect("q").Consumers)
	r.Len(r.api("GET", "queues", "").Array(), 1, "the queue of a refused link is gone")
}

// api calls the HTTP API as guest.
func (r rig) api(method, path, body string) gjson.Result {
	request, err := http.NewRequest(method, r.broker.HTTPURL+"/api/"+path, strings.NewReader(body))
	r.NoError(err)
	request.SetBasicAuth("guest", "guest")
	response, err := http.DefaultClient.Do(request)
	r.NoError(err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	r.NoError(err)
	r.Less(response.StatusCode, 300, "%s", answer)
	return gjson.ParseBytes(answer)
}

func TestPermissionsHoldAtTheAttachAndAfterIt(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.attach(sender(0, "/queues/q"))
	r.attach(sender(1, ""))
	r.api("PUT", "permissions/%2F/guest", `{"configure": "^$", "write": "^amq.direct$", "read": "^$"}`)
	for handle, to := range []string{"", "/exchanges/amq.fanout"} {
		r.publish(uint32(handle), durable(to, "m"))
		r.Equal(wire.UnauthorizedAccess, r.expectOutcome(wire.DescriptorRejected, uint32(handle), uint32(handle)).Error.Condition)
		r.expectError(wire.DescriptorDetach, wire.UnauthorizedAccess)
	}
	for _, request := range []*wire.Attach{sender(2, "/queues/q"), receiver(3, "/queues/q"), receiver(4, "new")} {
		r.attach(request)
		r.expectError(wire.DescriptorDetach, wire.UnauthorizedAccess)
	}
	r.attach(sender(5, "/exchanges/amq.direct"))
	r.publish(5, durable("", "m"))
	r.expectOutcome(wire.DescriptorReleased, 2, 2)
}

func TestLimitsOfChannelsAndConsumersHold(t *testing.T) {
	t.Parallel()
	r := start(t, func(s *server.Server) {
		s.Config.MaxChannels, s.Config.MaxConsumers, s.Config.ConsumerTimeout = 2, 1, 50*time.Millisecond
	})
	r.write((&wire.Begin{}).AppendFrame(nil, 1))
	r.expect(wire.DescriptorBegin)
	r.expectError(wire.DescriptorEnd, wire.NotAllowed)

	r.attach(receiver(0, "/queues/q"))
	r.attach(receiver(1, "/queues/q"))
	r.expectError(wire.DescriptorDetach, wire.NotAllowed)

	r.old.Send("", "q", "m")
	r.flow(credit(0, 0, 1))
	r.expectMessages("m")
	r.Contains(r.expectError(wire.DescriptorDetach, wire.PreconditionFailed), "timed out")
	r.old.Expect("q", "m")
}

func TestHandshakes(t *testing.T) {
	t.Parallel()
	r := start(t, func(s *server.Server) { s.Config.Heartbeat = 400 * time.Millisecond })
	t.Run("without SASL", func(t *testing.T) {
		p := connect(t, r.broker.Addr)
		p.write([]byte(wire.HeaderAMQP))
		p.expectBytes(wire.HeaderSASL)
		p.expectHangUp()
	})
	t.Run("with a challenge", func(t *testing.T) {
		p := connect(t, r.broker.Addr)
		p.write((&wire.SASLInit{Mechanism: "PLAIN"}).AppendFrame([]byte(wire.HeaderSASL)))
		p.expectBytes(wire.HeaderSASL)
		p.expect(wire.DescriptorSASLMechanisms)
		p.expect(wire.DescriptorSASLChallenge)
		response := wire.BeginComposite([]byte("\x00\x00\x00\x00\x02\x01\x00\x00"), wire.DescriptorSASLResponse).Binary([]byte("\x00guest\x00guest"))
		p.write(wire.EndFrame(response.End(), 0))
		outcome := wire.SASLOutcome{Code: wire.SASLRefused}
		p.NoError(outcome.Decode(p.expect(wire.DescriptorSASLOutcome).Fields))
		p.Equal(wire.SASLOK, outcome.Code)
	})
	t.Run("with too small a limit", func(t *testing.T) {
		for _, open := range []wire.Open{{MaxFrameSize: 511}, {MaxFrameSize: 512, IdleTimeout: 99}} {
			p := connect(t, r.broker.Addr)
			p.open(open)
			p.expectError(wire.DescriptorClose, wire.InvalidField)
		}
	})
	t.Run("and then silence", func(t *testing.T) {
		p := connect(t, r.broker.Addr)
		require.EqualValues(t, 200, p.open(wire.Open{MaxFrameSize: 512, IdleTimeout: 100}).IdleTimeout)
		f := p.expect(0)
		for f.Kind == 0 {
			f = p.next()
		}
		p.Equal(wire.DescriptorClose, f.Kind)
		p.expectHangUp()
	})
}

func TestOperatorsSeeSessionsAndLinks(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.old.Send("", "q", "m")
	r.attach(sender(0, ""))
	r.attach(receiver(1, "/queues/q"))
	r.flow(credit(1, 0, 5))
	r.expectMessages("m")

	connection := r.api("GET", "connections", "").Get(`#(protocol=="AMQP 1-0")`)
	r.Equal("peer", connection.Get("container_id").Str)
	path := "connections/" + url.PathEscape(connection.Get("name").Str)
	r.JSONEq(`[1, 1, null, "q", 4]`, r.api("GET", path+"/sessions", "").
		Get("0.[next_outgoing_id,outgoing_unsettled_deliveries,incoming_links.0.target_address,outgoing_links.0.queue_name,outgoing_links.0.credit]").Raw)
	r.JSONEq(`[["sender", null, 0], ["receiver", "/queues/q", 1]]`, r.api("GET", path+"/amqp10-links", "").Get("#.[role,address,unsettled]").Raw)
	r.Equal("receiver", r.api("GET", "consumers", "").Get("0.consumer_tag").Str)

	r.api("DELETE", path, "")
	r.expectError(wire.DescriptorClose, wire.ConnectionForced)
	r.old.AwaitDepth("q", 1)
}

package amqp10

import (
	"cmp"
	"log/slog"
	"math"
	"runtime"
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	wire "github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/version"
)

// minIdleTimeout is the shortest that a client may ask for. Each costs the broker a timer.
const minIdleTimeout = 100 * time.Millisecond

// takeHeader answers with the header that is due. A client that has sent another, such as
// one that skips SASL, learns from that what it should have sent.
func (c *connection) takeHeader(header string) {
	due := wire.HeaderAMQP
	if c.state == awaitingSASLHeader {
		due = wire.HeaderSASL
	}
	out := c.socket.Out()
	*out = append(*out, due...)
	switch {
	case header != due:
		c.port.Log(slog.LevelInfo, "Client of AMQP 1.0 must log in with SASL, and then send the header of AMQP")
		c.hangUp()
	case due == wire.HeaderSASL:
		c.state = awaitingSASLInit
		*out = (&wire.SASLMechanisms{Mechanisms: c.port.Mechanisms()}).AppendFrame(*out)
	default:
		c.state = awaitingOpen
	}
}

func (c *connection) handleHandshake(f *wire.Frame) error {
	switch isSASL := f.Type == wire.FrameSASL; {
	case isSASL && c.state == awaitingSASLInit && f.Kind == wire.DescriptorSASLInit:
		return c.handleSASLInit(f)
	case isSASL && c.state == awaitingSASLResponse && f.Kind == wire.DescriptorSASLResponse:
		var response wire.SASLResponse
		if err := response.Decode(f.Fields); err != nil {
			return err
		}
		c.authenticate(response.Response)
		return nil
	case !isSASL && c.state == awaitingOpen && f.Kind == wire.DescriptorOpen:
		return c.handleOpen(f)
	}
	return wire.Errorf(wire.IllegalState, "unexpected performative %#x during the handshake", uint64(f.Kind))
}

func (c *connection) handleSASLInit(f *wire.Frame) error {
	var choice wire.SASLInit
	if err := choice.Decode(f.Fields); err != nil {
		return err
	}
	c.mechanism = choice.Mechanism
	if choice.Response == nil && choice.Mechanism == "PLAIN" {
		c.state = awaitingSASLResponse
		out := c.socket.Out()
		*out = (&wire.SASLChallenge{}).AppendFrame(*out)
		return nil
	}
	c.authenticate(choice.Response)
	return nil
}

func (c *connection) authenticate(response []byte) {
	c.state = authenticating
	c.port.Authenticate(c.mechanism, string(response), func(err error) {
		out := c.socket.Out()
		if err != nil {
			*out = (&wire.SASLOutcome{Code: wire.SASLRefused}).AppendFrame(*out)
			c.hangUp()
			return
		}
		*out = (&wire.SASLOutcome{Code: wire.SASLOK}).AppendFrame(*out)
		c.state = awaitingHeader
	})
}

func (c *connection) handleOpen(f *wire.Frame) error {
	var open wire.Open
	if err := open.Decode(f.Fields); err != nil {
		return err
	}
	idleTimeout := time.Duration(open.IdleTimeout) * time.Millisecond
	switch {
	case open.MaxFrameSize < wire.MinMaxFrameSize:
		return wire.Errorf(wire.InvalidField, "max-frame-size is %d, and must be at least %d", open.MaxFrameSize, wire.MinMaxFrameSize)
	case idleTimeout != 0 && idleTimeout < minIdleTimeout:
		return wire.Errorf(wire.InvalidField, "idle-time-out is %v, and must be at least %v", idleTimeout, minIdleTimeout)
	}
	options := c.port.Options
	c.maxOutgoingFrame = int(min(open.MaxFrameSize, uint32(options.FrameMax)))
	c.port.ChannelMax = min(cmp.Or(options.ChannelMax, math.MaxUint16), int(open.ChannelMax)+1)
	properties, _ := amqp.DecodeValue10(open.Properties)
	c.port.Properties, _ = properties.Table()
	c.port.ContainerID = open.ContainerID
	c.port.SetHeartbeat(c.idleTimeout(), idleTimeout/2)

	vhost, named := strings.CutPrefix(open.Hostname, "vhost:")
	if !named {
		vhost = "/"
	}
	c.state = opening
	c.port.Enter(vhost, func(err error) {
		if err != nil {
			c.closeWith(slog.LevelDebug, err) // the refusal is an event already
			return
		}
		c.state = running
		c.sendOpen()
	})
	return nil
}

// idleTimeout is what the broker announces. As the specification advises, it waits twice as long.
func (c *connection) idleTimeout() time.Duration { return c.port.Options.Heartbeat / 2 }

func (c *connection) sendOpen() {
	options := c.port.Options
	properties := wire.TextProperties(
		"cluster_name", options.ClusterName(),
		"information", version.Product+" "+version.Version,
		"node", options.NodeName,
		"platform", "Go "+strings.TrimPrefix(runtime.Version(), "go"),
		"product", version.Product,
		"version", version.RabbitMQ,
	)
	open := wire.Open{
		ContainerID: options.NodeName, MaxFrameSize: uint32(c.port.FrameMax), ChannelMax: uint16(max(c.port.ChannelMax, 1) - 1),
		IdleTimeout:         uint32(c.idleTimeout().Milliseconds()),
		OfferedCapabilities: []string{"LINK_PAIR_V1_0", "ANONYMOUS-RELAY"},
		Properties:          properties,
	}
	out := c.socket.Out()
	*out = open.AppendFrame(*out)
}

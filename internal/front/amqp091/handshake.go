package amqp091

import (
	"bytes"
	"cmp"
	"errors"
	"log/slog"
	"math"
	"runtime"
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/front/amqpport"
	"github.com/stowmq/stowmq/internal/version"
)

var capabilities = []string{
	"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify", "connection.blocked",
	"consumer_priorities", "authentication_failure_close", "per_consumer_qos", "direct_reply_to", amqp.PinnedQueue,
}

func (c *connection) readProtocolHeader(p []byte) int {
	if !bytes.HasPrefix(p, []byte(amqp.ProtocolHeader)) {
		c.port.Log(slog.LevelInfo, "Client does not speak AMQP 0-9-1 or 1.0")
		out := c.socket.Out()
		*out = append(*out, amqp.ProtocolHeader...)
		c.hangUp()
		return 0
	}
	var offered amqp.Table
	for _, name := range capabilities {
		offered.Set(name, amqp.Bool(true))
	}
	c.state = awaitingStartOk
	c.send(0, &amqp.ConnectionStart{
		VersionMinor: 9,
		ServerProperties: amqp.Table{
			{Name: "capabilities", Value: amqp.TableValue(offered)},
			{Name: "cluster_name", Value: amqp.String(c.port.Options.ClusterName())},
			{Name: "copyright", Value: amqp.String("Copyright (c) the StowMQ authors")},
			{Name: "information", Value: amqp.String(version.Product + " " + version.Version)},
			{Name: "platform", Value: amqp.String("Go " + strings.TrimPrefix(runtime.Version(), "go"))},
			{Name: "product", Value: amqp.String(version.Product)},
			{Name: "version", Value: amqp.String(version.RabbitMQ)},
		},
		Mechanisms: strings.Join(c.port.Mechanisms(), " "),
		Locales:    "en_US",
	})
	return len(amqp.ProtocolHeader)
}

// handleFrame takes the frames that belong to no open channel of a running connection.
func (c *connection) handleFrame(f amqp.Frame) error {
	switch {
	case c.state >= leaving:
		c.handleWhileClosing(f)
		return nil
	case c.state == authenticating, c.state == opening:
		c.endpoint.StallUnlessIdle()
		return nil
	case f.Type == amqp.FrameHeartbeat && f.Channel == 0:
		return nil
	case f.Type == amqp.FrameHeartbeat:
		return amqp.Errorf(amqp.UnexpectedFrame, "type 8, heartbeat on channel %d", f.Channel)
	case f.Channel != 0:
		return amqp.Errorf(amqp.ChannelError, "frame on channel %d before connection.open", f.Channel)
	case f.Type != amqp.FrameMethod:
		return amqp.Errorf(amqp.UnexpectedFrame, "type %d, content frame on channel 0", f.Type)
	}
	m, err := amqp.DecodeMethod(f.Payload)
	if err != nil {
		return err
	}
	return c.handleMethod(m)
}

func (c *connection) handleMethod(method amqp.Method) error {
	switch m := method.(type) {
	case *amqp.ConnectionStartOk:
		if c.state == awaitingStartOk {
			c.start(m)
			return nil
		}
	case *amqp.ConnectionTuneOk:
		if c.state == awaitingTuneOk {
			return withMethod(m.ID(), c.tune(m))
		}
	case *amqp.ConnectionOpen:
		if c.state == awaitingOpen {
			c.open(m.VirtualHost)
			return nil
		}
	case *amqp.ConnectionUpdateSecret:
		if c.state == running {
			c.updateSecret(m.NewSecret)
			return nil
		}
	case *amqp.ConnectionClose:
		c.handleClose()
		return nil
	}
	if c.state == running {
		return amqp.Errorf(amqp.ChannelError, "unexpected method in connection state running").In(method.ID())
	}
	return amqp.Errorf(amqp.CommandInvalid, "unexpected method %s during the handshake", method.ID()).In(method.ID())
}

func (c *connection) start(m *amqp.ConnectionStartOk) {
	c.port.Properties = m.ClientProperties
	announced, _ := m.ClientProperties.Get("capabilities")
	table, _ := announced.Table()
	has := func(name string) bool {
		v, _ := table.Get(name)
		on, _ := v.Bool()
		return on
	}
	c.wantsBlocked, c.wantsCancel = has("connection.blocked"), has("consumer_cancel_notify")
	c.state = authenticating
	c.port.Authenticate(m.Mechanism, m.Response, func(err error) {
		switch {
		case errors.Is(err, amqpport.ErrMechanism):
			c.refuse(amqp.Errorf(amqp.CommandInvalid, "unknown authentication mechanism '%s'", m.Mechanism))
		case err != nil:
			c.refuse(amqp.Errorf(amqp.AccessRefused, "Login was refused using authentication mechanism %s. For details see the broker logfile.", m.Mechanism))
		default:
			c.proposeTuning()
		}
	})
}

func (c *connection) proposeTuning() {
	options := c.port.Options
	c.state = awaitingTuneOk
	c.send(0, &amqp.ConnectionTune{
		ChannelMax: uint16(options.ChannelMax),
		FrameMax:   uint32(options.FrameMax),
		Heartbeat:  uint16(options.Heartbeat / time.Second),
	})
}

// tune reads a client's 0, which is no limit of its own, as ours.
func (c *connection) tune(m *amqp.ConnectionTuneOk) error {
	options := c.port.Options
	mostChannels := cmp.Or(options.ChannelMax, math.MaxUint16)
	frameMax, channelMax := cmp.Or(int(m.FrameMax), options.FrameMax), cmp.Or(int(m.ChannelMax), mostChannels)
	switch {
	case frameMax < amqp.MinFrameMax:
		return amqp.Errorf(amqp.NotAllowed, "negotiated frame_max = %d is lower than the minimum allowed value (%d)", frameMax, amqp.MinFrameMax)
	case frameMax > options.FrameMax:
		return amqp.Errorf(amqp.NotAllowed, "negotiated frame_max = %d is higher than the maximum allowed value (%d)", frameMax, options.FrameMax)
	case channelMax > mostChannels:
		return amqp.Errorf(amqp.NotAllowed, "negotiated channel_max = %d is higher than the maximum allowed value (%d)", channelMax, mostChannels)
	}
	c.port.FrameMax, c.port.ChannelMax = frameMax, channelMax
	c.port.SetHeartbeat(time.Duration(m.Heartbeat)*time.Second, 0)
	c.state = awaitingOpen
	return nil
}

func (c *connection) open(vhost string) {
	c.state = opening
	c.port.Enter(vhost, func(err error) {
		if err != nil {
			c.refuse(amqp.AsError(err).In(amqp.IDConnectionOpen))
			return
		}
		c.state = running
		given, _ := c.port.Properties.Get(amqp.PinnedQueue)
		if queue, ok := given.Text(); ok {
			c.endpoint.Client().Pin(queue)
		}
		c.send(0, &amqp.ConnectionOpenOk{})
	})
}

// updateSecret may stall.
func (c *connection) updateSecret(secret string) {
	c.isRenewing = c.endpoint.Renew(secret, func(err error) {
		c.isRenewing = false
		if err != nil {
			c.refuse(amqp.Errorf(amqp.NotAllowed, "Secret update failed").In(amqp.IDConnectionUpdateSecret))
			return
		}
		c.send(0, &amqp.ConnectionUpdateSecretOk{})
	})
}

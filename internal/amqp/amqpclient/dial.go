package amqpclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/clientsock"
	"github.com/stowmq/stowmq/internal/version"
)

// maxFrame is the largest frame that the client agrees to, and RabbitMQ's default.
const maxFrame = 128 << 10

// Config says where and how to connect.
type Config struct {
	Socket clientsock.Config

	VHost, User, Password string
	// Mechanisms are the SASL mechanisms that may be used, best first. The default is PLAIN, then AMQPLAIN.
	Mechanisms []string
	// Name is the connection's, as the server lists it.
	Name string

	Heartbeat time.Duration // 0 is none
	FrameMax  int           // 0 is the most that both sides allow
	// MaxBody is the size of the largest body that is kept: see Content.
	MaxBody int
}

// Dial connects and logs in. A refusal by the server is an *amqp.Error.
func Dial(ctx context.Context, cfg Config) (*Conn, error) {
	c := &Conn{frameMax: maxFrame, maxBody: cfg.MaxBody}
	err := clientsock.Dial(ctx, cfg.Socket, func(s *clientsock.Socket) error {
		c.socket = s
		return c.handshake(&cfg)
	})
	if err != nil {
		return nil, err
	}
	c.socket.Start(clientsock.Protocol{
		Read: c.read, Written: c.wakeChannels, Heartbeat: amqp.AppendHeartbeat(nil), SendEvery: cfg.Heartbeat, Patience: 2 * cfg.Heartbeat,
	})
	return c, nil
}

func (c *Conn) handshake(cfg *Config) error {
	start, err := exchange[*amqp.ConnectionStart](c, []byte(amqp.ProtocolHeader))
	if err != nil {
		return err
	}
	c.ServerProperties = start.ServerProperties
	login, err := cfg.login(strings.Fields(start.Mechanisms))
	if err != nil {
		return err
	}
	tune, err := exchange[*amqp.ConnectionTune](c, amqp.AppendMethod(nil, 0, login))
	if err != nil {
		return err
	}
	if tune.FrameMax != 0 && tune.FrameMax < amqp.MinFrameMax {
		return fmt.Errorf("the server's frame_max of %d is below the protocol's minimum", tune.FrameMax)
	}
	c.frameMax = int(min(cmp.Or(tune.FrameMax, maxFrame), maxFrame))
	if cfg.FrameMax != 0 {
		c.frameMax = min(c.frameMax, max(cfg.FrameMax, 2*amqp.MinFrameMax)) // RabbitMQ refuses less
	}
	c.channelMax = cmp.Or(tune.ChannelMax, math.MaxUint16)
	tuned := amqp.AppendMethod(nil, 0, &amqp.ConnectionTuneOk{
		ChannelMax: c.channelMax, FrameMax: uint32(c.frameMax), Heartbeat: uint16(cfg.Heartbeat / time.Second),
	})
	_, err = exchange[*amqp.ConnectionOpenOk](c, amqp.AppendMethod(tuned, 0, &amqp.ConnectionOpen{VirtualHost: cfg.VHost}))
	return err
}

// exchange sends one step of the handshake, and reads the server's next.
func exchange[M amqp.Method](c *Conn, request []byte) (reply M, err error) {
	if _, err := c.socket.Direct().Write(request); err != nil {
		return reply, err
	}
	f, err := c.nextFrame()
	for err == nil && f.Type == amqp.FrameHeartbeat {
		f, err = c.nextFrame()
	}
	if _, isMalformed := errors.AsType[*amqp.Error](err); isMalformed {
		return reply, errNotAMQP
	}
	if err != nil {
		return reply, err
	}
	m, _ := amqp.DecodeMethod(f.Payload) // nil is as wrong as any other
	if wanted, ok := m.(M); ok {
		return wanted, nil
	}
	if closing, ok := m.(*amqp.ConnectionClose); ok {
		_, _ = c.socket.Direct().Write(amqp.AppendMethod(nil, 0, &amqp.ConnectionCloseOk{})) // a courtesy
		return reply, refusal(amqp.CloseReason(*closing))
	}
	return reply, errNotAMQP
}

var errNotAMQP = errors.New("the server does not speak AMQP 0-9-1 on this port, or expects TLS")

func (cfg *Config) login(offered []string) (*amqp.ConnectionStartOk, error) {
	wanted := cfg.Mechanisms
	if len(wanted) == 0 {
		wanted = []string{"PLAIN", "AMQPLAIN"}
	}
	i := slices.IndexFunc(wanted, func(m string) bool { return slices.Contains(offered, m) })
	if i < 0 {
		return nil, fmt.Errorf("the server offers no login by %s", strings.Join(wanted, " or "))
	}
	var capabilities amqp.Table
	for _, name := range []string{
		"authentication_failure_close", "basic.nack", "connection.blocked", "consumer_cancel_notify", "exchange_exchange_bindings", "publisher_confirms",
	} {
		capabilities.Set(name, amqp.Bool(true))
	}
	login := &amqp.ConnectionStartOk{Mechanism: wanted[i], Locale: "en_US", ClientProperties: amqp.Table{
		{Name: "capabilities", Value: amqp.TableValue(capabilities)},
		{Name: "connection_name", Value: amqp.String(cfg.Name)},
		{Name: "product", Value: amqp.String(version.Product)},
		{Name: "version", Value: amqp.String(version.Version)},
	}}
	switch login.Mechanism {
	case "PLAIN":
		login.Response = "\x00" + cfg.User + "\x00" + cfg.Password
	case "AMQPLAIN":
		login.Response = string(amqp.Table{{Name: "LOGIN", Value: amqp.String(cfg.User)}, {Name: "PASSWORD", Value: amqp.String(cfg.Password)}}.AppendRaw(nil))
	}
	return login, nil
}

// refusal is the error that a close method of the server reports.
func refusal(r amqp.CloseReason) *amqp.Error {
	return &amqp.Error{Code: r.ReplyCode, Detail: strings.TrimPrefix(r.ReplyText, r.ReplyCode.String()+" - "), ClassID: r.ClassID, MethodID: r.MethodID}
}

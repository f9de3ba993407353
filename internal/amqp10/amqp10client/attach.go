// Package amqp10client is the AMQP 1.0 client of shovels and of loadgen: a connection with one
// session and one link. It passes messages as their bytes, which is what keeps a bare message
// unchanged, and allocates nothing for one that fits a frame.
//
// After Attach it touches no socket and has no lock. Its owner hands it what has been read, and
// writes its Output. Every size that the server chooses has a limit.
package amqp10client

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/version"
)

// maxFrame is the largest frame that the client takes or sends, and RabbitMQ's default.
const maxFrame = 128 << 10

// Config says how to log in, and what to attach.
type Config struct {
	// Hostname is that of the open. RabbitMQ and StowMQ take "vhost:NAME" there.
	Hostname       string
	User, Password string
	// Mechanisms are those of PLAIN, EXTERNAL and ANONYMOUS that may be used, best first. The default is PLAIN.
	Mechanisms []string
	// Name is the connection's and the link's, as the server lists them.
	Name string
	// IdleTimeout is how long the server may be silent, or 0. Only the owner can enforce it.
	IdleTimeout time.Duration

	Role amqp10.Role
	// Address is a receiver's source or a sender's target. Without a target, each message has its own in `to`.
	Address string
	// IsSettled has messages sent settled, so that none gets an outcome.
	IsSettled bool
	// Filter is the source's.
	Filter amqp10.Value
	// MaxMessage is how much of a message a receiver keeps: see Message.
	MaxMessage int
}

var errNotAMQP10 = errors.New("the server does not speak AMQP 1.0 on this port, or expects TLS")

// Attach logs in and attaches the link. It reads nothing beyond the server's attach. A receiver
// has no credit yet. A refusal by the server wraps an *amqp10.Error, if that gave a reason.
func Attach(socket io.ReadWriter, cfg *Config) (*Link, error) {
	h := handshake{socket: socket}
	if err := h.login(cfg); err != nil {
		return nil, err
	}
	l := &Link{isSettled: cfg.IsSettled, maxMessage: cfg.MaxMessage}
	if err := h.open(cfg, l); err != nil {
		return nil, err
	}
	if err := h.attach(cfg, l); err != nil {
		return nil, err
	}
	return l, nil
}

type handshake struct{ socket io.ReadWriter }

func (h handshake) login(cfg *Config) error {
	var offer amqp10.SASLMechanisms
	if err := h.greet(amqp10.HeaderSASL); err != nil {
		return err
	}
	if err := h.call(nil, amqp10.DescriptorSASLMechanisms, offer.Decode); err != nil {
		return err
	}
	wanted := cfg.Mechanisms
	if len(wanted) == 0 {
		wanted = []string{"PLAIN"}
	}
	i := slices.IndexFunc(wanted, func(m string) bool { return m != "AMQPLAIN" && slices.Contains(offer.Mechanisms, m) })
	if i < 0 {
		return fmt.Errorf("the server offers no login by %s", strings.Join(wanted, " or "))
	}
	choice := amqp10.SASLInit{Mechanism: wanted[i], Response: []byte{}}
	if choice.Mechanism == "PLAIN" {
		choice.Response = []byte("\x00" + cfg.User + "\x00" + cfg.Password)
	}
	var outcome amqp10.SASLOutcome
	if err := h.call(choice.AppendFrame(nil), amqp10.DescriptorSASLOutcome, outcome.Decode); err != nil {
		return err
	}
	if outcome.Code != amqp10.SASLOK {
		return amqp10.Errorf(amqp10.UnauthorizedAccess, "the server has refused the login by %s", choice.Mechanism)
	}
	return h.greet(amqp10.HeaderAMQP)
}

func (h handshake) open(cfg *Config, l *Link) error {
	open := amqp10.Open{
		ContainerID: cfg.Name, Hostname: cfg.Hostname, MaxFrameSize: maxFrame, IdleTimeout: uint32(cfg.IdleTimeout.Milliseconds()),
		Properties: amqp10.TextProperties("connection_name", cfg.Name, "product", version.Product, "version", version.Version),
	}
	if err := h.call(open.AppendFrame(nil), amqp10.DescriptorOpen, open.Decode); err != nil {
		return err
	}
	if open.MaxFrameSize < amqp10.MinMaxFrameSize {
		return fmt.Errorf("the server's frame size of %d is below the protocol's minimum", open.MaxFrameSize)
	}
	l.frameMax, l.ServerProperties = int(min(open.MaxFrameSize, maxFrame)), open.Properties
	if open.IdleTimeout > 0 {
		l.Heartbeat = max(time.Duration(open.IdleTimeout)*time.Millisecond/2, minHeartbeat)
	}
	begin := amqp10.Begin{IncomingWindow: sessionWindow, OutgoingWindow: sessionWindow}
	if err := h.call(begin.AppendFrame(nil, 0), amqp10.DescriptorBegin, begin.Decode); err != nil {
		return err
	}
	l.framesIn, l.window = begin.NextOutgoingID, begin.IncomingWindow
	return nil
}

func (h handshake) attach(cfg *Config, l *Link) error {
	attach := amqp10.Attach{Name: cfg.Name, Role: cfg.Role, Source: &amqp10.Source{Filter: cfg.Filter}, Target: new(amqp10.Target)}
	if cfg.IsSettled {
		attach.SettleMode = amqp10.SendSettled
	}
	if cfg.Role == amqp10.Sender {
		attach.Target.Address = cfg.Address
	} else {
		// Some servers would otherwise drop what is unsettled when the link ends.
		attach.Source.Address, attach.Source.DefaultOutcome.Kind = cfg.Address, amqp10.DescriptorReleased
	}
	if err := h.call(attach.AppendFrame(nil, 0), amqp10.DescriptorAttach, attach.Decode); err != nil {
		return err
	}
	// A refusal is an attach without the terminus, and then a detach with the reason.
	if cfg.Role == amqp10.Sender && attach.Target == nil || cfg.Role == amqp10.Receiver && attach.Source == nil {
		return h.call(nil, amqp10.DescriptorUnknown, nil)
	}
	if cfg.Role == amqp10.Receiver {
		l.deliveryCount = attach.InitialDeliveryCount
	}
	l.role, l.MaxSent = cfg.Role, int(min(cmp.Or(attach.MaxMessageSize, math.MaxInt32), math.MaxInt32))
	return nil
}

func (h handshake) greet(header string) error {
	if _, err := io.WriteString(h.socket, header); err != nil {
		return err
	}
	reply := make([]byte, len(header))
	if _, err := io.ReadFull(h.socket, reply); err != nil {
		return err
	}
	if string(reply) != header {
		return errNotAMQP10
	}
	return nil
}

// call sends a request, and decodes the next frame of the wanted kind.
func (h handshake) call(request []byte, wanted amqp10.Descriptor, decode func(amqp10.Value) error) error {
	if _, err := h.socket.Write(request); err != nil {
		return err
	}
	for {
		f, err := h.next()
		switch {
		case err != nil:
			return err
		case f.Kind == wanted && decode != nil:
			return decode(f.Fields)
		case f.Kind != 0 && f.Kind != amqp10.DescriptorFlow: // before the attach, a flow has no credit
			return ending(f)
		}
	}
}

func (h handshake) next() (*amqp10.Frame, error) {
	frame := make([]byte, amqp10.FrameHeaderSize)
	if _, err := io.ReadFull(h.socket, frame); err != nil {
		return nil, err
	}
	f := new(amqp10.Frame)
	if size, err := f.Parse(frame, maxFrame); err != nil || size > 0 {
		return f, err
	}
	size := int(binary.BigEndian.Uint32(frame))
	frame = slices.Grow(frame, size)[:size]
	if _, err := io.ReadFull(h.socket, frame[amqp10.FrameHeaderSize:]); err != nil {
		return nil, err
	}
	_, err := f.Parse(frame, maxFrame)
	return f, err
}

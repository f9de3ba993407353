package topology

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/router"
)

const (
	reservedPrefix = "amq."
	// GeneratedPrefix starts the names that the broker gives to queues.
	GeneratedPrefix = "amq.gen-"
)

// ErrDefaultExchange refuses anything but a publish on the default exchange.
var ErrDefaultExchange = amqp.Errorf(amqp.AccessRefused, "operation not permitted on the default exchange")

// Missing returns the error for a queue or exchange that does not exist.
func Missing(what fmt.Stringer) error { return amqp.Errorf(amqp.NotFound, "no %s", what) }

// Locked returns the error for a queue that is not the client's to use.
func Locked(q *Queue) error {
	return amqp.Errorf(amqp.ResourceLocked, "cannot obtain exclusive access to locked %s. It could be originally "+
		"declared on another connection or the exclusive property value does not match that of the original declaration.", q)
}

// GenerateName returns prefix and 22 random characters.
func GenerateName(prefix string) string {
	var random [16]byte
	_, _ = rand.Read(random[:]) // never fails
	return prefix + base64.RawURLEncoding.EncodeToString(random[:])
}

// NewID returns a random identifier other than 0.
func NewID() uint64 {
	var random [8]byte
	_, _ = rand.Read(random[:]) // never fails
	return binary.BigEndian.Uint64(random[:]) | 1<<63
}

// BuiltIn tells whether the broker made the exchange.
func (x *Exchange) BuiltIn() bool { return x.Name == "" || strings.HasPrefix(x.Name, reservedPrefix) }

func builtInExchanges(vhost string) []*Exchange {
	exchanges := []*Exchange{
		{Name: "", Type: "direct"},
		{Name: "amq.direct", Type: "direct"},
		{Name: "amq.fanout", Type: "fanout"},
		{Name: "amq.headers", Type: "headers"},
		{Name: "amq.match", Type: "headers"},
		{Name: "amq.topic", Type: "topic"},
		{Name: TraceExchange, Type: "topic", Internal: true},
	}
	if vhost == "/" {
		exchanges = append(exchanges, &Exchange{Name: "amq.rabbitmq.log", Type: "topic", Internal: true})
	}
	for _, x := range exchanges {
		x.VHost, x.Durable = vhost, true
	}
	return exchanges
}

func reserved(kind, name string) error {
	return amqp.Errorf(amqp.AccessRefused, "%s name '%s' contains reserved prefix 'amq.*'", kind, name)
}

func (p *Plan) putExchange(x *Exchange) error {
	if x.Name == "" {
		return ErrDefaultExchange
	}
	x.takeMarkedType() // a node of the first release exports it so
	subject, args := x.String(), x.Arguments.Table()
	if err := cmp.Or(p.needVHost(x.VHost), checkName("exchange", x.Name), router.ValidateExchange(router.Type(x.Type), args)); err != nil {
		return err
	}
	if old := p.Exchange(x.VHost, x.Name); old != nil {
		return cmp.Or(
			policy.Inequivalent(subject, "type", x.Type, old.Type),
			policy.Inequivalent(subject, "durable", x.Durable, old.Durable),
			policy.Inequivalent(subject, "auto_delete", x.AutoDelete, old.AutoDelete),
			policy.Inequivalent(subject, "internal", x.Internal, old.Internal),
			policy.CompareExchangeArguments(subject, args, old.Arguments.Table()),
		)
	}
	if x.BuiltIn() {
		return reserved("exchange", x.Name)
	}
	if err := cmp.Or(policy.CheckExchangeArguments(subject, args), p.checkRoomForExchange(x)); err != nil {
		return err
	}
	p.ensureHoldingQueue(x)
	p.Restore(x)
	return nil
}

// putQueue names a queue that has no name.
func (p *Plan) putQueue(q *Queue) error {
	serverNamed := q.Name == ""
	if serverNamed {
		q.Name, p.GeneratedName = p.GeneratedName, ""
	}
	if q.Name == "" {
		q.Name = GenerateName(GeneratedPrefix)
	}
	subject, args := q.String(), q.Arguments.Table()
	if err := cmp.Or(p.needVHost(q.VHost), checkName("queue", q.Name)); err != nil {
		return err
	}
	if err := policy.CheckQueueArguments(subject, args); err != nil {
		return err
	}
	q.Durable = q.Durable && q.Owner == 0
	q.Type = p.queueType(q, serverNamed)
	if old := p.Queue(q.VHost, q.Name); old != nil {
		if old.Owner != q.Owner {
			return Locked(old)
		}
		if p.passesFor(old, q) {
			return compareAcrossTypes(q, old)
		}
		return cmp.Or(
			policy.Inequivalent(subject, "durable", q.Durable, old.Durable),
			policy.Inequivalent(subject, "auto_delete", q.AutoDelete, old.AutoDelete),
			policy.Inequivalent(subject, "x-queue-type", q.Type, old.Type),
			policy.CompareQueueArguments(subject, args, old.Arguments.Table()),
			compareStreamArguments(q, old),
		)
	}
	if strings.HasPrefix(q.Name, reservedPrefix) && !serverNamed && !p.Importing {
		return reserved("queue", q.Name)
	}
	if err := unfitForReplicatedType(q, serverNamed); err != nil && q.HasReplicatedType() {
		return err
	}
	if err := cmp.Or(checkStreamArguments(q), p.checkTypeAllowed(q.Type), p.checkRoomForQueue(q)); err != nil {
		return err
	}
	q.ID = NewID()
	p.Restore(q)
	return nil
}

// queueType applies a default of quorum or stream only to queues that can be one.
func (p *Plan) queueType(q *Queue, serverNamed bool) string {
	if asked, ok := q.Arguments.Table().Get("x-queue-type"); ok {
		return asked.String()
	}
	if unfitForReplicatedType(q, serverNamed) != nil {
		return policy.Classic
	}
	return cmp.Or(p.VHost(q.VHost).DefaultQueueType, p.DefaultQueueType, policy.Classic)
}

func unfitForReplicatedType(q *Queue, serverNamed bool) error {
	var property string
	switch {
	case serverNamed:
		return amqp.Errorf(amqp.PreconditionFailed, "Cannot declare a server-named queue for type rabbit_%s_queue", q.Type)
	case q.AutoDelete:
		property = "auto-delete"
	case q.Owner != 0:
		property = "exclusive-owner"
	case !q.Durable:
		property = "non-durable"
	default:
		return nil
	}
	return amqp.Errorf(amqp.PreconditionFailed, "invalid property '%s' for %s", property, q)
}

func (p *Plan) putBinding(b *Binding) error {
	if b.Source == "" || b.ToExchange && b.Destination == "" {
		return ErrDefaultExchange
	}
	if p.FromDefinitions && b.Source == EventExchange {
		p.OfferEventExchange(b.VHost)
	}
	source := p.Exchange(b.VHost, b.Source)
	if source == nil {
		return Missing(&Exchange{VHost: b.VHost, Name: b.Source})
	}
	if b.ToExchange {
		if p.Exchange(b.VHost, b.Destination) == nil {
			return Missing(&Exchange{VHost: b.VHost, Name: b.Destination})
		}
	} else if p.Queue(b.VHost, b.Destination) == nil {
		return Missing(&Queue{VHost: b.VHost, Name: b.Destination})
	}
	b.Durable = p.hasDurableEnds(b)
	if len(b.RoutingKey) > amqp.MaxShortString {
		return amqp.Errorf(amqp.PreconditionFailed, "routing key is longer than %d bytes", amqp.MaxShortString)
	}
	if err := source.Routing().ValidateBinding(b.ForRouter()); err != nil {
		return err
	}
	if p.Find(b) != nil {
		return nil
	}
	if source.AutoDelete && !source.Used {
		used := *source
		used.Used = true
		p.Restore(&used)
	}
	p.Restore(b)
	return nil
}

// ForRouter returns the binding as the router knows it.
func (r *Binding) ForRouter() router.Binding {
	return router.Binding{
		Source:      r.Source,
		Destination: router.Destination{Name: r.Destination, IsExchange: r.ToExchange},
		Key:         string(r.RoutingKey),
		Args:        r.Arguments.Table(),
	}
}

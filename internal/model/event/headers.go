package event

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/amqp"
)

// Headers returns the event as the event exchange carries it: RabbitMQ's headers, and then our own.
func (e *Event) Headers() amqp.Table {
	h := slices.Concat(amqp.Table{Number("timestamp_in_ms", e.Time.UnixMilli()), Text("user_who_performed_action", e.actingUser())}, e.Details)
	for _, f := range [...]struct{ name, value string }{
		{"name", e.Name}, {"vhost", e.VHost}, {"node", e.Node}, {"via", string(e.Way)}, {"from", e.From}, {"why", e.Why},
	} {
		if _, has := h.Get(f.name); !has && f.value != "" {
			h = append(h, Text(f.name, f.value))
		}
	}
	if e.Messages != nil {
		h = append(h, Number("messages", *e.Messages), Flag("may_be_more", e.MayBeMore))
	}
	switch e.Kind {
	case PermissionCreated, PermissionDeleted, TopicPermissionCreated, TopicPermissionDeleted:
		h.Set("user", amqp.String(e.Name))
	case BindingCreated, BindingDeleted:
		h.Set("source_kind", amqp.String("exchange"))
	case NodeAdded, NodeDeleted:
		h.Set("node", amqp.String(e.Name))
	case QueueCreated, QueueDeleted:
		kind, _ := h.Get("type")
		h.Set("type", amqp.String("rabbit_"+kind.String()+"_queue"))
		if _, isPlaced := h.Get("leader"); e.Kind == QueueCreated && !isPlaced {
			h = append(h, Text("leader", e.Node), List("members", []string{e.Node}))
		}
	case LoginAccepted, LoginRefused, ConnectionCreated:
		if peer, err := netip.ParseAddrPort(e.From); err == nil {
			h = append(h, Text("peer_host", Host(peer.Addr())), Number("peer_port", int64(peer.Port())))
		}
		switch e.Way {
		case AMQP091:
			h.Set("protocol", amqp.String("{0,9,1}"))
		case AMQP10:
			h.Set("protocol", amqp.String("{1,0}"))
		}
	}
	return h
}

// actingUser has RabbitMQ's names for those who are no user of the broker.
func (a Actor) actingUser() string {
	if a.Way == Ctl || a.Way == Command {
		return "rmq-cli"
	}
	return cmp.Or(a.User, "rmq-internal")
}

// Host spells an address as RabbitMQ's headers do, which is as a tuple of its parts.
func Host(addr netip.Addr) string {
	raw := addr.Unmap().AsSlice()
	var parts []string
	for width := max(len(raw)/8, 1); len(raw) > 0; raw = raw[width:] {
		part := 0
		for _, b := range raw[:width] {
			part = part<<8 | int(b)
		}
		parts = append(parts, fmt.Sprint(part))
	}
	return "{" + strings.Join(parts, ",") + "}"
}

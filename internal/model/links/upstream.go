package links

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/policy"
)

// The components of federation's parameters.
const (
	ComponentUpstream    = "federation-upstream"
	ComponentUpstreamSet = "federation-upstream-set"
)

// AllUpstreams names the set of all a vhost's upstreams, which is built in.
const AllUpstreams = "all"

// shortestReconnectDelay stands in for 0, which to RabbitMQ's federation means "at once".
const shortestReconnectDelay = time.Second

// Upstream is what a parameter of ComponentUpstream says.
type Upstream struct {
	URIs []URI
	// Exchange and Queue are empty if they have the names of the federated ones.
	Exchange, Queue string
	ConsumerTag     string
	AckMode         AckMode
	Prefetch        int
	ReconnectDelay  time.Duration
	TrustsUserID    bool

	// The rest is for exchange links. QueueArguments are those of the queue that each has upstream.
	MaxHops        int64
	QueueArguments amqp.Table
	// KeepsResources forbids deleting that queue with the link.
	KeepsResources bool
}

// Member is an upstream as a set lists it.
type Member struct {
	Upstream string
	// Settings replace the upstream's own. They never have URIs.
	Settings map[string]json.RawMessage
}

// checkUpstream leaves out a URI of the parameter's own vhost, which every link enters anyway.
func checkUpstream(name string, value json.RawMessage) ([]URI, error) {
	u, err := ParseUpstream("", Member{Upstream: name}, value)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(u.URIs, func(uri URI) bool { return uri.IsLocal() && !uri.namesVHost }), nil
}

// ParseUpstream reads the parameter of a member's upstream. A URI that names no vhost gets
// that of the parameter, as in RabbitMQ. The error is an *InvalidError.
func ParseUpstream(vhost string, m Member, value json.RawMessage) (*Upstream, error) {
	f := newFields(m.Upstream, value)
	if len(f.faults) > 0 {
		return nil, f.finish()
	}
	u := &Upstream{URIs: f.uris("uri")}
	if len(f.faults) == 0 {
		maps.Copy(f.left, m.Settings)
	}
	for i := range u.URIs {
		if !u.URIs[i].namesVHost {
			u.URIs[i].VHost = vhost
		}
	}
	u.readSettings(f)
	if err := f.finish(); err != nil {
		return nil, err
	}
	u.ConsumerTag = cmp.Or(u.ConsumerTag, "federation-link-"+m.Upstream)
	u.ConsumerTag = u.ConsumerTag[:min(len(u.ConsumerTag), amqp.MaxShortString)]
	return u, nil
}

// readSettings reads all that a set may replace.
func (u *Upstream) readSettings(f *fields) {
	u.Exchange, _ = f.text("exchange")
	u.Queue, _ = f.text("queue")
	u.ConsumerTag, _ = f.text("consumer-tag")
	u.AckMode, u.Prefetch = f.ackMode(), f.prefetch("prefetch-count")
	u.ReconnectDelay = cmp.Or(f.reconnectDelay(), shortestReconnectDelay)
	u.TrustsUserID = f.boolean("trust-user-id")
	u.MaxHops = 1
	if hops, ok := f.number("max-hops", math.MaxInt32); ok {
		u.MaxHops = int64(hops)
	}
	for _, key := range []string{"expires", "message-ttl"} {
		if ms, ok := f.number(key, policy.MaxTTL); ok {
			u.QueueArguments.Set("x-"+key, amqp.Int64(int64(ms)))
		}
	}
	u.QueueArguments.Set("x-queue-type", amqp.String(enum(f, "queue-type", policy.Classic, policy.Quorum)))
	u.KeepsResources = enum(f, "resource-cleanup-mode", "default", "never") == "never"

	// These change nothing here. The last is RabbitMQ 3's, whose definitions must import.
	f.boolean("bind-nowait")
	enum(f, "channel-use-mode", "multiple", "single")
	f.text("ha-policy")
}

func checkUpstreamSet(name string, value json.RawMessage) ([]URI, error) {
	_, err := ParseUpstreamSet(name, value)
	return nil, err
}

// ParseUpstreamSet reads a parameter of ComponentUpstreamSet. The error is an *InvalidError.
func ParseUpstreamSet(name string, value json.RawMessage) (members []Member, _ error) {
	var entries []json.RawMessage
	if json.Unmarshal(value, &entries) != nil || entries == nil {
		return nil, &InvalidError{Faults: []string{name + ` should be a list of objects such as {"upstream": "east"}`}}
	}
	var faults []string
	for _, entry := range entries {
		f := newFields(name, entry)
		f.require("upstream")
		upstream, _ := f.text("upstream")
		members = append(members, Member{Upstream: upstream, Settings: maps.Clone(f.left)})
		new(Upstream).readSettings(f)
		f.refuseUnknown()
		faults = append(faults, f.faults...)
	}
	if len(faults) > 0 {
		return nil, &InvalidError{Faults: faults}
	}
	return members, nil
}

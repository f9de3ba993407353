package config

import (
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
)

const everything = ".*"

// defaultPolicyKeys are the keys of a definition that follow a policy's name.
var defaultPolicyKeys = map[string]func(string) (amqp.Value, error){
	"expires":                      milliseconds,
	"message_ttl":                  milliseconds,
	"max_length":                   positiveNumber,
	"max_length_bytes":             binarySize,
	"max_in_memory_bytes":          binarySize,
	"max_in_memory_length":         positiveNumber,
	"delivery_limit":               positiveNumber,
	"classic_queues.queue_version": positiveNumber,
	"classic_queues.ha_mode":       word,
	"classic_queues.ha_sync_mode":  word,
	"classic_queues.ha_params":     numberOrWords,
}

func (l *loader) readVHostDefaults() {
	d := &l.cfg.HouseRules.NewVHosts
	for _, g := range l.groups("default_limits.vhosts.") {
		limits := topology.DefaultLimits{VHostPattern: everything}
		set(l, &limits.VHostPattern, expression, g.prefix+"pattern")
		set(l, &limits.MaxConnections, integer(1, math.MaxInt), g.prefix+"max_connections")
		set(l, &limits.MaxQueues, integer(1, math.MaxInt), g.prefix+"max_queues")
		d.Limits = append(d.Limits, limits)
	}
	for _, g := range l.groups("default_policies.operator.") {
		l.readDefaultPolicy(g)
	}
	for _, g := range l.groups("default_users.") {
		u := topology.DefaultUser{Name: g.name, VHostPattern: everything}
		set(l, &u.VHostPattern, expression, g.prefix+"vhost_pattern")
		set(l, &u.Password, password, g.prefix+"password")
		set(l, &u.Tags, words, g.prefix+"tags")
		may := Permissions{everything, everything, everything}
		l.readPermissions(&may, g.prefix)
		u.Configure, u.Write, u.Read = may.Configure, may.Write, may.Read
		d.Users = append(d.Users, u)
	}
}

func (l *loader) readDefaultPolicy(g group) {
	p := topology.DefaultPolicy{Name: g.name, VHostPattern: everything, QueuePattern: everything, ApplyTo: "all"}
	set(l, &p.VHostPattern, expression, g.prefix+"vhost_pattern")
	set(l, &p.QueuePattern, expression, g.prefix+"queue_pattern")
	set(l, &p.ApplyTo, name, g.prefix+"apply_to")
	var definition amqp.Table
	for _, key := range slices.Sorted(maps.Keys(defaultPolicyKeys)) {
		var value amqp.Value
		s := set(l, &value, defaultPolicyKeys[key], g.prefix+key)
		if s.given() {
			definition.Set(strings.ReplaceAll(strings.TrimPrefix(key, "classic_queues."), "_", "-"), value)
		}
	}
	// RabbitMQ starts with such a policy, and fails when a vhost is created.
	if _, err := policy.New(p.Name, p.QueuePattern, p.ApplyTo, 0, definition, true); err != nil {
		l.warn(g.first, "this policy has no effect: "+err.Error())
		return
	}
	// Our classic queues take keys that RabbitMQ's do not, and would take a TTL beside them too.
	there := policy.RabbitMQ("")
	if gained, kept := there.Overreach(p.ApplyTo, definition); gained != "" {
		why := "RabbitMQ's " + gained + " queues pass over a policy that has " + there.Lacking(gained, definition)[0]
		if kept == "" {
			l.warn(g.first, "this policy has no effect: "+why)
			return
		}
		p.ApplyTo = kept + "_queues"
		l.warn(g.first, "this policy is narrowed to "+p.ApplyTo+": "+why)
	}
	p.Definition = topology.Arguments(definition)
	d := &l.cfg.HouseRules.NewVHosts
	d.OperatorPolicies = append(d.OperatorPolicies, p)
}

func positiveNumber(value string) (amqp.Value, error) {
	n, err := integer(1, math.MaxInt)(value)
	return amqp.Int64(int64(n)), err
}

func milliseconds(value string) (amqp.Value, error) {
	d, err := duration(time.Millisecond, 0, maxTimeout)(value)
	return amqp.Int64(d.Milliseconds()), err
}

// binarySize is a size in which, unlike in RabbitMQ's other keys, 1KB is 1024 bytes.
func binarySize(value string) (amqp.Value, error) {
	n, err := size(1, maxSize)(decimalUnitPattern.ReplaceAllString(value, "${1}iB"))
	return amqp.Int64(n), err
}

func word(value string) (amqp.Value, error) {
	w, err := name(value)
	return amqp.String(w), err
}

func numberOrWords(value string) (amqp.Value, error) {
	if n, err := positiveNumber(value); err == nil {
		return n, nil
	}
	list, err := words(value)
	items := make([]amqp.Value, len(list))
	for i, w := range list {
		items[i] = amqp.String(w)
	}
	return amqp.Array(items...), err
}

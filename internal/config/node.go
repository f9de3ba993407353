package config

import (
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// Bounds on the limits themselves.
const (
	minFrameMax       = 4096 // the protocol's minimum
	maxFrameMax       = 16 << 20
	maxMessageSizeCap = 512 << 20 // as in RabbitMQ
	maxSize           = 1 << 60
	maxTimeout        = 100 * 365 * 24 * time.Hour
)

var countLimit = orUnlimited(integer(0, math.MaxInt32))

var logLevel = choice(map[string]slog.Level{
	"debug":    slog.LevelDebug,
	"info":     slog.LevelInfo,
	"notice":   slog.LevelInfo,
	"warn":     slog.LevelWarn,
	"warning":  slog.LevelWarn,
	"error":    slog.LevelError,
	"critical": slog.LevelError,
	"none":     slog.LevelError + 1,
})

func (l *loader) readNode() {
	c := &l.cfg
	set(l, &c.DataDir, text, "data_dir")
	set(l, &c.ClusterName, name, "cluster_name")
	c.ClusterTags, c.NodeTags = l.tags("cluster_tags"), l.tags("node_tags")
	set(l, &c.DefaultQueueType, oneOf("classic", "quorum", "stream"), "default_queue_type")
	set(l, &c.LoadDefinitions, text, "load_definitions", "management.load_definitions", "definitions.local.path")
	set(l, &c.SkipUnchangedDefinitions, boolean, "definitions.skip_if_unchanged")
	set(l, &c.LogAsJSON, choice(map[string]bool{"plaintext": false, "text": false, "json": true}), "log.console.formatter")

	// There is one log, so of RabbitMQ's levels the one closest to it wins.
	var winner Setting
	for _, key := range []string{"log.file.level", "log.default.level", "log.console.level"} {
		var level slog.Level
		if s := set(l, &level, logLevel, key); s.given() && s.layer >= winner.layer {
			c.LogLevel, winner = level, s
		}
	}
}

// tags returns the values of family.NAME by name, or nil.
func (l *loader) tags(family string) (tags map[string]string) {
	for _, s := range l.takeFamily(family) {
		if s.Key == family {
			_, err := oneOf("none")(s.Value)
			l.check(s, err)
			tags = nil
			continue
		}
		if tags == nil {
			tags = map[string]string{}
		}
		tags[memberName(s.Key, family+".")] = s.Value
	}
	return tags
}

func (l *loader) readHouseRules() {
	h := &l.cfg.HouseRules
	if set(l, &h.EventVHost, name, "event_exchange.vhost").given() {
		l.cfg.EventExchange = true
	}
	set(l, &h.MaxVHosts, countLimit, "vhost_max")
	set(l, &h.MaxExchanges, countLimit, "cluster_exchange_limit")
	set(l, &h.MaxQueues, countLimit, "cluster_queue_limit")
	set(l, &h.QuorumCopies, integer(1, math.MaxInt32), "quorum_queue.initial_cluster_size")
	set(l, &h.QuorumPassesForClassic, boolean, "quorum_queue.property_equivalence.relaxed_checks_on_redeclaration")
	for _, key := range []string{"queue_master_locator", "queue_leader_locator"} {
		var locator string
		s := set(l, &locator, anyText, key)
		if !s.given() {
			continue
		}
		h.BalanceQueues = topology.IsBalancing(locator)
		if !h.BalanceQueues && locator != "client-local" {
			l.warn(s, "is neither balanced nor client-local, so as in RabbitMQ a queue begins on the node that declared it")
		}
	}
}

func (l *loader) readInterceptors() {
	s := &l.cfg.Interceptors
	overwrite := choice(map[string]message.Write{"true": message.WriteAlways, "false": message.WriteIfMissing})
	set(l, &s.Arrival, overwrite, "message_interceptors.incoming.set_header_timestamp.overwrite")
	if set(l, &s.Node, overwrite, "message_interceptors.incoming.set_header_routing_node.overwrite").given() {
		s.NodeName = l.cfg.NodeName
	}
	set(l, &s.Sending, boolean, "message_interceptors.outgoing.timestamp.enabled")
}

func (l *loader) readLimits() {
	c := &l.cfg
	set(l, &c.Heartbeat, duration(time.Second, 0, math.MaxUint16*time.Second), "heartbeat")
	set(l, &c.HandshakeTimeout, duration(time.Millisecond, time.Millisecond, time.Hour), "handshake_timeout")
	set(l, &c.ProxyProtocol, boolean, "proxy_protocol")
	set(l, &c.TLSHandshakeTimeout, duration(time.Millisecond, 0, maxTimeout), "ssl_handshake_timeout")
	set(l, &c.ConsumerTimeout, orUnlimited(duration(time.Millisecond, 0, maxTimeout)), "consumer_timeout")
	set(l, &c.FrameMax, integer(minFrameMax, maxFrameMax), "frame_max")
	set(l, &c.ChannelMax, integer(0, math.MaxUint16), "channel_max")
	set(l, &c.MaxConnections, countLimit, "connection_max")
	set(l, &c.MaxChannels, countLimit, "channel_max_per_node")
	set(l, &c.MaxConsumers, countLimit, "consumer_max_per_channel")
	set(l, &c.MaxMessageSize, size(1, maxMessageSizeCap), "max_message_size")
	set(l, &c.MaxTransactionSize, size(1, maxSize), "max_transaction_size")
	unfinished := set(l, &c.MaxUnfinishedBytes, size(0, maxSize), "max_unfinished_bytes")
	if c.MaxUnfinishedBytes != 0 && c.MaxUnfinishedBytes < c.MaxMessageSize {
		l.warn(unfinished, "is below max_message_size, so the largest messages cannot be received")
	}
	set(l, &c.TotalMemory, size(0, maxSize), "total_memory_available_override_value")
	l.readThreshold(&c.MemoryWatermark, "vm_memory_high_watermark", size(1, maxSize), fraction(0.001, 1))
	l.readThreshold(&c.DiskFreeLimit, "disk_free_limit", size(0, maxSize), fraction(0, 1000))
}

// readThreshold reads key.absolute, key.relative, and key itself, which takes
// either form. Within one layer absolute beats relative, as in RabbitMQ.
func (l *loader) readThreshold(field *Threshold, key string, bytes func(string) (int64, error), share func(string) (float64, error)) {
	absolute := func(value string) (Threshold, error) {
		n, err := bytes(value)
		return Threshold{Bytes: n}, err
	}
	relative := func(value string) (Threshold, error) {
		f, err := share(value)
		return Threshold{Fraction: f}, err
	}
	either := func(value string) (Threshold, error) {
		if strings.HasSuffix(value, "%") || (strings.Contains(value, ".") && decimalPattern.MatchString(value)) {
			return relative(value)
		}
		return absolute(value)
	}

	var winner Setting
	for _, form := range []struct {
		suffix string
		parse  func(string) (Threshold, error)
	}{{"", either}, {".relative", relative}, {".absolute", absolute}} {
		var t Threshold
		s := set(l, &t, form.parse, key+form.suffix)
		if !s.given() || s.layer < winner.layer {
			continue
		}
		if s.layer == winner.layer {
			l.warn(winner, "has no effect, because "+s.Key+" is set")
		}
		*field, winner = t, s
	}
}

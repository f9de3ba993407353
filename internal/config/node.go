package config

import (
	"log/slog"
	"math"

	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/topology"
)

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

// ParseLogLevel reads a level as the configuration does, for a change while the broker runs.
func ParseLogLevel(word string) (slog.Level, error) { return logLevel(word) }

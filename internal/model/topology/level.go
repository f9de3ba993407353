package topology

import (
	"fmt"
	"slices"

	"github.com/tidwall/gjson"
)

// FeatureLevel says which entries may be written to a cluster's logs: those that
// every release of that level can apply.
type FeatureLevel int

// The feature levels. Whatever a released node could not apply needs a new one:
// a kind of record, a field, a new value such as a type of exchange, or an
// operation in a queue's log.
const (
	// LevelFirst is that of the first release, which does not know of levels.
	LevelFirst FeatureLevel = 1
	// LevelCloseQueue adds the level itself, and the operation that closes a replicated queue.
	LevelCloseQueue FeatureLevel = 2
	// LevelHighPriority, of the same release, adds the high priority of quorum queues.
	LevelHighPriority = LevelCloseQueue
	// LevelResend, of the same release, adds the stamps by which a replicated queue
	// recognises publishes that are sent again.
	LevelResend = LevelCloseQueue
	// LevelSections, of the same release, adds messages in the encoding of AMQP 1.0.
	LevelSections = LevelCloseQueue
	// LevelStreams, of the same release, adds stream queues.
	LevelStreams = LevelCloseQueue
	// LevelRetention, of the same release, adds the operations by which a replicated queue retains.
	LevelRetention = LevelCloseQueue
	// LevelSearch, of the same release, adds the requests that search a queue, remove one message and replay.
	LevelSearch = LevelCloseQueue
	// LevelLatest is the highest that this release knows.
	LevelLatest = LevelCloseQueue
)

// levelFields lists, by kind of record, the stored fields that each level added.
// A released level's list never changes. A field that is in none can be neither
// proposed nor applied, and a new one must be left out of the JSON while it is unused.
var levelFields = [LevelLatest + 1]map[byte][]string{
	LevelFirst: {
		kindCluster:         {"id"},
		kindNode:            {"name", "number", "address", "moved", "generation", "boot", "drained", "forgotten"},
		kindGlobalParameter: {"name", "value"},
		kindVHost:           {"name", "description", "tags", "default_queue_type"},
		kindVHostLimit:      {"vhost", "name", "value"},
		kindUser:            {"name", "password_hash", "hashing_algorithm", "tags"},
		kindUserLimit:       {"user", "name", "value"},
		kindPermission:      {"vhost", "user", "configure", "write", "read"},
		kindTopicPermission: {"vhost", "user", "exchange", "write", "read"},
		kindParameter:       {"vhost", "component", "name", "value"},
		kindPolicy:          firstPolicyFields,
		kindOperatorPolicy:  firstPolicyFields,
		kindHoldingQueue:    firstQueueFields,
		kindExchange:        {"vhost", "name", "type", "durable", "auto_delete", "internal", "arguments", "used", "home"},
		kindQueue:           firstQueueFields,
		kindBinding:         {"vhost", "source", "destination", "to_exchange", "routing_key", "arguments", "durable"},
	},
	LevelCloseQueue: {kindCluster: {"feature_level"}},
}

var (
	firstPolicyFields = []string{"vhost", "name", "operator", "pattern", "apply_to", "priority", "definition"}
	firstQueueFields  = []string{
		"vhost", "name", "id", "type", "durable", "auto_delete", "arguments", "owner", "holds_for",
		"home", "members", "founders", "leaving", "generation",
	}
)

// FeatureLevel returns the level of the cluster.
func (s *State) FeatureLevel() FeatureLevel {
	if c := s.Cluster(); c != nil {
		return max(c.FeatureLevel, LevelFirst)
	}
	return LevelFirst
}

// Check returns an error if a step has a kind of record, or a field, that the level lacks.
func (l FeatureLevel) Check(steps []Step) error {
	for _, step := range steps {
		if err := l.checkRecord(step.Record); err != nil {
			return fmt.Errorf("at feature level %d: %w", l, err)
		}
	}
	return nil
}

func (l FeatureLevel) checkRecord(record []byte) error {
	if len(record) == 0 || !l.hasKind(record[0]) {
		return fmt.Errorf("record of unknown kind %.1q", record)
	}
	fields := gjson.ParseBytes(record[1:])
	if !fields.IsObject() || !gjson.Valid(fields.Raw) {
		return fmt.Errorf("record of kind %.1q that is no JSON object", record)
	}
	for name := range fields.ForEach {
		if !l.hasField(record[0], name.Str) {
			return fmt.Errorf("record of kind %.1q with the unknown field %q", record, name.Str)
		}
	}
	return nil
}

func (l FeatureLevel) additions() []map[byte][]string { return levelFields[:min(l, LevelLatest)+1] }

func (l FeatureLevel) hasKind(kind byte) bool {
	return slices.ContainsFunc(l.additions(), func(added map[byte][]string) bool { return len(added[kind]) > 0 })
}

func (l FeatureLevel) hasField(kind byte, name string) bool {
	return slices.ContainsFunc(l.additions(), func(added map[byte][]string) bool { return slices.Contains(added[kind], name) })
}

package policy

import (
	"fmt"
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
)

// Rules say which policies reach which type of queue on some broker. A queue passes over
// a whole policy if its type lacks one of the keys, and takes the next that matches.
// Under the zero value, which is that of StowMQ's first release, it passes over none.
type Rules struct {
	// lacks lists the keys by queue type. A key that no type knows is in no list.
	lacks map[string][]string
}

var (
	streamKeys  = []string{"max-age", "stream-max-segment-size-bytes", "initial-cluster-size"}
	quorumKeys  = []string{"max-in-memory-length", "max-in-memory-bytes", "target-group-size"}
	classicKeys = []string{
		"max-priority", "queue-mode", "queue-master-locator",
		"ha-mode", "ha-params", "ha-sync-mode", "ha-promote-on-shutdown", "ha-promote-on-failure",
	}
	// extendedKeys are for quorum queues only in RabbitMQ, and for all queues here.
	extendedKeys = []string{"delivery-limit", "dead-letter-strategy"}
)

// Own are this broker's rules: those of RabbitMQ 4.2, but for the extended keys.
var Own = Rules{lacks: map[string][]string{
	Classic: slices.Concat(streamKeys, quorumKeys),
	Quorum:  slices.Concat(streamKeys, classicKeys),
	Stream:  notForStreams(),
}}

// RabbitMQ returns the rules of a release such as "3.13.7". Any other text stands for 4.2.
func RabbitMQ(release string) Rules {
	var major, minor int
	_, err := fmt.Sscanf(release, "%d.%d", &major, &minor)
	before3 := func(since int) bool { return err == nil && major == 3 && minor < since }
	classic, quorum := slices.Concat(Own.lacks[Classic], extendedKeys), Own.lacks[Quorum]
	switch {
	case before3(9):
		classic = nil
	case before3(10):
		classic = streamKeys
	case before3(12):
		classic = slices.Concat(streamKeys, extendedKeys)
	}
	if before3(10) {
		quorum = slices.Concat(quorum, []string{"message-ttl", "queue-leader-locator"})
	}
	if err == nil && major == 3 && minor >= 9 {
		classic = slices.Concat(classic, []string{"queue-leader-locator"})
	}
	return Rules{lacks: map[string][]string{Classic: classic, Quorum: quorum, Stream: Own.lacks[Stream]}}
}

// Lacking returns the keys for which a queue of the given type passes over a policy.
func (r Rules) Lacking(queueType string, definition amqp.Table) []string {
	return keysAmong(definition, r.lacks[queueType])
}

func keysAmong(definition amqp.Table, names []string) (found []string) {
	for _, f := range definition {
		if slices.Contains(names, f.Name) {
			found = append(found, f.Name)
		}
	}
	return found
}

// Reaches tells whether a policy holds for the things of a kind that its pattern matches.
func (r Rules) Reaches(kind, applyTo string, definition amqp.Table) bool {
	lacked := func(f amqp.Field) bool { return slices.Contains(r.lacks[kind], f.Name) }
	return slices.Contains(scopes[applyTo], kind) && !slices.ContainsFunc(definition, lacked)
}

// Overreach returns the type of queue that a policy reaches here and not under r, if any,
// and the type that it does reach under r. Streams are reached alike under all rules, and are left out.
func (r Rules) Overreach(applyTo string, definition amqp.Table) (gained, kept string) {
	for _, queueType := range []string{Classic, Quorum} {
		switch {
		case r.Reaches(queueType, applyTo, definition):
			kept = queueType
		case Own.Reaches(queueType, applyTo, definition):
			gained = queueType
		}
	}
	return gained, kept
}

// Surprises says where a policy does not reach as far as its apply-to suggests, or reaches
// further than it would in RabbitMQ. Each is a clause that can follow the policy's name.
func Surprises(applyTo string, definition amqp.Table) []string {
	var clauses []string
	types := []string{Classic, Quorum}
	// Most policies for all queues have a key that streams lack, and are not meant for those.
	if applyTo == "streams" || len(keysAmong(definition, streamKeys)) > 0 {
		types = append(types, Stream)
	}
	for _, queueType := range types {
		lacking := Own.Lacking(queueType, definition)
		isMissed := func(f amqp.Field) bool {
			k, known := findKey(f.Name)
			if !known && queueType == Stream {
				k, _ = findStreamKey(f.Name)
			}
			return k.use&argument != 0 && k.use&inPolicy != 0 && !slices.Contains(lacking, f.Name)
		}
		if len(lacking) > 0 && slices.ContainsFunc(definition, isMissed) && slices.Contains(scopes[applyTo], queueType) {
			clauses = append(clauses, fmt.Sprintf("does not apply to %s queues at all, since they lack %s", queueType, lacking[0]))
		}
	}
	if extended := keysAmong(definition, extendedKeys); len(extended) > 0 && Own.Reaches(Classic, applyTo, definition) {
		clauses = append(clauses, fmt.Sprintf(
			"applies to classic queues, which in RabbitMQ would pass over all of it for its %s; apply-to quorum_queues leaves them out", extended[0]))
	}
	return clauses
}

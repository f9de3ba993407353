package policy

import (
	"errors"
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/retention"
)

// This file has the arguments and policy keys of stream queues. Those that only they take are not
// among keys: the first release stored any value for them, so they are checked only where they are new.

const (
	maxAgeKey      = "max-age"
	clusterSizeKey = "initial-cluster-size"
	segmentSizeKey = "stream-max-segment-size-bytes"
	filterSizeKey  = "stream-filter-size-bytes"

	maxSegmentSize = 3_000_000_000
)

var streamOnlyKeys = []key{
	{maxAgeKey, argument | inPolicy, maxAge},
	{clusterSizeKey, argument | inPolicy, integer(1, maxInt)},
	{segmentSizeKey, argument | inPolicy | inert, integer(0, maxSegmentSize)},
	{filterSizeKey, argument | inPolicy | inert, integer(16, 255)},
	{"queue-leader-locator", argument, oneOf("locator", "client-local", "balanced", "random", "least-leaders")},
}

// sharedWithStreams are those of keys that a stream queue takes too.
var sharedWithStreams = []string{"queue-type", "max-length-bytes", "consumer-timeout", "message-deduplication", "cache-ttl", "cache-size", "id-header"}

// notForStreams returns the keys of other types of queue, in each spelling that a policy may have.
func notForStreams() []string {
	names := slices.Concat(classicKeys, quorumKeys)
	for _, k := range keys {
		if k.use&argument != 0 && !slices.Contains(sharedWithStreams, k.name) {
			names = append(names, k.name)
			if k.use&prefixed != 0 {
				names = append(names, "x-"+k.name)
			}
		}
	}
	return names
}

func findStreamKey(name string) (key, bool) {
	i := slices.IndexFunc(streamOnlyKeys, func(k key) bool { return k.name == name && k.use&inPolicy != 0 })
	if i < 0 {
		return key{}, false
	}
	return streamOnlyKeys[i], true
}

func maxAge(v amqp.Value) error {
	text, ok := v.Text()
	if !ok {
		return errNotText
	}
	if _, err := retention.ParseAge(text); err != nil {
		return errors.New("invalid_max_age: write a positive number and one of Y, M, D, h, m or s, such as 7D")
	}
	return nil
}

// CheckStreamArguments follows CheckQueueArguments for a stream queue.
func CheckStreamArguments(subject string, args amqp.Table) error {
	for _, name := range Own.lacks[Stream] {
		if _, has := args.Get("x-" + name); has {
			return notOfStreams("x-"+name, subject)
		}
	}
	for _, k := range streamOnlyKeys {
		name := "x-" + k.name
		switch err, size := checkArgument(subject, args, name, k.check), intOr(args, name, Unset); {
		case err == nil:
		// These two texts are RabbitMQ's, down to the two spaces.
		case k.name == segmentSizeKey && size > 0:
			return amqp.Errorf(amqp.PreconditionFailed, "Exceeded max value for %s", name)
		case k.name == filterSizeKey && size >= 0:
			return amqp.Errorf(amqp.PreconditionFailed, "Invalid value for  %s", name)
		default:
			return err
		}
	}
	return nil
}

// CheckStreamConsumerArguments follows ParseConsumerArguments for a stream queue.
func CheckStreamConsumerArguments(subject string, args amqp.Table) error {
	if _, has := args.Get("x-priority"); has {
		return notOfStreams("x-priority", subject)
	}
	return nil
}

func notOfStreams(name, subject string) error {
	return amqp.Errorf(amqp.PreconditionFailed, "invalid arg '%s' for %s of queue type rabbit_stream_queue", name, subject)
}

// CompareStreamArguments follows CompareQueueArguments for a stream queue.
func CompareStreamArguments(subject string, received, current amqp.Table) error {
	for _, k := range streamOnlyKeys {
		if err := compareArgument(subject, "x-"+k.name, received, current); err != nil {
			return err
		}
	}
	return nil
}

// streamSetting lets a policy beat an argument, as RabbitMQ does for streams alone. Under the rule
// of other queues, a stream whose age a policy has raised there would lose its history here.
func streamSetting(name string, args amqp.Table, applied Applied) amqp.Value {
	if v, ok := applied.Definition.Get(name); ok {
		return v
	}
	v, _ := args.Get("x-" + name)
	return v
}

func streamLimits(args amqp.Table, applied Applied) (limits retention.Limits) {
	age, _ := streamSetting(maxAgeKey, args, applied).Text()
	limits.Age, _ = retention.ParseAge(age) // no limit, if there is no valid one
	if bytes, ok := streamSetting("max-length-bytes", args, applied).Int(); ok {
		limits.Bytes = max(bytes, 1) // since 0 would be no limit
	}
	return limits
}

// StreamCopies returns the copies that a new stream queue asks for, if it does.
func StreamCopies(args amqp.Table, applied Applied) (Copies, bool) {
	count, _ := streamSetting(clusterSizeKey, args, applied).Int()
	return Copies{Count: count}, count > 0
}

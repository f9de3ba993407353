// Package policy knows what queue arguments and policies mean: which are
// valid, which policy applies to a name, and what the two add up to. Its
// functions are pure, and any goroutine may call them.
package policy

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
)

// MaxTTL is the longest time that a setting may name: ten years, in milliseconds.
const MaxTTL = 315_360_000_000

// The queue types.
const (
	Classic = "classic"
	Quorum  = "quorum"
	Stream  = "stream"
)

// use says where a key may stand and how it behaves there.
type use uint16

const (
	// argument: as the queue argument x-NAME.
	argument use = 1 << iota
	// compared: a redeclare must repeat the argument.
	compared
	// inPolicy: as a key of a policy.
	inPolicy
	// inOperatorPolicy: as a key of an operator policy.
	inOperatorPolicy
	// lowestWins: of several values the lowest holds. Otherwise the argument
	// beats the operator policy, which beats the policy.
	lowestWins
	// inert: valid, but there is nothing here for it to change.
	inert
	// prefixed: a policy may also spell it x-NAME, as the deduplication plugin does.
	prefixed
	// drops: it makes a queue let go of messages that nobody has consumed.
	drops
	// comparedIfGiven: a redeclare may leave the argument out, but not give another value.
	comparedIfGiven
	// late: the first release stored any value for it. Only a new policy is refused for an invalid one.
	late

	setting = argument | compared | inPolicy | inOperatorPolicy
	limit   = setting | lowestWins
	// retentionLimit can be given to a queue whose clients go on declaring it without.
	retentionLimit = limit&^compared | comparedIfGiven | prefixed | late
)

type key struct {
	name  string
	use   use
	check func(amqp.Value) error
}

var keys = []key{
	{"expires", limit | drops, integer(1, MaxTTL)},
	{"message-ttl", limit | drops, integer(0, MaxTTL)},
	{"dead-letter-exchange", argument | compared | inPolicy, name},
	{"dead-letter-routing-key", argument | compared | inPolicy, name},
	{"dead-letter-strategy", argument | compared | inPolicy, oneOf("dead-letter strategy", "at-most-once", "at-least-once")},
	{"max-length", limit | drops, integer(0, maxInt)},
	{"max-length-bytes", limit | drops, integer(0, maxInt)},
	{"max-priority", argument | compared, integer(0, 255)},
	{"overflow", argument | compared | inPolicy | inOperatorPolicy, oneOf("overflow mode", "drop-head", "reject-publish", "reject-publish-dlx")},
	{"delivery-limit", limit | drops, integer(-maxInt, maxInt)},
	{"delayed-retry-type", setting | prefixed, oneOf("delayed retry type", "all", "failed", "returned", "disabled")},
	{"delayed-retry-min", setting | prefixed, integer(0, MaxTTL)},
	{"delayed-retry-max", setting | prefixed, integer(0, MaxTTL)},
	{"delayed-retry-multiplier", setting | prefixed, multiplier},
	{"message-group-header", argument | compared | inPolicy | prefixed, headerName},
	{"id-header", argument | comparedIfGiven | inPolicy | prefixed | late, headerName},
	{retentionAgeKey, retentionLimit, age},
	{retentionBytesKey, retentionLimit, integer(1, maxInt)},
	{"message-deduplication", setting | prefixed | drops, boolean},
	{"cache-ttl", limit | prefixed, integer(1, MaxTTL)},
	{"cache-size", limit | prefixed, integer(1, maxDedupSize)},
	{"single-active-consumer", argument | compared, boolean},
	{"consumer-timeout", argument | inPolicy | lowestWins, integer(0, MaxTTL)},
	{"queue-type", argument, oneOf("queue type", Classic, Quorum, Stream)},
	{"queue-mode", argument | compared | inPolicy, oneOf("queue mode", "default", "lazy")},
	{"quorum-initial-group-size", argument | compared, integer(1, maxInt)},
	{"alternate-exchange", inPolicy, name},
	{"ha-mode", inPolicy | inOperatorPolicy | inert, oneOf("ha-mode", "all", "exactly", "nodes")},
}

const maxInt = 1<<63 - 1

// errNotText is worded apart from the other faults, as RabbitMQ does.
var errNotText = errors.New("expected a string")

func findKey(name string) (key, bool) {
	i := slices.IndexFunc(keys, func(k key) bool { return k.name == name || k.use&prefixed != 0 && "x-"+k.name == name })
	if i < 0 {
		return key{}, false
	}
	return keys[i], true
}

func integer(lowest, highest int64) func(amqp.Value) error {
	return func(v amqp.Value) error {
		n, ok := v.Int()
		switch {
		case !ok:
			return fmt.Errorf(`"expected integer, got %s"`, v.TypeName())
		case n < lowest:
			return fmt.Errorf("%d is below the minimum of %d", n, lowest)
		case n > highest:
			return fmt.Errorf("%d is above the maximum of %d", n, highest)
		}
		return nil
	}
}

func name(v amqp.Value) error {
	s, ok := v.Text()
	switch {
	case !ok:
		return errNotText
	case len(s) > amqp.MaxShortString:
		return fmt.Errorf("longer than %d bytes", amqp.MaxShortString)
	}
	return nil
}

func headerName(v amqp.Value) error {
	if s, ok := v.Text(); ok && s == "" {
		return errors.New("the name of a header cannot be empty")
	}
	return name(v)
}

// number reads an integer, a float or a decimal.
func number(v amqp.Value) (float64, bool) {
	if n, ok := v.Int(); ok {
		return float64(n), true
	}
	if scale, digits, ok := v.Decimal(); ok {
		return float64(digits) / math.Pow10(int(scale)), true
	}
	return v.Float()
}

func multiplier(v amqp.Value) error {
	switch f, ok := number(v); {
	case !ok:
		return fmt.Errorf("expected a number, got %s", v.TypeName())
	case f < 1 || math.IsNaN(f) || math.IsInf(f, 0):
		return fmt.Errorf("%v is not a finite number of at least 1", f)
	}
	return nil
}

func oneOf(what string, choices ...string) func(amqp.Value) error {
	return func(v amqp.Value) error {
		if s, ok := v.Text(); !ok || !slices.Contains(choices, s) {
			return fmt.Errorf(`"unsupported %s '%s'"; %s`, what, v, Expected(choices...))
		}
		return nil
	}
}

func boolean(v amqp.Value) error {
	if _, ok := v.Bool(); !ok {
		return fmt.Errorf("expected a boolean, got %s", v.TypeName())
	}
	return nil
}

package policy

import (
	"errors"
	"fmt"

	"github.com/stowmq/stowmq/internal/amqp"
)

const alternateExchange = "alternate-exchange"

// In this file, subject names the queue or exchange as error texts do:
// "queue 'q' in vhost '/'".

// CheckQueueArguments validates the arguments that it knows. Others are kept and ignored.
func CheckQueueArguments(subject string, args amqp.Table) error {
	for _, k := range keys {
		if k.use&argument != 0 {
			if err := checkArgument(subject, args, "x-"+k.name, k.check); err != nil {
				return err
			}
		}
	}
	_, hasExchange := args.Get("x-dead-letter-exchange")
	if _, hasKey := args.Get("x-dead-letter-routing-key"); hasKey && !hasExchange {
		return InvalidArgument("x-dead-letter-routing-key", subject, errors.New("there is no x-dead-letter-exchange"))
	}
	return nil
}

// CheckExchangeArguments validates the arguments that all exchange types share.
func CheckExchangeArguments(subject string, args amqp.Table) error {
	return checkArgument(subject, args, alternateExchange, name)
}

// ConsumerOptions are the arguments of basic.consume.
type ConsumerOptions struct {
	Priority int64
	// Timeout is how long a delivery may stay unanswered, in milliseconds, or Unset.
	Timeout int64
}

// ParseConsumerArguments reads the arguments of a consumer of the queue named by subject.
func ParseConsumerArguments(subject string, args amqp.Table) (ConsumerOptions, error) {
	if err := checkArgument(subject, args, "x-priority", integer(-maxInt, maxInt)); err != nil {
		return ConsumerOptions{}, err
	}
	if err := checkArgument(subject, args, "x-consumer-timeout", integer(0, MaxTTL)); err != nil {
		return ConsumerOptions{}, err
	}
	return ConsumerOptions{
		Priority: intOr(args, "x-priority", 0),
		Timeout:  intOr(args, "x-consumer-timeout", Unset),
	}, nil
}

func checkArgument(subject string, args amqp.Table, name string, check func(amqp.Value) error) error {
	v, ok := args.Get(name)
	if !ok {
		return nil
	}
	switch err := check(v); {
	case errors.Is(err, errNotText):
		return amqp.Errorf(amqp.PreconditionFailed, "invalid type '%s' for arg '%s' in %s", v.TypeName(), name, subject)
	case err != nil:
		return InvalidArgument(name, subject, err)
	}
	return nil
}

// InvalidArgument returns the error for an argument of a declare or a consume that has a wrong value.
func InvalidArgument(name, subject string, reason error) error {
	return amqp.Errorf(amqp.PreconditionFailed, "invalid arg '%s' for %s: %v", name, subject, reason)
}

// CompareQueueArguments refuses a redeclare whose known arguments differ.
func CompareQueueArguments(subject string, received, current amqp.Table) error {
	for _, k := range keys {
		if _, isGiven := received.Get("x-" + k.name); k.use&compared != 0 || isGiven && k.use&comparedIfGiven != 0 {
			if err := compareArgument(subject, "x-"+k.name, received, current); err != nil {
				return err
			}
		}
	}
	return nil
}

// CompareExchangeArguments is CompareQueueArguments for an exchange.
func CompareExchangeArguments(subject string, received, current amqp.Table) error {
	return compareArgument(subject, alternateExchange, received, current)
}

func compareArgument(subject, name string, received, current amqp.Table) error {
	got, hasGot := received.Get(name)
	want, hasWant := current.Get(name)
	if hasGot && hasWant {
		if got.Equal(want) {
			return nil
		}
		return Inequivalent(subject, name, got.String(), want.String())
	}
	if hasGot == hasWant {
		return nil
	}
	describe := func(v amqp.Value, present bool) string {
		if !present {
			return "none"
		}
		return fmt.Sprintf("the value '%s' of type '%s'", v, v.TypeName())
	}
	return amqp.Errorf(amqp.PreconditionFailed, "inequivalent arg '%s' for %s: received %s but current is %s",
		name, subject, describe(got, hasGot), describe(want, hasWant))
}

// Inequivalent returns the error for a redeclare that differs in one property,
// or nil if it does not.
func Inequivalent[T string | bool](subject, name string, received, current T) error {
	if received == current {
		return nil
	}
	return amqp.Errorf(amqp.PreconditionFailed, "inequivalent arg '%s' for %s: received '%v' but current is '%v'",
		name, subject, received, current)
}

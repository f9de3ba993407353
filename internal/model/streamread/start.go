// Package streamread says what a consumer asks of a stream queue: where it starts, and which
// messages it wants. That is plain data, since it travels to the node that serves the queue.
// Its functions are pure, and any goroutine may call them.
package streamread

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/retention"
)

// OffsetHeader names the argument of a consume that says where it starts, and
// the header in which each delivery has its offset.
const OffsetHeader = "x-stream-offset"

// Options are what a consumer asks for. The zero value is all that is published from now on.
type Options struct {
	Start  Start  `json:",omitzero"`
	Filter Filter `json:",omitzero"`
}

// From is a way to say where a consumer starts. Nodes exchange its numbers.
type From uint8

// The ways.
const (
	// Next is the next message that is published.
	Next From = iota
	// First is the oldest message that is kept.
	First
	// Last is the newest message.
	Last
	// Offset is the first message at or after Start.Offset, which may lie in the future.
	Offset
	// Time is the first message that arrived at or after Start.Time, or else the next.
	Time
)

// Start is where a consumer starts.
type Start struct {
	From   From   `json:",omitzero"`
	Offset uint64 `json:",omitzero"`
	// Time is in Unix milliseconds.
	Time int64 `json:",omitzero"`
}

// parseStart reads "first", "last", "next", or an age such as "1h".
func parseStart(text string, now time.Time) (Start, error) {
	switch text {
	case "next":
		return Start{From: Next}, nil
	case "first":
		return Start{From: First}, nil
	case "last":
		return Start{From: Last}, nil
	}
	age, err := retention.ParseAge(text)
	if err != nil {
		return Start{}, fmt.Errorf("%.40q is none of first, last, next and an age such as 1h", text)
	}
	return Start{From: Time, Time: now.UnixMilli() - age.Milliseconds()}, nil
}

// ParseArguments reads the arguments of basic.consume. The subject names the queue as errors do.
func ParseArguments(subject string, args amqp.Table, now time.Time) (o Options, err error) {
	if v, ok := args.Get(OffsetHeader); ok {
		o.Start, err = startOf(v, now)
		if err != nil {
			return o, policy.InvalidArgument(OffsetHeader, subject, fmt.Errorf("invalid_stream_offset_arg: %w", err))
		}
	}
	o.Filter = filterOf(args)
	return o, nil
}

func startOf(v amqp.Value, now time.Time) (Start, error) {
	if offset, ok := v.Int(); ok {
		return Start{From: Offset, Offset: uint64(max(offset, 0))}, nil
	}
	if seconds, ok := v.Timestamp(); ok {
		return Start{From: Time, Time: int64(min(seconds, math.MaxInt64/1000)) * 1000}, nil
	}
	if text, ok := v.Text(); ok {
		return parseStart(text, now)
	}
	return Start{}, errors.New("expected an integer, a timestamp or a string, got " + v.TypeName())
}

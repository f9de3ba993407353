package migrate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/stowmq/stowmq/internal/model/policy"
)

// roomLife is how long a count of the room holds, since others may publish to the queue too.
const roomLife = time.Second

var (
	errFull     = errors.New("the target's queue is at its length limit: make room or raise the limit, and run this again")
	errNoLength = errors.New("the target's queue has a length limit, and no node can tell how full it is: run this again")
)

// room is what a queue takes before it refuses messages or drops its oldest.
type room struct {
	messages, bytes int64
	measured        time.Time
}

func (r *room) fits(size int) bool { return r.messages > 0 && r.bytes >= int64(size) }

func (r *room) use(size int) { r.messages, r.bytes = r.messages-1, r.bytes-int64(size) }

func (d *destination) isLimited() bool {
	return d.treatment().MaxLength != policy.Unset || d.treatment().MaxBytes != policy.Unset
}

// roomBeside returns what is left beside so many messages. bytes is nil if the broker cannot tell.
func (d *destination) roomBeside(messages int, bytes *int64) (room, error) {
	below := func(limit, used int64) int64 {
		if limit == policy.Unset {
			return math.MaxInt64
		}
		return max(limit-used, 0)
	}
	switch {
	case !d.isLimited():
		bytes = new(int64)
	case bytes == nil:
		return room{}, errNoLength
	}
	return room{below(d.treatment().MaxLength, int64(messages)), below(d.treatment().MaxBytes, *bytes), time.Now()}, nil
}

// measureRoom asks the broker how full a queue is now.
func (p *peer) measureRoom(ctx context.Context, d *destination) (room, error) {
	if !d.isLimited() {
		return d.roomBeside(0, nil)
	}
	ask := p.askFill
	if !p.isStowMQ() {
		ask = p.askRabbitFill
	}
	messages, bytes, err := ask(ctx, d)
	if err != nil {
		return room{}, fmt.Errorf("at the target: %w", err)
	}
	return d.roomBeside(messages, bytes)
}

func (p *peer) askFill(ctx context.Context, d *destination) (messages int, bytes *int64, err error) {
	var q queue
	err = p.get(ctx, path("queues", d.VHost, d.Name), &q)
	return q.Messages, q.Bytes, err
}

// askRabbitFill has the bytes only from statistics, and takes those for current if their count of messages is.
func (p *peer) askRabbitFill(ctx context.Context, d *destination) (messages int, bytes *int64, err error) {
	now, err := p.inspect(ctx, d.VHost, d.Name)
	if err != nil || now.Messages == 0 || d.treatment().MaxBytes == policy.Unset {
		return now.Messages, new(int64), err
	}
	var sample struct {
		Ready int    `json:"messages_ready"`
		Bytes *int64 `json:"message_bytes_ready"`
	}
	err = p.get(ctx, path("queues", d.VHost, d.Name), &sample)
	if sample.Ready != now.Messages {
		sample.Bytes = nil
	}
	return now.Messages, sample.Bytes, err
}

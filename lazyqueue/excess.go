package lazyqueue

import (
	"context"
	"errors"
	"io"
	"time"
)

// Excess returns how many of the ready messages Configure would remove at once, for the
// length limits and the TTL of s. It changes nothing. It may have to read those messages,
// and if it fails or ctx ends, it returns the count so far together with the error.
// Unless see is nil, it is shown each of them, whose bytes are valid during the call.
func (q *Queue) Excess(ctx context.Context, s Settings, see func(*Delivery, Reason)) (count int64, err error) {
	left, now := q.Stats().Ready, time.Now().UnixMilli()
	isTooLong := func() bool { return s.Overflow == DropHead && s.exceededBy(left) }
	if s.MessageTTL == Unlimited && s.MaxBytes == Unlimited && see == nil {
		if isTooLong() {
			count = left.Count - s.MaxLength
		}
		return count, nil
	}
	scan := q.Scan(nil)
	defer scan.Close()
	var d Delivery
	for ctx.Err() == nil {
		arrived, err := scan.Next(&d)
		reason := Overflowed
		switch {
		case errors.Is(err, io.EOF):
			return count, nil
		case err != nil:
			return count, err
		case s.MessageTTL != Unlimited && arrived+s.MessageTTL <= now:
			reason = Expired
		case !isTooLong(): // the rest of this priority is younger still
			scan.priority--
			continue
		}
		count++
		left.add(-1, -int64(len(d.Body)))
		if see != nil {
			see(&d, reason)
		}
	}
	return count, ctx.Err()
}

package migrate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/streamread"
)

// A stream is copied, not moved, so an ack at the source cannot note how far that has come.
// Instead each copy names the offset of its original, and a run reads the target's newest copies.

const originalOffsetHeader = "x-original-offset"

var (
	errNoStream    = errors.New("the target's queue is no stream: delete it there, and run this again")
	errOwnMessages = errors.New("the target's stream has messages of its own, and the copies would come behind those: use --force")
)

// streamCopy copies one stream, in passes. One goroutine at a time may use it.
type streamCopy struct {
	*migration
	from, to streamEnd

	// isResumed is set while next and present are known to agree with the target.
	isResumed bool
	// next is the source's offset below which the target has all, and present are later ones that it has.
	next    int64
	present map[int64]bool
	// targetEnd is an offset that the target is known to have reached.
	targetEnd int64
	// isWayBack is set if the source began as a copy of the target, which so has the originals of its copies.
	isWayBack bool

	offsetMap offsetMap
}

// streamOf belongs to the run's own goroutine.
func (m *migration) streamOf(name definitions.Object) *streamCopy {
	if m.streams[name] == nil {
		m.streams[name] = &streamCopy{migration: m, from: streamEnd{m.source, name, m.Window}, to: streamEnd{m.target, name, m.Window}}
	}
	return m.streams[name]
}

// clearStream returns an error that says why a stream should not be copied.
func (m *migration) clearStream(ctx context.Context, c *comparison, name definitions.Object) error {
	d, err := m.surveyedDestination(c, name)
	switch {
	case err != nil:
		return err
	case !d.isStream():
		return errNoStream
	}
	return m.judge(ctx, c, d, true)
}

// copyStream is moveQueue for a stream. Since each try is safe, nothing that goes wrong is a failure.
func (m *migration) copyStream(ctx context.Context, q *queue) error {
	c, err := m.survey(ctx)
	if err != nil {
		return err
	}
	result, s := m.resultOf(q), m.streamOf(q.object())
	result.obstacle = m.clearStream(ctx, c, q.object())
	switch {
	case result.obstacle != nil:
	case m.DryRun:
		result.foreseen, result.obstacle = s.foresee(ctx)
	default:
		_, result.obstacle = s.pass(ctx)
	}
	return nil //nolint:nilerr // An obstacle is reported with its queue, and stops no other.
}

// countStreamLeft is countLeft for a stream.
func (m *migration) countStreamLeft(ctx context.Context, q *queue) error {
	result, s := m.resultOf(q), m.streamOf(q.object())
	kept, err := s.from.kept(ctx)
	if err != nil {
		return fmt.Errorf("at the source: %w", err)
	}
	result.left = max(int(s.lacking(kept).count())-result.foreseen, 0)
	s.offsetMap.tell(m, q.object())
	return nil
}

func (s *streamCopy) lacking(kept offsets) offsets { return offsets{max(kept.first, s.next), kept.end} }

// foresee is pass for a dry run, which has no AMQP at the target.
func (s *streamCopy) foresee(ctx context.Context) (int, error) {
	kept, err := s.from.kept(ctx)
	if err != nil {
		return 0, fmt.Errorf("at the source: %w", err)
	}
	if kept.count() > 0 {
		s.total.Add(kept.count())
		s.say("Would copy offsets %d to %d of %s, but for those that an earlier run has copied", kept.first, kept.end-1, s.from.name)
	}
	return int(kept.count()), nil
}

// pass copies what the source has now and the target lacks, and returns how many those were.
func (s *streamCopy) pass(ctx context.Context) (copied int64, err error) {
	source, err := s.from.kept(ctx)
	if err != nil {
		return 0, fmt.Errorf("at the source: %w", err)
	}
	target, err := s.to.kept(ctx)
	if err != nil {
		return 0, fmt.Errorf("at the target: %w", err)
	}
	// Offsets go back only if a stream has been deleted and declared again.
	s.isResumed = s.isResumed && source.end >= s.next && target.end >= s.targetEnd
	s.targetEnd = target.end
	if !s.isResumed {
		if err := s.resume(ctx, source, target); err != nil {
			return 0, err
		}
	}
	copied, err = s.send(ctx, s.lacking(source), target.end)
	// After a failure the target may have more than it has confirmed.
	s.isResumed, s.targetEnd = err == nil, target.end+copied
	if copied > 0 {
		after, err := s.to.kept(context.WithoutCancel(ctx))
		s.offsetMap.isInDoubt = s.offsetMap.isInDoubt || err != nil || after.end != target.end+copied
	}
	return copied, err
}

// send publishes the wanted messages of the source, of which the first is to get the offset landing.
func (s *streamCopy) send(ctx context.Context, wanted offsets, landing int64) (copied int64, err error) {
	type sent struct {
		original int64
		confirm  *amqp091.DeferredConfirmation
	}
	var pending []sent
	out, told := &publisher{migration: s.migration, queue: s.to.name}, time.Now()
	defer out.close(context.WithoutCancel(ctx))
	settle := func(mayRemain int) error {
		for ; len(pending) > mayRemain; pending = pending[1:] {
			if err := out.await(pending[0].confirm); err != nil {
				return err
			}
			s.offsetMap.add(pending[0].original, landing+copied)
			s.next, copied = pending[0].original+1, copied+1
			s.total.Add(1)
		}
		return nil
	}
	err = s.from.read(ctx, wanted, func(d *amqp091.Delivery, offset int64) error {
		if _, isCopy := originalOf(d); s.present[offset] || isCopy && s.isWayBack {
			return nil
		}
		if time.Since(told) >= progressInterval {
			told = time.Now()
			s.progress("%s: offset %d of %d", s.from.name, offset, wanted.end-1)
		}
		delete(d.Headers, streamread.OffsetHeader)
		d.Headers[originalOffsetHeader] = offset
		confirm, err := out.publish(context.WithoutCancel(ctx), d)
		if err != nil {
			return err
		}
		pending = append(pending, sent{offset, confirm})
		return settle(s.Window - 1)
	})
	err = cmp.Or(settle(0), err)
	if err == nil {
		s.next, s.present = max(s.next, wanted.end), nil
	}
	return copied, err
}

func originalOf(d *amqp091.Delivery) (offset int64, isCopy bool) {
	offset, isCopy = d.Headers[originalOffsetHeader].(int64)
	return offset, isCopy
}

// resume finds out what the target has. Its newest copy does not say that alone: one before it
// may have been refused. But no more than a window follows such a hole, so the source is read
// again from two windows back, and the copies that are there are passed over.
func (s *streamCopy) resume(ctx context.Context, source, target offsets) (err error) {
	s.isWayBack, err = s.beganAsCopy(ctx, source, target)
	if err != nil {
		return err
	}
	originals, isAll, err := s.newestCopies(ctx, target, 2*s.Window)
	if err != nil {
		return fmt.Errorf("at the target: %w", err)
	}
	s.next, s.present = 0, make(map[int64]bool, len(originals))
	for _, original := range originals {
		s.present[original] = true
	}
	switch {
	case len(originals) > 0 && originals[len(originals)-1] >= source.end && source.count() > 0:
		s.present = nil
		return errors.New("the target's stream has copies of offsets that the source has not reached, so they are of another stream: delete it there, and run this again")
	case len(originals) == 0 && target.count() > 0 && source.count() > 0 && !s.isWayBack && !s.Force:
		return errOwnMessages
	case len(originals) > 0 && !isAll:
		s.next = originals[0]
	}
	return nil
}

// beganAsCopy tells whether the source's oldest message is a copy of one that the target has.
func (s *streamCopy) beganAsCopy(ctx context.Context, source, target offsets) (bool, error) {
	if source.count() == 0 || target.count() == 0 {
		return false, nil
	}
	oldest, err := s.from.message(ctx, source.first)
	if err != nil || oldest == nil {
		return false, err
	}
	offset, isCopy := originalOf(oldest)
	if !isCopy || offset < target.first || offset >= target.end {
		return false, nil
	}
	original, err := s.to.message(ctx, offset)
	if err != nil || original == nil {
		return false, err
	}
	// A copy of it may have that very offset too, if the source's was copied from a third broker.
	_, isCopy = originalOf(original)
	return !isCopy && bytes.Equal(original.Body, oldest.Body), nil
}

// newestCopies returns the originals of the target's newest copies, up to limit, oldest first.
// isAll says that it has never had others.
func (s *streamCopy) newestCopies(ctx context.Context, kept offsets, limit int) (originals []int64, isAll bool, err error) {
	// Clients may have published any number behind them, so it looks ever further back.
	for reach := int64(limit); ; reach *= 16 {
		wanted := offsets{max(kept.end-reach, kept.first), kept.end}
		originals = originals[:0]
		err = s.to.read(ctx, wanted, func(d *amqp091.Delivery, _ int64) error {
			if original, isCopy := originalOf(d); isCopy {
				originals = append(originals[max(len(originals)+1-limit, 0):], original)
			}
			return nil
		})
		if err != nil || len(originals) == limit || wanted.first == kept.first {
			return originals, len(originals) < limit && kept.first == 0, err
		}
	}
}

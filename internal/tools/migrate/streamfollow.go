package migrate

import (
	"context"

	"github.com/stowmq/stowmq/internal/model/definitions"
)

// streamFollower has a stream copied, in one pass after each look at the definitions.
// It belongs to the run's own goroutine.
type streamFollower struct {
	// running is nil between passes.
	running chan streamPass
	// last has copied -1 until one has ended.
	last streamPass
}

type streamPass struct {
	copied int64
	err    error
}

// followStreams starts the next pass of each stream that is between two. It counts the
// streams that are not up to date, and the messages that their last passes have copied.
func (f *following) followStreams(ctx context.Context, c *comparison, names []definitions.Object, rivals rivals) (behind, copied int) {
	for _, name := range names {
		each := f.streamFollowers[name]
		if each == nil {
			each = &streamFollower{last: streamPass{copied: -1}}
			f.streamFollowers[name] = each
		}
		select {
		case each.last = <-each.running:
			each.running = nil
		default:
		}
		if each.running == nil {
			f.startPass(ctx, c, name, each, rivals.over(name))
		}
		if each.last.err != nil && ctx.Err() == nil {
			f.warnOnce("%s is not copied for now: %v", name, each.last.err)
		}
		f.resultOf(c.was.queues[name].treatments[0].queue).obstacle = each.last.err
		if each.last.err != nil || each.last.copied < 0 || each.last.copied > int64(behindAfter*f.Window) {
			behind++
		}
		copied += int(max(each.last.copied, 0))
	}
	return behind, copied
}

// behindAfter is how many windows a pass may have copied, for its stream to count as up to date.
const behindAfter = 16

func (f *following) startPass(ctx context.Context, c *comparison, name definitions.Object, each *streamFollower, obstacle error) {
	if obstacle == nil {
		obstacle = f.clearStream(ctx, c, name)
	}
	if obstacle != nil {
		each.last = streamPass{err: obstacle}
		return
	}
	s, done := f.streamOf(name), make(chan streamPass, 1)
	each.running = done
	f.running.Go(func() {
		copied, err := s.pass(ctx)
		done <- streamPass{copied, err}
	})
}

package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/await"
	"github.com/stowmq/stowmq/internal/model/definitions"
)

const (
	reportTick = 100 * time.Millisecond
	// maxDelay is how old the oldest message at the source may be while a run has caught up.
	maxDelay = time.Second
	// idleAfter is how long the source must have had nothing to be idle.
	idleAfter = 2 * time.Second
	// obstacleLife is how long an obstacle, or its end, must last to be told.
	obstacleLife = 500 * time.Millisecond
)

// phase is what a following run lets its operator do next. Each begins a line of output.
type phase string

const (
	behind    phase = "Behind"
	consumers phase = "Consumers"
	caughtUp  phase = "Caught up"
	idle      phase = "Idle"
	// inPart follows the last two while the target cannot take all that a publisher may send.
	inPart phase = " in part"
)

// summary adds up the followers' standings at one moment.
type summary struct {
	look
	left int
	// These count queues. One that is new has not had the time to show whether it is behind.
	behind, withConsumers, new int
	// busyAt is the latest of the standings'.
	busyAt time.Time
}

func (sum *summary) add(name definitions.Object, s *standing, now time.Time, patience time.Duration) {
	sum.left += s.left
	if s.busyAt.After(sum.busyAt) {
		sum.busyAt = s.busyAt
	}
	switch {
	case s.isWithConsumers():
		sum.withConsumers++
	case now.Sub(s.currentAt) <= patience:
		if s.obstacle != nil && s.left == 0 && !slices.Contains(sum.lacking, name) {
			sum.lacking = append(slices.Clip(sum.lacking), name)
		}
	case s.currentAt.IsZero() && now.Sub(s.began) <= patience:
		sum.new++
	default:
		sum.behind++
	}
}

// phase returns "" while it cannot be told.
func (sum *summary) phase(now time.Time) (phase, string) {
	switch {
	case sum.behind > 0:
		return behind, fmt.Sprintf("%d queue(s) are not up to date, and %d message(s) are left. A publisher that switches now may overtake its own messages", sum.behind, sum.left)
	case sum.streamsBehind > 0:
		return behind, fmt.Sprintf("%d stream(s) are not up to date. A publisher that switches now may overtake its own messages", sum.streamsBehind)
	case sum.began.IsZero() || now.After(sum.overdue):
		return behind, "the source's definitions cannot be followed, so a queue or a binding may be missing at the target"
	case sum.new > 0:
		return "", ""
	case sum.withConsumers > 0:
		return consumers, fmt.Sprintf("%d queue(s) stay at the source until their consumers have switched", sum.withConsumers)
	}
	reached, text := caughtUp, "messages move as they come"
	if sum.left+sum.unseen == 0 && now.Sub(sum.busyAt) >= idleAfter && sum.began.After(sum.busyAt) {
		reached, text = idle, fmt.Sprintf("the source has had no message for %v, and none is left", idleAfter)
	}
	switch {
	case len(sum.lacking) > 0:
		return reached + inPart, fmt.Sprintf("%s, but for %d object(s) such as %s. A publisher that needs one of those loses messages if it switches", text, len(sum.lacking), sum.lacking[0])
	case reached == caughtUp:
		text += ", so publishers may switch"
	}
	return reached, text
}

// reporter tells how far a following run is. It asks no broker, so one that hangs cannot silence it.
type reporter struct {
	*following
	phase     phase
	obstacles map[*follower]*toldObstacle

	lastLine  string
	lastMoved int
	lastAt    time.Time
}

// toldObstacle has texts, which are empty for no obstacle.
type toldObstacle struct {
	told, latest string
	since        time.Time
}

func newReporter(f *following) *reporter {
	return &reporter{following: f, obstacles: make(map[*follower]*toldObstacle), lastAt: time.Now()}
}

func (r *reporter) run(ctx context.Context) {
	for await.Sleep(ctx, reportTick) {
		r.report(time.Now())
	}
}

func (r *reporter) report(now time.Time) {
	r.mu.Lock()
	followers, sum := r.followers, summary{look: r.latest}
	r.mu.Unlock()
	if sum.overdue.IsZero() { // the first look has yet to end
		return
	}
	// A queue's figures are up to two polls old.
	patience := maxDelay + 2*(r.pollInterval()-minPollInterval)
	obstacles := make(map[*follower]*toldObstacle, len(followers))
	for _, name := range slices.SortedFunc(maps.Keys(followers), compareObjects) {
		each := followers[name]
		s, o := each.currentStanding(), r.obstacles[each]
		sum.add(name, &s, now, patience)
		if o == nil {
			o = new(toldObstacle)
		}
		obstacles[each] = o
		switch {
		case !o.note(s.obstacle, now):
		case o.told == "":
			r.say("Following %s", name)
		default:
			r.say("Waiting: %d message(s) in %s: %s", s.left, name, o.told)
		}
	}
	r.obstacles = obstacles
	if next, text := sum.phase(now); next != "" && next != r.phase {
		r.phase = next
		r.say("%s: %s", next, text)
	}
	if now.Sub(r.lastAt) >= progressInterval {
		r.tellProgress(&sum, now)
	}
}

// note tells whether there is news.
func (o *toldObstacle) note(obstacle error, now time.Time) bool {
	text := ""
	if obstacle != nil {
		text = obstacle.Error()
	}
	// One obstacle that follows another goes on with its time, so that two in turn are told too.
	if (text == "") != (o.latest == "") || o.latest == o.told {
		o.since = now
	}
	o.latest = text
	if text == o.told || now.Sub(o.since) < obstacleLife {
		return false
	}
	o.told = text
	return true
}

func (r *reporter) tellProgress(sum *summary, now time.Time) {
	moved := r.moved()
	line := fmt.Sprintf("%d message(s) moved, %.0f a second; %d left", moved, float64(moved-r.lastMoved)/now.Sub(r.lastAt).Seconds(), sum.left)
	if sum.unseen > 0 {
		line += fmt.Sprintf(", and %d that are unacked, delayed or wait for a retry", sum.unseen)
	}
	if line != r.lastLine {
		r.progress("%s", line)
	}
	r.lastLine, r.lastMoved, r.lastAt = line, moved, now
}

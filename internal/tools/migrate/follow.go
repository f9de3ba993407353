package migrate

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/await"
	"github.com/stowmq/stowmq/internal/model/definitions"
)

const (
	// These bound the time between two looks at the definitions. See surveyLifeFactor.
	minRefreshPause = 300 * time.Millisecond
	maxRefreshPause = 30 * time.Second
	// refreshPatience is how much longer than the last a look may take before it counts as failed.
	refreshPatience = 5 * time.Second
	// Each queue is asked for its counts every minPollInterval, or less often to keep all of them to one in each pollShare.
	minPollInterval = 200 * time.Millisecond
	pollShare       = time.Millisecond
)

// following is a run that goes on until it is stopped. Its own goroutine copies definitions
// and judges the queues, each queue has a follower, and a reporter tells how far they are.
type following struct {
	*migration
	running sync.WaitGroup
	count   atomic.Int64 // of followers
	// claim is the connection by which other runs see this one.
	claim *amqp091.Connection
	// streamsBehind counts those of streamFollowers that are not up to date.
	streamFollowers map[definitions.Object]*streamFollower
	streamsBehind   int

	// mu guards what the reporter reads. Only the run's own goroutine writes that.
	mu sync.Mutex
	// followers is replaced, and never changed.
	followers map[definitions.Object]*follower
	latest    look
}

// look is what the latest round over the definitions has found.
type look struct {
	// began is zero if the round has failed. By overdue, the next one should have ended.
	began, overdue time.Time
	// unseen counts the source's messages that no follower can see.
	unseen int
	// streamsBehind counts the streams that are not up to date.
	streamsBehind int
	// lacking are the queues, exchanges and bindings that the target has refused.
	lacking []definitions.Object
}

func (f *following) pollInterval() time.Duration {
	return max(minPollInterval, time.Duration(f.count.Load())*pollShare)
}

// follow returns when ctx has ended, and what was on its way has arrived.
func (m *migration) follow(ctx context.Context) {
	f := &following{migration: m, streamFollowers: make(map[definitions.Object]*streamFollower)}
	m.say("Following the source until this is stopped with Ctrl-C or SIGTERM")
	if !m.DefinitionsOnly {
		f.running.Go(func() { newReporter(f).run(ctx) })
	}
	for lastFault, lastTook := "", time.Duration(0); ctx.Err() == nil; {
		began := time.Now()
		unseen, err := f.refresh(ctx)
		switch {
		case err == nil && lastFault != "":
			m.say("The definitions are followed again")
			lastFault = ""
		case err != nil && ctx.Err() == nil && err.Error() != lastFault:
			m.warn("the definitions cannot be followed for now: %v", err)
			lastFault = err.Error()
		}
		// One round that was slow, as for an import, says little about the next.
		took := time.Since(began)
		pause := min(max(minRefreshPause, surveyLifeFactor*min(took, lastTook)), maxRefreshPause)
		next := look{overdue: time.Now().Add(pause + took + refreshPatience), unseen: unseen, streamsBehind: f.streamsBehind}
		if err == nil {
			next.began = began
		}
		f.publish(next)
		await.Sleep(ctx, pause) // the loop sees the end of ctx
		lastTook = took
	}
	f.running.Wait()
	if f.claim != nil {
		hangUp(f.claim)
	}
	for _, each := range f.followers {
		m.resultOf(each.verdict.Load().queue).obstacle = each.currentStanding().obstacle
	}
}

// refresh returns the count of judgeQueues.
func (f *following) refresh(ctx context.Context) (unseen int, err error) {
	var copyErr error
	if !f.MessagesOnly {
		copyErr = f.copyNews(ctx)
	}
	if !f.DefinitionsOnly {
		unseen, err = f.judgeQueues(ctx)
	}
	return unseen, cmp.Or(copyErr, err)
}

// publish completes a look, and shows it to the reporter.
func (f *following) publish(next look) {
	for _, p := range f.refused {
		if p.Kind == "queue" || p.Kind == "exchange" || p.Kind == "binding" {
			next.lacking = append(next.lacking, p.Object)
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.latest = next
}

// judgeQueues gives each queue that the source has now a follower, and each follower a verdict.
// It counts the messages that no follower can see.
func (f *following) judgeQueues(ctx context.Context) (unseen int, err error) {
	began := time.Now()
	f.surveyedUntil = time.Time{}
	c, err := f.survey(ctx)
	if err != nil {
		return 0, err
	}
	// Of two runs that start together, each makes its claim before it looks for the other's.
	claimErr := f.makeClaim(ctx, c)
	rivals, err := f.findRivals(ctx)
	if err != nil {
		return 0, err
	}
	followers := make(map[definitions.Object]*follower)
	var streams []definitions.Object
	for name, l := range c.was.queues {
		switch q := l.treatments[0].queue; {
		case !f.selection.has(name.Name):
		case q.Exclusive:
			f.warnOnce("exclusive queues are not followed. A client that switches gets in its new one only what is published at the target, so switch it with its publishers")
		case q.isStream():
			streams = append(streams, name)
		default:
			followers[name] = f.followers[name]
			if followers[name] == nil {
				followers[name] = &follower{following: f, standing: standing{began: began, busyAt: began, wasEmpty: q.State != stateDown && q.Messages == 0}}
			}
			unseen += q.waiting()
			if f.source.isCurrent(q) && followers[name].currentStanding().busyAt.Before(began) { // so they are not its own
				unseen += q.Unacked
			}
		}
	}
	for name, each := range followers {
		each.verdict.Store(f.judgeQueue(ctx, c, name, followers, rivals))
	}
	behind, copied := f.followStreams(ctx, c, streams, rivals)
	f.streamsBehind, unseen = behind, unseen+copied
	delayed, err := f.countDelayed(ctx, c.was)
	for _, count := range delayed {
		unseen += count
	}
	f.replaceFollowers(ctx, followers)
	return unseen, cmp.Or(err, claimErr)
}

func (f *following) judgeQueue(ctx context.Context, c *comparison, name definitions.Object, all map[definitions.Object]*follower, rivals rivals) *verdict {
	was := c.was.queues[name].treatments[0]
	v := &verdict{queue: was.queue, isSingleActive: was.SingleActive}
	for _, to := range c.was.deadLetterRoute(was).queues {
		if all[to] != nil && to != name {
			v.fed = append(v.fed, to)
		}
	}
	d, err := f.surveyedDestination(c, name)
	if err == nil {
		v.cleared, err = f.clearQueue(ctx, c, d, !all[name].currentStanding().wasEmpty)
	}
	if err == nil {
		err = f.leases.take(ctx, d)
	}
	v.obstacle = cmp.Or(rivals.over(name), err)
	if v.obstacle != nil {
		v.cleared = nil
	}
	return v
}

// replaceFollowers starts those that are new, and stops those whose queues have gone.
func (f *following) replaceFollowers(ctx context.Context, followers map[definitions.Object]*follower) {
	f.count.Store(int64(len(followers)))
	for name, old := range f.followers {
		if followers[name] == nil {
			old.stop()
			f.leases.drop(name)
			maps.DeleteFunc(f.told, func(told finding, _ bool) bool { return told.Object == name })
		}
	}
	for _, each := range followers {
		if each.stop == nil {
			ctx, stop := context.WithCancel(ctx)
			each.stop = stop
			f.running.Go(func() { each.run(ctx) })
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.followers = followers
}

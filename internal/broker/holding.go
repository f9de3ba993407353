package broker

import (
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/cluster/remote"
)

// addHolder makes a delayed exchange's holding queue live. No policy applies to it.
func (a *applier) addHolder(q *Queue) {
	a.publish(func() { a.queuesByID[q.Definition().ID] = q })
	q.vhost.router.SetHolder(q.Definition().HoldsFor, q)
	a.newHolders = append(a.newHolders, q)
}

func (a *applier) removeHolder(q *Queue) {
	q.vhost.router.ClearHolder(q.Definition().HoldsFor)
	a.publish(func() { delete(a.queuesByID, q.Definition().ID) })
	q.service.Load().stopSchedule()
	if q.proxy != nil {
		q.proxy.Close()
	}
}

// withSchedule gives the new service of a holding queue its schedule, which
// starts when it is first woken.
func (s *service) withSchedule() *service {
	if b := s.queue.vhost.broker; s.queue.Definition().IsHolding() {
		stream := s.core.Stream(0, true)
		s.schedule = b.schedules.New(stream, &releaser{service: s, broker: b, stream: stream})
	}
	return s
}

// wakeSchedule may be called on any service, or none.
func (s *service) wakeSchedule() {
	if s != nil && s.schedule != nil {
		s.schedule.Wake()
	}
}

// stopSchedule may be called on any service, or none.
func (s *service) stopSchedule() {
	if s != nil && s.schedule != nil {
		s.schedule.Stop()
	}
}

// mindSchedule has the schedule, if any, woken when a leader has taken messages in.
func (s *service) mindSchedule(done remote.Completion) remote.Completion {
	if s.schedule == nil {
		return done
	}
	return func(refused []int, err error) {
		s.schedule.Wake()
		done(refused, err)
	}
}

// risingClock tells the time in Unix nanoseconds, and never the same time twice,
// so that messages with equal delays fall due in the order of their publishing.
type risingClock struct{ last atomic.Int64 }

func (c *risingClock) now() int64 {
	for {
		last := c.last.Load()
		if now := max(time.Now().UnixNano(), last+1); c.last.CompareAndSwap(last, now) {
			return now
		}
	}
}

// Delayed returns how many messages wait in a delayed exchange, if its holding
// queue is served here.
func (b *Broker) Delayed(vhost, exchange string) (count uint64, isServedHere bool) {
	if def := b.State().HoldingQueue(vhost, exchange); def != nil {
		if q := b.QueueByID(def.ID); q != nil {
			if s := q.service.Load(); s != nil {
				count, _ = s.core.Stream(0, true).Backlog()
				return count, true
			}
		}
	}
	return 0, false
}

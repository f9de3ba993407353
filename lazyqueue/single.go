package lazyqueue

// This file chooses the single active consumer.

// ActivityWatcher is a Receiver that hears when its consumer has become the single
// active one, or has given way to another. Any goroutine may call it.
type ActivityWatcher interface {
	ActivityChanged()
}

// reviewSingleActive follows whatever may give the queue another single active
// consumer. It tells whether one can now take messages that could not before.
//
// One that is outranked first gets no more messages, and gives way only when it has
// answered the rest. Otherwise two consumers would be at work at the same time.
func (q *Queue) reviewSingleActive() bool {
	r, settings := &q.consumers, q.settings.Load()
	if !settings.SingleActive || r.count() == 0 {
		return false
	}
	current, best := r.single, r.foremost()
	if current != nil {
		// One that has not been started may never be: its client has yet to hear of it.
		isOutranked := settings.Takeover && best.started && best.priority > current.priority
		if !isOutranked || current.held > 0 {
			return r.setYielding(current, isOutranked)
		}
		q.changeActivity(current, false)
	}
	r.single = best
	q.changeActivity(best, true)
	return true
}

// setYielding tells whether the consumer has stopped yielding.
func (r *roster) setYielding(c *Consumer, yielding bool) bool {
	if c.yielding == yielding {
		return false
	}
	c.yielding = yielding
	if yielding {
		r.delist(c)
	} else {
		r.enlist(c)
	}
	return !yielding
}

func (q *Queue) changeActivity(c *Consumer, active bool) {
	q.consumers.setActive(c, active)
	if watcher, ok := c.receiver.(ActivityWatcher); ok {
		q.notices().activity = append(q.notices().activity, watcher)
	}
}

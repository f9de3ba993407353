package consensus

import (
	"sync"
	"time"
)

const (
	// stallLimit is how long groups wait for workers that get nowhere, before others take their place.
	stallLimit = 10 * time.Millisecond
	// In that time, for each of its usual workers, a pool that waits for the disk begins fewer than
	// fewSteps, and one that is only short of CPU more than manySteps.
	fewSteps, manySteps = 15, 50
	// maxHelpers bounds the workers that a pool has beyond its size.
	maxHelpers = 64
)

// pool steps the groups that are due, in turn, on a few workers.
//
// With a goroutine for each, ten thousand groups that woke together would stand in
// front of all else that the node must do in time, such as answering its peers' pings.
type pool struct {
	size int

	mu          sync.Mutex
	first, last *Group // those that are due, linked by Group.nextDue
	crew        *crew
	// helpers is how many further workers it may have, while steps are slow.
	helpers int
	// steps counts those that have begun, and stepsSeen is its value when the watch was set.
	steps, stepsSeen uint64
	watch            *time.Timer
	watching, closed bool
}

// crew is the workers that a pool counts on. The pool's lock guards it.
type crew struct {
	called          sync.Cond
	started, asleep int
	// calling is set while a worker is on its way. It calls the next if there is more to do,
	// so the many groups that one read or one sync makes due cost few wake-ups.
	calling bool
	// dismissed workers end when they have nothing in hand.
	dismissed bool
}

func newPool(size int) *pool {
	p := &pool{size: size}
	p.replaceCrew()
	return p
}

// add has a group stepped once, after those that are due already.
func (p *pool) add(g *Group) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.push(g)
	p.callWorker()
}

func (p *pool) push(g *Group) {
	if p.first == nil {
		p.first = g
	} else {
		p.last.nextDue = g
	}
	p.last = g
}

func (p *pool) pop() *Group {
	g := p.first
	p.first, g.nextDue = g.nextDue, nil
	if p.first == nil {
		p.last = nil
	}
	p.steps++
	return g
}

// callWorker sees to it that somebody comes for the groups that are due.
func (p *pool) callWorker() {
	switch c := p.crew; {
	case p.first == nil, c.calling:
	case c.asleep > 0:
		c.asleep--
		c.calling = true
		c.called.Signal()
	case c.started < p.size+p.helpers:
		c.started++
		c.calling = true
		go p.work(c)
	case !p.watching:
		p.watching, p.stepsSeen = true, p.steps
		if p.watch == nil {
			p.watch = time.AfterFunc(stallLimit, p.checkProgress)
		} else {
			p.watch.Reset(stallLimit)
		}
	}
}

// checkProgress sees to it that groups which wait for the disk stop no others. It adds
// workers while steps are slow, and replaces a crew that is all held up.
func (p *pool) checkProgress() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watching = false
	switch begun := int(p.steps - p.stepsSeen); {
	case p.first == nil, p.crew.calling:
	case begun < fewSteps*p.size:
		p.helpers = min(2*p.helpers+p.size, maxHelpers)
		if begun == 0 {
			p.replaceCrew()
		}
	case begun > manySteps*p.size:
		p.helpers /= 2
	}
	p.callWorker()
}

func (p *pool) replaceCrew() {
	if old := p.crew; old != nil {
		old.dismissed = true
		old.called.Broadcast()
	}
	p.crew = &crew{called: sync.Cond{L: &p.mu}}
}

// close ends the workers. A group that becomes due later still gets one, for that step.
func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.replaceCrew()
	p.callWorker()
}

func (p *pool) work(c *crew) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c.calling = false; !c.dismissed; {
		if p.first == nil {
			p.helpers = 0
		}
		switch {
		case c.started > p.size+p.helpers, p.closed && p.first == nil:
			c.started--
			p.callWorker()
			return
		case p.first != nil:
			g := p.pop()
			p.callWorker()
			p.mu.Unlock()
			isDue := g.run()
			p.mu.Lock()
			if isDue {
				p.push(g)
			}
		default:
			c.asleep++
			c.called.Wait()
			c.calling = false
		}
	}
	p.callWorker()
}

// post runs add under the lock, and sees to it that a step follows.
func (g *Group) post(add func()) {
	g.mu.Lock()
	add()
	g.due = true
	idle := g.started && !g.running
	g.running = g.started
	g.mu.Unlock()
	if idle {
		g.pool.add(g)
	}
}

// run steps the group once, and tells whether it is due again.
func (g *Group) run() (isDue bool) {
	g.mu.Lock()
	calls := g.mail.calls
	g.mail.calls = g.spare.calls
	g.mu.Unlock()
	for _, call := range calls {
		g.guard(call)
	}

	// Taken after the calls, so that what they propose leaves in this step.
	g.mu.Lock()
	taken := g.mail
	g.mail = mail{calls: taken.calls, messages: g.spare.messages, proposals: g.spare.proposals}
	g.due = len(taken.calls) > 0
	g.mu.Unlock()
	g.step(&taken)
	g.spare = mail{calls: emptied(calls), messages: emptied(taken.messages), proposals: emptied(taken.proposals)}

	g.mu.Lock()
	defer g.mu.Unlock()
	g.running = g.due
	return g.due
}

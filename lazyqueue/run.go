package lazyqueue

// This file moves consecutive messages of one consumer together, which is much
// cheaper than moving each.

// RunReceiver is a Receiver that takes consecutive deliveries in one call.
type RunReceiver interface {
	Receiver
	// ReceiveRun is called by Outlet.Drain in place of Receive, with at least one delivery.
	ReceiveRun([]Delivery)
}

func (c *Consumer) receive(run []Delivery) {
	if r, ok := c.receiver.(RunReceiver); ok {
		r.ReceiveRun(run)
		return
	}
	for i := range run {
		c.receiver.Receive(&run[i])
	}
}

// dispatchRun follows a delivery to the only consumer in line, and gives it the
// messages that were published together with that one. They lie in the same record and
// share its deadline, so all that take decided for the first holds for the rest, and
// the queue's counts need to change only once. The outlet is locked.
func (q *Queue) dispatchRun(c *Consumer, first Ref) {
	l, next := &q.lanes[first.lane], first.seq+1
	isPlain := q.groups == nil && q.ready.Count == int64(l.ready.Len()) && q.waiting.Count < maxWaiting
	if !isPlain || l.delivered != next || l.hadTurn != next {
		return
	}
	end := next
	for r := range l.ready.Within(0, next+uint64(c.creditLeft())) {
		if r.First == next {
			end = r.End
		}
		break
	}

	p, seq, bytes := c.outlet.pending, next, int64(0)
	block := p.blocks[len(p.blocks)-1]
	for ; seq < end && p.bytes < outletWindow; seq++ {
		route, props, body := l.cursor.Next()
		if body == nil {
			break
		}
		d := p.add(c)
		d.Ref = Ref{seq: seq, size: uint32(len(body)), lane: l.index}
		d.Route, d.Props, d.Body, d.Block = route, props, body, block
		p.bytes += d.weight()
		bytes += int64(len(body))
	}
	if seq == next {
		return
	}

	count := q.removeRange(l, next, seq, bytes)
	l.delivered = seq
	q.endTurns(l, seq)
	q.held.add(count, bytes)
	q.totals.Delivered += uint64(count)
	if c.shared != nil {
		c.shared.held += int(count)
	}
	q.consumers.fed(c, int(count))
}

package endpoint

// operation is something that may wait, and so must not run on the loop.
type operation struct {
	// work runs on a goroutine, and must not touch the connection's state.
	work func() error
	// done runs on the loop. If whoever asked has been closed meanwhile, undo runs
	// in its place, on a goroutine, provided that work has succeeded. Either may be nil.
	done func(error)
	undo func()
}

// start begins an operation of a channel, or of the connection if ch is nil.
func (c *Conn) start(ch *Channel, op operation) {
	// Closing is an operation too, and is not undone by its own close.
	connWasOpen, channelWasOpen := !c.closed, ch != nil && !ch.closed
	c.addBusy(ch, 1)
	c.server.running.Go(func() {
		err := op.work()
		undo := func() {
			if err == nil && op.undo != nil {
				c.server.running.Go(op.undo)
			}
		}
		posted := c.Post(func() {
			c.addBusy(ch, -1)
			switch {
			case connWasOpen && c.closed, channelWasOpen && ch.closed:
				undo()
			case op.done != nil:
				op.done(err)
			}
		})
		if !posted {
			undo()
		}
	})
}

func (c *Conn) addBusy(ch *Channel, n int) {
	c.busy += n
	for ; ch != nil; ch = ch.parent {
		ch.busy += n
	}
}

// Run calls work on a goroutine, once the channel's earlier publishes are in
// their queues. It is for the operations of broker.Client, and must not touch
// the state of the connection.
func (ch *Channel) Run(work func() error, done func(error)) {
	ch.run(operation{work: work, done: done})
}

func (ch *Channel) run(op operation) {
	c, work := ch.conn, op.work
	c.commit()
	awaitPublishes := ch.awaiter()
	// Only an operation can bring the channel a new queue, so this bounds the table.
	var unflushed unflushedQueues
	if len(ch.unflushed) >= maxUnflushedQueues {
		unflushed, ch.unflushed = ch.unflushed, nil
	}
	op.work = func() error {
		awaitPublishes()
		c.flush(unflushed)
		return work()
	}
	c.start(ch, op)
}

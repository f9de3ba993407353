package endpoint

import (
	"time"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/lazyqueue"
)

// loopState gathers what one callback does, so that locks, counters and the log
// are touched once for a whole read and not once for each message. It belongs to an
// event loop and is empty between callbacks, so an idle connection costs no buffers.
type loopState struct {
	batch batch
	// message is the publish that is being taken.
	message message.Message
	// admitted is set once the connection may begin publishes in this callback.
	admitted, published bool
	// publishedLarge is set once it has published a body over store.LargeBody, or asked for room for one.
	publishedLarge bool

	// Consecutive like answers to one consumer go to its queue together.
	answered *Consumer
	answer   lazyqueue.Answer
	refs     []lazyqueue.Ref

	clock     time.Duration // since the server started; 0 until read
	events    queue.Tally
	publishes publishTally

	_ [64]byte // keeps the loops off each other's cache lines
}

// reset ends a callback whose batch has been committed.
func (l *loopState) reset(s *Server) {
	l.events.Flush(&s.broker.Counters)
	l.publishes.flush(&s.Usage)
	l.batch.reset()
	l.message = message.Message{}
	l.admitted, l.published, l.publishedLarge, l.clock = false, false, false, 0
}

func (c *Conn) now() time.Duration {
	if c.loop.clock == 0 {
		c.loop.clock = time.Since(c.server.started)
	}
	return c.loop.clock
}

package broker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/message"
)

const (
	// maxFeedBytes is how much may wait in a feed. One message may always wait, whatever its size.
	maxFeedBytes = 16 << 20
	// ownMessageOverhead stands for a waiting message's place in its list.
	ownMessageOverhead = 128
)

// ownMessage is one that the broker itself publishes. It owns its bytes.
type ownMessage struct {
	vhost              string
	route, props, body []byte
}

func (m *ownMessage) size() int {
	return ownMessageOverhead + len(m.route) + len(m.props) + len(m.body)
}

// feed publishes the broker's own messages to an internal exchange, in order and at most once.
// They share no batch with a client's, so a full or slow queue that takes them delays no
// confirm and refuses no publish. What does not fit in the feed is dropped and counted.
// It has a goroutine only while messages wait.
type feed struct {
	broker   *Broker
	exchange string
	dropped  atomic.Uint64
	// isPaused makes hasRoom false.
	isPaused atomic.Bool
	warnDrop rate.Sometimes
	ctx      context.Context // ends at close
	stop     context.CancelFunc
	working  sync.WaitGroup

	mu        sync.Mutex
	waiting   []ownMessage
	bytes     int // of those, and of the ones being published
	isRunning bool
}

func newFeed(b *Broker, exchange string) *feed {
	f := &feed{broker: b, exchange: exchange, warnDrop: rate.Sometimes{Interval: time.Minute}}
	f.ctx, f.stop = context.WithCancel(context.Background())
	return f
}

// hasRoom spares the building of a message that add would drop, and counts it instead.
func (f *feed) hasRoom() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.bytes >= maxFeedBytes || f.isPaused.Load() {
		f.dropped.Add(1)
		return false
	}
	return true
}

// add never waits. It drops a message whose properties fit in no frame: a consumer would
// close its connection over that, and be given it again each time that it came back.
func (f *feed) add(m ownMessage) {
	const contentHeader = 12 // the class, the weight and the body's size
	frameMax := f.broker.options.FrameMax
	isOversized := frameMax > 0 && amqp.FrameOverhead+contentHeader+len(m.props) > frameMax
	f.mu.Lock()
	defer f.mu.Unlock()
	if isOversized || f.bytes >= maxFeedBytes || f.ctx.Err() != nil {
		f.dropped.Add(1)
		return
	}
	f.waiting, f.bytes = append(f.waiting, m), f.bytes+m.size()
	if !f.isRunning {
		f.isRunning = true
		f.working.Go(f.run)
	}
}

// close publishes what waits, without waiting for other nodes.
func (f *feed) close() {
	f.mu.Lock()
	f.stop()
	f.mu.Unlock()
	f.working.Wait()
}

func (f *feed) run() {
	dropped := f.dropped.Load()
	for messages := f.take(nil); len(messages) > 0; messages = f.take(messages) {
		for left := messages; len(left) > 0; {
			left = left[f.publish(left):]
		}
		if now := f.dropped.Load(); now > dropped {
			f.warnDrop.Do(func() {
				f.broker.log.Warn("Messages of the broker's own came faster than their queues took them, and some were dropped",
					"exchange", f.exchange, "dropped_since_start", now)
			})
		}
	}
}

// take frees the room of those that are done, and returns those that wait.
func (f *feed) take(done []ownMessage) (next []ownMessage) {
	size := 0
	for i := range done {
		size += done[i].size()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	next, f.waiting = f.waiting, nil
	f.bytes, f.isRunning = f.bytes-size, len(next) > 0
	return next
}

// maxFeedBatch keeps a batch about as small as one read of a socket.
const maxFeedBatch = 256 << 10

// publish makes one batch of the first messages, and returns how many it has taken.
func (f *feed) publish(messages []ownMessage) (count int) {
	b, vhost := f.broker, messages[0].vhost
	client, err := b.AsOperator(event.Itself(""), vhost)
	if err != nil {
		return 1 // its vhost has been deleted
	}
	b.host.AwaitLog()
	p, batch := client.NewPublisher(), b.NewBatch()
	for size := 0; count < len(messages) && messages[count].vhost == vhost && size < maxFeedBatch; count++ {
		own := &messages[count]
		size += own.size()
		var m message.Message
		if m.Parse(own.route, own.props, own.body) != nil {
			f.dropped.Add(1) // its headers are nested too deeply
			continue
		}
		p.findRoute(&m)
		// One that nobody has bound to is not counted as unroutable.
		if p.route.Found && len(p.route.Queues)+len(p.route.Histories) > 0 {
			p.Publish(batch, &m, false)
		}
	}
	batch.Commit().AwaitResults(f.ctx)
	return count
}

// PauseFeeds is for an alarm. It has traces dropped, and the events of which clients can cause any number.
func (b *Broker) PauseFeeds(paused bool) {
	b.eventFeed.isPaused.Store(paused)
	b.traceFeed.isPaused.Store(paused)
}

// Unpublished returns how many events and how many traces have been dropped since the start.
func (b *Broker) Unpublished() (events, traces uint64) {
	return b.eventFeed.dropped.Load(), b.traceFeed.dropped.Load()
}

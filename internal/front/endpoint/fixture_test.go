package endpoint

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/confirm"
	"github.com/stowmq/stowmq/internal/alarm"
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/lazyqueue"
)

// fixture is a real broker in a synctest bubble. The test's goroutine is the
// event loop, so a connection hears of nothing until the test lets it.
type fixture struct {
	t       *testing.T
	disk    *memfs.FS
	broker  *broker.Broker
	admin   *broker.Client
	alarms  *alarm.Monitor
	server  *Server
	clients []*client
	release func()
}

func withFixture(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		quiet := slog.New(slog.DiscardHandler)
		f := &fixture{t: t, disk: memfs.New(1), release: func() {}}
		var err error
		f.broker, err = broker.Open(broker.Options{
			Store: store.Options{FS: f.disk, Dir: "/data", Logger: quiet, SegmentSize: 1 << 20}, Logger: quiet,
			Seed: func(plan *topology.Plan) error { return plan.Put(&topology.VHost{Name: "/"}) },
		})
		require.NoError(t, err)
		f.put(&topology.User{Name: "ann", HashingAlgorithm: auth.SHA256})
		f.permit(".*", ".*")
		f.admin, err = f.broker.AsOperator(event.Actor{}, "/")
		require.NoError(t, err)
		f.alarms = alarm.New(alarm.Options{MemoryLimit: 1 << 50, FreeDisk: func() (uint64, error) { return 1 << 50, nil }, Logger: quiet})
		f.server = NewServer(Options{Broker: f.broker, Alarms: f.alarms, Loops: 1, MaxTransactionSize: 4096, MaxUnfinishedBytes: 8192})
		defer f.close()
		test(t, f)
	})
}

func (f *fixture) close() {
	f.release()
	for _, c := range f.clients {
		c.cutSocket()
	}
	f.server.running.Wait()
	_ = f.broker.Close() // some tests fail the disk
	connections, channels := f.server.Open()
	require.Zero(f.t, connections)
	require.Zero(f.t, channels)
	require.Zero(f.t, f.server.unfinished.Load())
}

func (f *fixture) put(r topology.Record) {
	require.NoError(f.t, f.broker.Change(event.Actor{}, func(plan *topology.Plan) error { return plan.Put(r) }))
}

func (f *fixture) permit(write, read string) {
	f.put(&topology.Permission{VHost: "/", User: "ann", Configure: ".*", Write: write, Read: read})
}

// queue declares a durable queue that holds messages with these bodies.
func (f *fixture) queue(name string, arguments topology.Arguments, bodies ...string) {
	_, err := f.admin.DeclareQueue(topology.Queue{Name: name, Durable: true, Arguments: arguments}, false)
	require.NoError(f.t, err)
	f.fill(name, bodies...)
}

func (f *fixture) fill(queue string, bodies ...string) {
	for _, body := range bodies {
		_, err := f.admin.Publish(amqp.AppendRoute(nil, "", queue), persistent, []byte(body))
		require.NoError(f.t, err)
	}
}

func (f *fixture) requireCounts(queue string, ready, held int64) {
	f.t.Helper()
	stats := f.broker.Queue("/", queue).Stats()
	require.Equal(f.t, [2]int64{ready, held}, [2]int64{stats.Ready.Count, stats.Held.Count}, "ready and held")
}

// hold makes operations of a kind wait until f.release, and then end with err.
func (f *fixture) hold(kind memfs.OpKind, err error) {
	released := make(chan struct{})
	f.release = sync.OnceFunc(func() { close(released) })
	f.disk.SetHook(func(op memfs.Op) error {
		if op.Kind != kind {
			return nil
		}
		<-released
		return err
	})
}

func (f *fixture) holdSyncs() { f.hold(memfs.OpSync, nil) }

// runLoop wakes connections until nothing more happens.
func (f *fixture) runLoop() {
	for again := true; again; {
		synctest.Wait()
		again = false
		for _, c := range f.clients {
			if !c.gone && c.woken.Swap(false) {
				c.conn.OnWake()
				again = true
			}
		}
	}
}

var persistent = func() []byte {
	var p amqp.Properties
	p.SetDeliveryMode(amqp.Persistent)
	return p.Append(nil)
}()

// client is a Protocol and a Socket that note what they are told.
type client struct {
	fixture  *fixture
	conn     *Conn
	channels map[uint16]*Channel
	heard    []string

	woken                   atomic.Bool
	paused, congested, gone bool
	unsent                  int
}

func (f *fixture) accept() *client {
	c := &client{fixture: f, channels: make(map[uint16]*Channel)}
	c.conn = f.server.NewConn(c, c)
	f.clients = append(f.clients, c)
	return c
}

// connect returns a client that has logged in, and its channel 1.
func (f *fixture) connect() (*client, *Channel) {
	c := f.accept()
	c.conn.Login(auth.InternalUser("ann"), "/", c.done("login"))
	c.expect("login ok")
	return c, c.open(1)
}

func (c *client) open(id uint16) *Channel {
	ch, err := c.conn.OpenChannel(id, listener{c, id})
	require.NoError(c.fixture.t, err)
	c.channels[id] = ch
	return ch
}

func (c *client) cutSocket() {
	if !c.gone {
		c.gone = true
		c.conn.OnClose()
	}
}

func (c *client) hear(format string, args ...any) {
	c.heard = append(c.heard, fmt.Sprintf(format, args...))
}

func (c *client) done(what string) func(error) {
	return func(err error) {
		if err == nil {
			c.hear("%s ok", what)
		} else {
			c.hear("%s failed %d", what, err.(*amqp.Error).Code) //nolint:errorlint // Any other error is a fault.
		}
	}
}

// expect ends the read, runs the loop, and compares all that the client has heard since the last time.
func (c *client) expect(events ...string) {
	c.fixture.t.Helper()
	if !c.gone {
		c.conn.EndRead()
	}
	c.fixture.runLoop()
	require.Equal(c.fixture.t, events, c.heard)
	c.heard = nil
}

func (c *client) publish(ch *Channel, queue string, mandatory bool, bodies ...string) {
	c.fixture.t.Helper()
	for _, body := range bodies {
		require.True(c.fixture.t, ch.MayPublish(len(body)))
		require.NoError(c.fixture.t, ch.Publish(amqp.AppendRoute(nil, "", queue), persistent, []byte(body), mandatory))
	}
}

type receiver struct {
	Consumer
	client *client
	props  []byte // of the last delivery
}

func (r *receiver) Receive(d *lazyqueue.Delivery) {
	run := []lazyqueue.Delivery{*d}
	if tag, ok := r.Take(run); ok {
		r.client.hear("%s#%d %s", r.Tag, tag, d.Body)
		r.props = append(r.props[:0], run[0].Props...)
	}
}

// consume begins a subscription, whose answer the client has yet to hear.
func (c *client) consume(ch *Channel, queue string, k Consumer) *receiver {
	r := &receiver{Consumer: k, client: c}
	ch.Consume(queue, r, c.done("consume"))
	return r
}

func (c *client) get(ch *Channel, queue string, noAck bool) {
	ch.Get(queue, noAck, func(f *Fetched, err error) {
		if f == nil {
			c.done("empty get")(err)
		} else {
			c.hear("got#%d %s", f.Tag, f.Body)
		}
	})
}

// listener is the ChannelProtocol of one of a client's channels.
type listener struct {
	*client
	id uint16
}

func (c listener) Confirm(answer confirm.Confirm) {
	c.hear("%s %d", map[bool]string{true: "ack", false: "nack"}[answer.Ack], answer.Tag)
}

func (c listener) Return(_ uint64, m *message.Message) { c.hear("return %s", m.Body) }
func (c listener) ConsumerCancelled(tag string)        { c.hear("cancelled %s", tag) }
func (c *client) Blocked(reason string)                { c.hear("blocked %q", reason) }

func (c listener) Fail(reason *amqp.Error) {
	c.channels[c.id].Abort()
	c.hear("channel failed %d", reason.Code)
}

func (c *client) Evict(reason *amqp.Error) {
	c.conn.Abort()
	c.hear("evicted %d", reason.Code)
}

func (*client) LoopIndex() int    { return 0 }
func (*client) Flush()            {}
func (c *client) Wake()           { c.woken.Store(true) }
func (c *client) Pause()          { c.paused = true }
func (c *client) Resume()         { c.paused = false }
func (c *client) Congested() bool { return c.congested }
func (c *client) Unsent() int     { return c.unsent }
func (*client) BytesIn() uint64   { return 0 }
func (*client) BytesOut() uint64  { return 0 }

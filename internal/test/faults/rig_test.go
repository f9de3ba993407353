package faults

import (
	"io"
	"log/slog"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

func TestMain(m *testing.M) { proc.Main(m) }

const (
	kiB, miB = 1 << 10, 1 << 20

	// A fake disk gets a small store, so that little traffic makes it roll,
	// checkpoint, reclaim and compact.
	dataDir     = "/data"
	segmentSize = 256 * kiB
)

type option = func(*server.Server)

// rig is a broker in this process, and what it has logged.
type rig struct {
	*servertest.Broker
	t   *testing.T
	log *logBuffer
	// open connects a client. By default it uses the plain listener.
	open func() (*rawclient.Conn, error)
}

func start(t *testing.T, options ...option) *rig {
	t.Helper()
	r := &rig{t: t, log: new(logBuffer)}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the broker's log ends:\n%s", r.log.tail())
		}
	})
	r.Broker = servertest.Start(t, append(options, func(s *server.Server) { s.Logger = r.log.logger() })...)
	r.open = func() (*rawclient.Conn, error) { return rawclient.Dial(r.Addr) }
	return r
}

func in(dir string) option { return func(s *server.Server) { s.Config.DataDir = dir } }

func on(disk *memfs.FS) option {
	return func(s *server.Server) {
		s.Config.DataDir, s.Store.FS = dataDir, disk
		s.Store.SegmentSize, s.Store.CheckpointEvery, s.Store.CacheSize = segmentSize, 2*segmentSize, 4*segmentSize
	}
}

// dial connects a client until the test ends, and makes the given requests.
func (r *rig) dial(requests ...amqp.Method) *rawclient.Conn {
	r.t.Helper()
	c, err := r.open()
	require.NoError(r.t, err)
	r.t.Cleanup(c.Close)
	require.NoError(r.t, c.Do(requests...))
	return c
}

func (r *rig) subscribe(queue string, prefetch uint16, acks bool) *rawclient.Conn {
	r.t.Helper()
	c := r.dial()
	require.NoError(r.t, c.Subscribe(queue, prefetch, acks))
	return c
}

// fill declares a durable queue and has messages confirmed in it.
func (r *rig) fill(queue string, count, size int) {
	r.t.Helper()
	c := r.dial(durable(queue))
	defer c.Close()
	require.NoError(r.t, c.Publish(load(queue, count, size)))
	require.EqualValues(r.t, count, c.Acked.Load())
}

// drain takes and acks a queue's first messages, which must be those that fill put there.
func (r *rig) drain(queue string, count int) {
	r.t.Helper()
	c := r.subscribe(queue, 1000, true)
	defer c.Close()
	require.NoError(r.t, c.ConsumeInOrder(0, count))
	require.NoError(r.t, c.Goodbye())
}

// serves shows that a new client can publish and consume.
func (r *rig) serves() {
	r.t.Helper()
	r.fill("bystander", 10, 100)
	r.drain("bystander", 10)
}

func (r *rig) starts() int { return r.log.count("Server startup complete") }

func (r *rig) metric(name string) int {
	r.t.Helper()
	text := r.request(http.MethodGet, "/metrics", "")
	match := regexp.MustCompile(`(?m)^` + name + ` (\d+)$`).FindStringSubmatch(text)
	require.NotNil(r.t, match, "no metric %s", name)
	n, err := strconv.Atoi(match[1])
	require.NoError(r.t, err)
	return n
}

func (r *rig) request(method, path, body string) string {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.t.Context(), method, r.HTTPURL+path, strings.NewReader(body))
	require.NoError(r.t, err)
	request.SetBasicAuth("guest", "guest")
	request.Header.Set("Content-Type", "application/json")
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	require.NoError(r.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(r.t, err)
	require.Less(r.t, response.StatusCode, http.StatusMultipleChoices, "%s %s: %s", method, path, text)
	return string(text)
}

func durable(queue string) *amqp.QueueDeclare { return &amqp.QueueDeclare{Queue: queue, Durable: true} }

func load(queue string, count, size int) rawclient.Load {
	return rawclient.Load{Keys: []string{queue}, Count: count, Size: size, Window: 256}
}

func depth(t *testing.T, c *rawclient.Conn, queue string) int {
	t.Helper()
	n, err := c.Depth(queue)
	require.NoError(t, err)
	return n
}

// requireClosed checks that err is a close with the code, and a text that contains detail.
func requireClosed(t *testing.T, err error, code amqp.Code, detail string) (wholeConnection bool) {
	t.Helper()
	var closed *rawclient.ClosedError
	require.ErrorAs(t, err, &closed)
	require.Equal(t, code, closed.ReplyCode, closed.ReplyText)
	require.Contains(t, closed.ReplyText, detail)
	return closed.Connection
}

// inBackground runs a client's work, and returns a function that waits for its outcome.
func inBackground(work func() error) (wait func() error) {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return sync.OnceValue(func() error { return <-done })
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	require.True(t, amqptest.Eventually(condition), "waited in vain until %s", what)
}

// plateau returns a count once it is above zero and has stopped moving. On a
// busy machine that may be early, so compare it only with an upper bound.
func plateau(t *testing.T, count func() int) (level int) {
	t.Helper()
	await(t, "progress stops", func() bool {
		level = count()
		time.Sleep(200 * time.Millisecond)
		return level > 0 && count() == level
	})
	return level
}

// logBuffer keeps the end of a log, so that it does not pass for a leak.
type logBuffer struct {
	mu   sync.Mutex
	text []byte
}

func (l *logBuffer) Write(p []byte) (int, error) {
	const keep = 64 * kiB
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.text) > 2*keep {
		l.text = append(l.text[:0], l.text[len(l.text)-keep:]...)
	}
	l.text = append(l.text, p...)
	return len(p), nil
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(l.text)
}

func (l *logBuffer) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *logBuffer) count(text string) int { return strings.Count(l.String(), text) }

func (l *logBuffer) tail() string {
	text := l.String()
	return text[max(0, len(text)-4*kiB):]
}

package conformance

import (
	"crypto/rand"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// scenarios are test cases by name.
type scenarios map[string]func(*stage)

// concurrentCases is well above the number of CPUs, which is what t.Parallel would allow: cases mostly wait.
const concurrentCases = 24

func TestConformance(t *testing.T) {
	url := os.Getenv("STOWMQ_CONFORMANCE_URL")
	if url == "" {
		url = startBroker(t)
	}
	runCases(t, url)
}

// TestConformanceInCluster runs the cases through a node that does not lead the metadata.
func TestConformanceInCluster(t *testing.T) {
	if os.Getenv("STOWMQ_CONFORMANCE_URL") != "" {
		t.Skip("another broker is under test")
	}
	runCases(t, startCluster(t))
}

func runCases(t *testing.T, url string) {
	t.Helper()
	broker := target{url: url, rabbitMQ: amqptest.Dial(t, url).Conn.Properties["product"] == "RabbitMQ"}

	var running sync.WaitGroup
	slots := make(chan struct{}, concurrentCases)
	for group, cases := range map[string]scenarios{
		"handshake":      handshakeCases,
		"malformed":      malformedCases(),
		"wire":           wireCases,
		"refusal":        refusalCases(),
		"argument":       argumentCases(),
		"topology":       topologyCases,
		"lifetime":       lifetimeCases,
		"publish":        publishCases,
		"transaction":    transactionCases,
		"reply-to":       replyToCases,
		"topic":          topicCases(),
		"headers":        headersCases(),
		"routing":        routingCases,
		"hash":           hashCases,
		"history":        historyCases,
		"consume":        consumeCases,
		"prefetch":       prefetchCases,
		"expiry":         expiryCases,
		"overflow":       overflowCases,
		"dead-letter":    deadLetterCases,
		"quorum":         quorumCases,
		"stream":         streamCases,
		"stream refusal": streamRefusals(),

		"1.0-connection": amqp10ConnectionCases.staged(),
		"1.0-address":    amqp10AddressCases.staged(),
		"1.0-outcome":    amqp10OutcomeCases.staged(),
		"1.0-credit":     amqp10CreditCases().staged(),
		"1.0-message":    amqp10MessageCases.staged(),
		"1.0-stream":     amqp10StreamCases.staged(),
		"1.0-management": amqp10ManagementCases.staged(),
	} {
		for name, run := range cases {
			running.Go(func() {
				slots <- struct{}{}
				defer func() { <-slots }()
				t.Run(group+"/"+name, func(t *testing.T) { run(newStage(t, broker)) })
			})
		}
	}
	running.Wait()
}

// target is the broker under test.
type target struct {
	url      string
	rabbitMQ bool
}

// stage is what a case works with: a channel of its own, assertions, and unique names.
type stage struct {
	*amqptest.Client
	*require.Assertions
	target

	t      *testing.T
	prefix string
	names  []string
	q, x   string // names for the case's main queue and exchange; neither is declared yet
}

func newStage(t *testing.T, broker target) *stage {
	t.Helper()
	s := &stage{Assertions: require.New(t), target: broker, t: t, prefix: "c" + rand.Text()[:7] + "-"}
	s.q, s.x = s.name("q"), s.name("x")
	t.Cleanup(s.removeAll) // registered first, so it runs once the case's connections are closed
	s.Client = s.dial()
	return s
}

// name returns a name that no other case uses. A queue or exchange of that name is deleted after the case.
func (s *stage) name(suffix string) string {
	name := s.prefix + suffix
	if !slices.Contains(s.names, name) {
		s.names = append(s.names, name)
	}
	return name
}

func (s *stage) removeAll() {
	conn, err := amqp.Dial(s.url)
	s.NoError(err)
	defer func() { _ = conn.Close() }()
	ch, err := conn.Channel()
	s.NoError(err)
	for _, name := range s.names {
		s.NoError(ch.ExchangeDelete(name, false, false))
		if _, err := ch.QueueDelete(name, false, false, false); err != nil {
			// An exclusive queue stays locked for a moment after its connection, and then goes by itself.
			s.ErrorContains(err, "RESOURCE_LOCKED")
			ch, err = conn.Channel()
			s.NoError(err)
		}
	}
}

// dial opens another connection.
func (s *stage) dial() *amqptest.Client {
	s.t.Helper()
	return amqptest.Dial(s.t, s.url)
}

// queue declares the case's main queue.
func (s *stage) queue(args amqp.Table) {
	s.t.Helper()
	s.DurableQueue(s.q, args)
}

// filledQueue declares the case's main queue and puts messages in it.
func (s *stage) filledQueue(args amqp.Table, bodies ...string) {
	s.t.Helper()
	s.queue(args)
	s.Send("", s.q, bodies...)
}

// exchange declares the case's main exchange.
func (s *stage) exchange(kind string, args amqp.Table) {
	s.t.Helper()
	s.DurableExchange(s.x, kind, args)
}

// boundQueue declares a queue and binds it.
func (s *stage) boundQueue(suffix, key, exchange string) string {
	s.t.Helper()
	queue := s.DurableQueue(s.name(suffix), nil)
	s.Bind(queue, key, exchange)
	return queue
}

// await waits for a condition that comes true in the background.
func (s *stage) await(what string, cond func() bool) {
	s.t.Helper()
	s.True(amqptest.Eventually(cond), "timed out waiting until %s", what)
}

// A reason is the reply code and text of a close.
type reason struct {
	code   int
	detail string // $Q and $X stand for the case's main queue and exchange, as error texts name them
	erlang string // how RabbitMQ's text goes on, where StowMQ's goes on in plain words
}

var codeNames = map[int]string{
	403: "ACCESS_REFUSED", 404: "NOT_FOUND", 405: "RESOURCE_LOCKED", 406: "PRECONDITION_FAILED",
	501: "FRAME_ERROR", 502: "SYNTAX_ERROR", 503: "COMMAND_INVALID", 504: "CHANNEL_ERROR", 505: "UNEXPECTED_FRAME",
	530: "NOT_ALLOWED", 540: "NOT_IMPLEMENTED", 541: "INTERNAL_ERROR",
}

func (s *stage) checkReason(want reason, code int, text string) {
	s.t.Helper()
	s.Equal(want.code, code, text)
	start := codeNames[want.code] + " - " + strings.NewReplacer(
		"$Q", "queue '"+s.q+"' in vhost '/'", "$X", "exchange '"+s.x+"' in vhost '/'").Replace(want.detail)
	if want.erlang == "" || !s.stowMQ(plainErrors) {
		s.Equal(start+want.erlang, text)
		return
	}
	rest, ok := strings.CutPrefix(text, start)
	s.True(ok && rest != "", "%q should start with %q and go on", text, start)
	s.NotRegexp(`<<|[{}]`, rest)
}

// refused waits for the broker to close c. A code below 500 must leave the connection's other channels working.
func (s *stage) refused(c *amqptest.Client, want reason) {
	s.t.Helper()
	got := c.CloseReason()
	s.checkReason(want, got.Code, got.Reason)
	if want.code < 500 {
		s.True(c.HasExchange("amq.direct"))
	} else {
		s.await("the connection is closed", c.Conn.IsClosed)
	}
}

// withHeaders returns a persistent message with headers.
func withHeaders(body string, headers amqp.Table) amqp.Publishing {
	m := amqptest.Persistent(body)
	m.Headers = headers
	return m
}

// expiring returns a persistent message with an expiration.
func expiring(body, expiration string) amqp.Publishing {
	m := amqptest.Persistent(body)
	m.Expiration = expiration
	return m
}

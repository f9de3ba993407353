package router

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
)

// weighted binds queues given as "a1 b3": a one-letter name and a weight.
func weighted(t *testing.T, queues string, args ...amqp.Field) *fixture {
	f := newFixture(t, ConsistentHash, args...)
	for queue := range strings.FieldsSeq(queues) {
		f.bind("x", Queue(queue[:1]), queue[1:])
	}
	return f
}

// spread returns the queue of each of n keys, one letter each.
func (f *fixture) spread(n int) string {
	var queues []string
	for i := range n {
		queues = append(queues, f.send("x", strconv.Itoa(i))...)
	}
	require.Len(f.t, queues, n)
	return strings.Join(queues, "")
}

func TestHashFollowsTheWeights(t *testing.T) {
	spread := weighted(t, "a1 b1 c3 d5").spread(20_000)
	for queue, share := range map[string]int{"a": 2000, "b": 2000, "c": 6000, "d": 10_000} {
		require.InEpsilon(t, share, strings.Count(spread, queue), 0.06, queue)
	}
}

// The expected text pins the hash: a key must keep its queue across releases.
func TestHashDoesNotDependOnHistory(t *testing.T) {
	for _, queues := range []string{"a1 b2 c2", "c2 b2 a1", "a9 b2 a1 c2 b7"} {
		require.Equal(t, "babbacacbbbcccbccccacabcccccbaaccbcbabcc", weighted(t, queues).spread(40))
	}
}

func TestUnbindingMovesOnlyThatQueuesKeys(t *testing.T) {
	f := weighted(t, "a1 b2 c3 c4")
	before := f.spread(1000)
	f.RemoveQueue("a")
	for i, queue := range []byte(f.spread(1000)) {
		require.True(t, queue == before[i] || before[i] == 'a')
	}
	require.True(t, f.Unbind(Binding{Source: "x", Destination: Queue("c"), Key: "3"}))
	require.Equal(t, weighted(t, "b2 c4").spread(1000), f.spread(1000))
}

func TestHashOfAHeaderOrProperty(t *testing.T) {
	setText := func(property amqp.Property) func(*amqp.Properties, int) {
		return func(p *amqp.Properties, i int) { p.SetText(property, []byte(strconv.Itoa(i))) }
	}
	for arg, set := range map[amqp.Field]func(*amqp.Properties, int){
		text("hash-header", "h"):                func(p *amqp.Properties, i int) { p.EditHeaders(amqp.Table{number("h", int32(i))}) },
		text("hash-property", "timestamp"):      func(p *amqp.Properties, i int) { p.SetTimestamp(uint64(i)) },
		text("hash-property", "message_id"):     setText(amqp.PropMessageID),
		text("hash-property", "correlation_id"): setText(amqp.PropCorrelationID),
	} {
		f := weighted(t, "a1 b1 c1", arg)
		without := f.spread(50)
		require.Equal(t, strings.Repeat(without[:1], 50), without, arg)
		reached := map[string]bool{}
		for i := range 50 {
			var p amqp.Properties
			set(&p, i)
			f.Route(&Message{Exchange: []byte("x"), Properties: p.Append(nil)}, &f.res)
			reached[f.res.Queues[0]] = true
		}
		require.Len(t, reached, 3, arg)
	}
}

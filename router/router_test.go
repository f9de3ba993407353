package router

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
)

type result = Result[string, string]

// fixture is a router whose handles are names.
type fixture struct {
	*Router[string, string]
	t   testing.TB
	res result
}

// newFixture starts with one exchange, "x".
func newFixture(t testing.TB, kind Type, args ...amqp.Field) *fixture {
	f := &fixture{Router: New[string]("default"), t: t}
	f.exchange("x", kind, args...)
	return f
}

func (f *fixture) exchange(name string, kind Type, args ...amqp.Field) {
	require.NoError(f.t, f.AddExchange(name, kind, args, name))
}

// bind creates the destination if it is a missing queue.
func (f *fixture) bind(source string, d Destination, key string, args ...amqp.Field) Binding {
	if f.find(d) == nil {
		require.NoError(f.t, f.AddQueue(d.Name, d.Name))
	}
	b := Binding{source, d, key, args}
	_, err := f.Bind(b)
	require.NoError(f.t, err)
	return b
}

func (f *fixture) send(exchange, key string, headers ...amqp.Field) []string {
	f.Route(message(exchange, key, headers...), &f.res)
	return f.res.Queues
}

func message(exchange, key string, headers ...amqp.Field) *Message {
	var p amqp.Properties
	if len(headers) > 0 {
		p.EditHeaders(headers)
	}
	return &Message{Exchange: []byte(exchange), Key: []byte(key), Properties: p.Append(nil)}
}

func text(name, value string) amqp.Field { return amqp.Field{Name: name, Value: amqp.String(value)} }

func number(name string, n int32) amqp.Field { return amqp.Field{Name: name, Value: amqp.Int32(n)} }

func TestTopicPatterns(t *testing.T) {
	for _, c := range []struct {
		pattern      string
		hits, misses []string
	}{
		{"#", []string{"", "a", "a.b"}, nil},
		{"#.#", []string{"", "a", "a.b"}, nil},
		{"*", []string{"a"}, []string{"", "a.b"}},
		{"", []string{""}, []string{"a", "."}},
		{"a.#", []string{"a", "a.", "a.b", "a..b"}, []string{"ab", "A.b"}},
		{"a.*", []string{"a.", "a.#"}, []string{"a"}},
		{"*.*", []string{"."}, []string{"a"}},
		{"a.*.b", []string{"a..b"}, []string{"a.b"}},
		{"a.#.b", []string{"a.b", "a.x.y.b"}, []string{"a"}},
		{"a*", []string{"a*"}, []string{"ab"}},
	} {
		f := newFixture(t, Topic)
		f.bind("x", Queue("q"), c.pattern)
		for _, key := range c.hits {
			assert.Len(t, f.send("x", key), 1, "%q against %q", key, c.pattern)
		}
		for _, key := range c.misses {
			assert.Empty(t, f.send("x", key), "%q against %q", key, c.pattern)
		}
	}
}

// A backtracking matcher would never finish this test.
func TestTopicMatchingIsNotExponential(t *testing.T) {
	f := newFixture(t, Topic)
	for _, unit := range []string{"#.#.", "#.a.", "#.*."} {
		f.bind("x", Queue(unit), strings.Repeat(unit, 60)+"z")
	}
	require.Empty(t, f.send("x", strings.Repeat("a.", 127)+"b"))
	require.Len(t, f.send("x", strings.Repeat("a.", 127)+"z"), 3)
}

func TestHeaderValues(t *testing.T) {
	f := newFixture(t, Headers)
	f.bind("x", Queue("one"), "", number("n", 1))
	f.bind("x", Queue("present"), "", amqp.Field{Name: "n"})
	require.Equal(t, []string{"one", "present"}, f.send("x", "", amqp.Field{Name: "n", Value: amqp.Int8(1)}))
	require.Equal(t, []string{"present"}, f.send("x", "", amqp.Field{Name: "n", Value: amqp.Float64(1)}))
	require.Equal(t, []string{"present"}, f.send("x", "", text("n", "1")))
	f.Route(&Message{Exchange: []byte("x"), Properties: []byte{0x20, 0, 0xff}}, &f.res)
	require.Empty(t, f.res.Queues)
}

func TestRandomPicksOneOfAll(t *testing.T) {
	for _, kind := range []Type{Random, LocalRandom} {
		f := newFixture(t, kind)
		require.Empty(t, f.send("x", ""))
		for _, name := range []string{"a", "b", "c"} {
			f.bind("x", Queue(name), "")
		}
		picked := map[string]bool{}
		for range 300 {
			require.Len(t, f.send("x", ""), 1)
			picked[f.res.Queues[0]] = true
		}
		require.Len(t, picked, 3)
	}
}

func TestAlternateExchange(t *testing.T) {
	f := newFixture(t, Direct)
	require.NoError(t, f.SetAlternate("x", "spare"))
	require.Empty(t, f.send("x", "q"))
	require.Equal(t, "spare", f.res.MissingAlternate)

	f.exchange("spare", Fanout)
	f.bind("spare", Queue("q"), "")
	require.Equal(t, []string{"q"}, f.send("x", "q"))
	require.Equal(t, "x", f.res.Exchange)
	require.Empty(t, f.res.MissingAlternate)

	f.exchange("dead end", Fanout)
	f.bind("x", Exchange("dead end"), "k")
	require.Empty(t, f.send("x", "k"))

	require.NoError(t, f.SetAlternate("x", ""))
	require.Equal(t, []string{"q"}, f.send("x", "q"))
	require.NoError(t, f.ClearAlternate("x"))
	require.Empty(t, f.send("x", "q"))
	require.ErrorIs(t, f.SetAlternate("nope", "x"), errNotFound)
}

func TestFanoutReachesEachQueueOnce(t *testing.T) {
	f := newFixture(t, Fanout)
	require.NoError(t, f.SetAlternate("x", "spare"))
	require.Empty(t, f.send("x", ""))
	require.Equal(t, "spare", f.res.MissingAlternate)

	f.exchange("next", Fanout)
	f.bind("next", Queue("a"), "")
	f.bind("x", Queue("a"), "")
	f.bind("x", Queue("b"), "")
	for _, again := range []Binding{
		{"x", Queue("a"), "key", nil},
		{"x", Queue("a"), "", amqp.Table{text("some", "argument")}},
		{"x", Exchange("next"), "", nil},
	} {
		f.bind(again.Source, again.Destination, again.Key, again.Args...)
		require.ElementsMatch(t, []string{"a", "b"}, f.send("x", ""))
		require.True(t, f.Unbind(again))
		require.ElementsMatch(t, []string{"a", "b"}, f.send("x", ""))
		require.Empty(t, f.res.MissingAlternate)
	}
}

func TestReplayAvoidsTheSource(t *testing.T) {
	f := newFixture(t, RecentHistory)
	f.exchange("new", Direct)
	f.bind("x", Queue("old"), "")
	f.bind("x", Exchange("new"), "")
	f.bind("new", Exchange("x"), "k")
	f.bind("new", Queue("q"), "k")
	for range 2 {
		require.ElementsMatch(t, []string{"old", "q"}, f.send("new", "k"))
		require.Equal(t, []string{"x"}, f.res.Histories)
		f.Replay("x", "new", message("x", "k"), &f.res)
		require.Equal(t, []string{"q"}, f.res.Queues)
		require.Empty(t, f.res.Histories)
	}
}

func TestSameIsSaidOnlyOfARepeat(t *testing.T) {
	f := newFixture(t, Direct)
	f.bind("x", Queue("q"), "k")
	same := func(exchange, key string) bool {
		f.send(exchange, key)
		return f.res.Same
	}
	require.False(t, same("x", "k"))
	require.True(t, same("x", "k"))
	require.False(t, same("x", "j"))
	require.False(t, same("", "j"))
	require.NoError(t, f.AddQueue("j", "j"))
	require.False(t, same("", "j"))

	f.Router = New[string]("other")
	f.generation.Store(f.res.walk.generation)
	require.False(t, same("", "j"))
	require.Equal(t, "other", f.res.Exchange)
}

func TestBindingIdentity(t *testing.T) {
	f := newFixture(t, Direct)
	b := f.bind("x", Queue("q"), "k", text("a", "1"), text("b", "2"))
	require.Equal(t, b.ID(), Binding{"x", Queue("q"), "k", amqp.Table{b.Args[1], b.Args[0]}}.ID())
	for _, other := range []Binding{
		{"x", Exchange("q"), "k", b.Args},
		{"xq", Queue(""), "k", b.Args},
		{"x", Queue("qk"), "", b.Args},
		{"x", Queue("q"), "k", b.Args[:1]},
	} {
		require.NotEqual(t, b.ID(), other.ID())
	}
}

func TestRefusals(t *testing.T) {
	refused := func(err error, detail string) {
		t.Helper()
		assert.Equal(t, &amqp.Error{Code: amqp.PreconditionFailed, Detail: detail}, err)
	}
	exchange := func(kind Type, args ...amqp.Field) error {
		err := ValidateExchange(kind, args)
		require.Equal(t, err, New[int](0).AddExchange("x", kind, args, 1))
		return err
	}
	binding := func(kind Type, key string, args ...amqp.Field) error {
		f := newFixture(t, kind)
		b := Binding{"x", Exchange("x"), key, args}
		_, err := f.Bind(b)
		require.Equal(t, err, kind.ValidateBinding(b))
		require.Empty(t, heldBindings(f.Router))
		return err
	}
	refused(exchange("nope"), "unknown exchange type 'nope'")
	refused(exchange(RecentHistory, number("x-recent-history-length", 0)), "Invalid argument 0, 'x-recent-history-length' must be a positive integer")
	refused(exchange(RecentHistory, text("x-recent-history-length", "5")), `Invalid argument '5', 'x-recent-history-length' must be a positive integer`)
	refused(exchange(ConsistentHash, text("hash-header", "h"), text("hash-property", "timestamp")), "hash-header and hash-property are mutually exclusive")
	refused(exchange(ConsistentHash, text("hash-property", "z")), "Unsupported property: z")
	refused(exchange(ConsistentHash, number("hash-header", 1)), "hash-header must be a string, not signedint")
	refused(binding(ConsistentHash, "abc"), `The binding key must be an integer: 'abc'`)
	refused(binding(ConsistentHash, ""), "The binding key must be an integer: ''")
	refused(binding(ConsistentHash, "0"), "The binding key must be greater than 0")
	refused(binding(Headers, "", text("x-match", "z")), `Invalid x-match field value 'z'; expected all, any, all-with-x, or any-with-x`)
	refused(binding(Headers, "", number("x-match", 1)), "Invalid x-match field type signedint (value 1); expected longstr")
	refused(binding(LocalRandom, "k"), "Non empty binding 'k' key not permitted")
	refused(binding(LocalRandom, ""), "Destination not found")

	f := newFixture(t, Direct)
	require.ErrorIs(t, f.AddExchange("", Direct, nil, ""), errExists)
	_, err := f.Bind(Binding{Source: "x", Destination: Queue("x")})
	require.ErrorIs(t, err, errNotFound)
	_, err = f.Bind(Binding{Destination: Exchange("x")})
	require.ErrorContains(t, err, "ACCESS_REFUSED")
	f.RemoveExchange("")
	f.send("", "")
	require.True(t, f.res.Found)
}

// keyFor returns the ith of many binding keys that suit the type.
func keyFor(kind Type, i int) string {
	switch kind {
	case LocalRandom:
		return ""
	case ConsistentHash:
		return strconv.Itoa(1 + i%3)
	case Topic:
		return fmt.Sprintf("orders.%d.#", i)
	}
	return fmt.Sprintf("orders.%d.created.with.a.key.too.long.for.the.stack", i)
}

// crowded returns an exchange with a queue for each of n bindings.
func crowded(t testing.TB, kind Type, n int) *fixture {
	f := newFixture(t, kind, text(delayedTypeArgument, "direct"))
	for i := range n {
		f.bind("x", Queue(strconv.Itoa(i)), keyFor(kind, i), number("n", int32(i)))
	}
	return f
}

func TestRouteDoesNotAllocate(t *testing.T) {
	for _, kind := range Types() {
		f := crowded(t, kind, 50)
		f.exchange("front", ConsistentHash, text("hash-header", "n"))
		f.bind("front", Exchange("x"), "1")
		require.NoError(t, f.SetAlternate("", "front"))
		m := message("", keyFor(Direct, 7), number("n", 7))
		extra := [][]byte{[]byte("cc")}
		require.Zero(t, testing.AllocsPerRun(20, func() {
			f.Route(&Message{Key: m.Key, ExtraKeys: extra, Properties: m.Properties}, &f.res)
		}), kind)
		require.NotEmpty(t, f.res.Queues, kind)
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestChurnLeavesNothingBehind(t *testing.T) {
	const n = 20_000
	for _, kind := range []Type{Direct, Fanout, Topic, Headers, ConsistentHash} {
		before := liveHeap()
		f := crowded(t, kind, n)
		for i := 1; i < n; i++ {
			f.RemoveQueue(strconv.Itoa(i))
		}
		require.Less(t, liveHeap()-before, int64(4*n), "%s keeps over four bytes for each past binding", kind)
		require.Len(t, heldBindings(f.Router), 1)
	}
}

func TestRoutingDuringChanges(t *testing.T) {
	f := newFixture(t, Topic)
	f.bind("x", Queue("steady"), "a.*")
	stop := make(chan struct{})
	var loops sync.WaitGroup
	defer loops.Wait()
	defer close(stop)
	for range 3 {
		loops.Go(func() {
			var res result
			for m := message("x", "a.b"); ; runtime.Gosched() {
				select {
				case <-stop:
					return
				default:
				}
				f.Route(m, &res)
				if !assert.Contains(t, res.Queues, "steady") {
					return
				}
			}
		})
	}
	for range 2000 {
		f.exchange("next", Fanout)
		f.bind("x", Exchange("next"), "#.b")
		f.bind("next", Queue("q"), "")
		require.Len(t, f.send("x", "a.b"), 2)
		f.RemoveExchange("next")
		f.RemoveQueue("q")
		require.Len(t, f.send("x", "a.b"), 1)
	}
}

// All short patterns of some awkward words are bound, and then unbound, so that
// each is met as a tail, as it moves down, and among ever fewer others.
func TestTopicTailsMatchAsTheModel(t *testing.T) {
	joined := func(most int, words ...string) []string {
		all := slices.Clone(words)
		for i := 0; strings.Count(all[i], ".") < most-1; i++ {
			for _, word := range words {
				all = append(all, all[i]+"."+word)
			}
		}
		return all
	}
	patterns, keys := joined(4, "a", "ab", "", "*", "#", "#a"), joined(4, "a", "ab", "", "#a")
	for _, pattern := range patterns[:len(patterns)/3] {
		for _, key := range keys {
			if pattern != "" && key != "" && fits(pattern, []byte(key)) != modelTopic(patternWords(pattern), patternWords(key)) {
				t.Fatalf("%q against %q", key, pattern)
			}
		}
	}

	random := rand.New(rand.NewPCG(1, 2))
	random.Shuffle(len(patterns), func(i, j int) { patterns[i], patterns[j] = patterns[j], patterns[i] })
	for some := range slices.Chunk(patterns, 40) {
		f := newFixture(t, Topic)
		check := func(bound []string) {
			for range 10 {
				key := keys[random.IntN(len(keys))]
				want := slices.DeleteFunc(slices.Clone(bound), func(p string) bool { return !modelTopic(patternWords(p), patternWords(key)) })
				slices.Sort(want)
				if got := slices.Sorted(slices.Values(f.send("x", key))); !slices.Equal(want, got) {
					t.Fatalf("%q reached %q, not %q", key, got, want)
				}
			}
		}
		for i, pattern := range some {
			f.bind("x", Queue(pattern), pattern)
			check(some[:i+1])
		}
		for i, pattern := range some {
			f.RemoveQueue(pattern)
			check(some[i+1:])
		}
	}
}

func TestBindingsAreSmall(t *testing.T) {
	const n = 20_000
	for _, kind := range []Type{Direct, Topic} {
		f := newFixture(t, kind)
		before := liveHeap()
		for i := range n {
			f.bind("x", Queue("q"), "orders."+strconv.Itoa(i)+".*.paid.#")
		}
		require.Less(t, (liveHeap()-before)/n, int64(240), kind)
		runtime.KeepAlive(f)
	}
}

package router

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
)

// model routes in the most obvious way: by trying every binding, recursively.
type model struct {
	kinds      map[Destination]Type // empty for a queue
	alternates map[string]string
	bindings   []Binding
}

func (m *model) route(d Destination, keys []string, headers amqp.Table, reached map[Destination]bool) {
	kind, exists := m.kinds[d]
	if !exists || reached[d] {
		return
	}
	reached[d] = true
	if !d.IsExchange {
		return
	}
	var next []Destination
	for _, key := range keys {
		if _, exists := m.kinds[Queue(key)]; exists && d.Name == "" {
			next = append(next, Queue(key))
		}
		for _, b := range m.bindings {
			if b.Source == d.Name && modelMatches(kind, b, key, headers) {
				next = append(next, b.Destination)
			}
		}
	}
	if alternate, ok := m.alternates[d.Name]; ok && len(next) == 0 {
		next = append(next, Exchange(alternate))
	}
	for _, d := range next {
		m.route(d, keys, headers, reached)
	}
}

func modelMatches(kind Type, b Binding, key string, headers amqp.Table) bool {
	switch kind {
	case Direct:
		return b.Key == key
	case Topic:
		return modelTopic(patternWords(b.Key), patternWords(key))
	case Headers:
		return modelHeaders(b.Args, headers)
	}
	return true
}

func modelTopic(pattern, key []string) bool {
	switch {
	case len(pattern) == 0:
		return len(key) == 0
	case pattern[0] == "#":
		return modelTopic(pattern[1:], key) || len(key) > 0 && modelTopic(pattern, key[1:])
	}
	return len(key) > 0 && (pattern[0] == "*" || pattern[0] == key[0]) && modelTopic(pattern[1:], key[1:])
}

func modelHeaders(args, headers amqp.Table) bool {
	mode, _ := args.Get("x-match")
	compared, equal := 0, 0
	for _, arg := range args {
		if arg.Name == "x-match" || strings.HasPrefix(arg.Name, "x-") && !strings.HasSuffix(mode.String(), "-x") {
			continue
		}
		compared++
		if got, ok := headers.Get(arg.Name); ok && (arg.Value.Kind() == amqp.KindVoid || got.Equal(arg.Value)) {
			equal++
		}
	}
	if strings.HasPrefix(mode.String(), "any") {
		return equal > 0
	}
	return equal == compared
}

func (m *model) unbind(test func(Binding) bool) { m.bindings = slices.DeleteFunc(m.bindings, test) }

func requireSameBindings(t testing.TB, want, got []Binding) {
	t.Helper()
	ids := func(bindings []Binding) (ids []string) {
		for _, b := range bindings {
			ids = append(ids, b.ID())
		}
		slices.Sort(ids)
		return ids
	}
	require.Equal(t, ids(want), ids(got))
}

// trial makes the same random changes to a router and a model.
type trial struct {
	*fixture
	model  model
	random *rand.Rand
	types  []Type
}

func pick[T any](tr *trial, choices ...T) T { return choices[tr.random.IntN(len(choices))] }

// Queues, exchanges and words share names, so that mixing them up shows.
func (tr *trial) name() string { return pick(tr, "a", "b", "c", "x") }

func (tr *trial) destination() Destination {
	if tr.random.IntN(4) == 0 {
		return Exchange(tr.name())
	}
	return Queue(tr.name() + pick(tr, "", "1", "2", "3"))
}

func (tr *trial) key() string {
	words := make([]string, tr.random.IntN(5))
	for i := range words {
		words[i] = pick(tr, "a", "a", "b", "", "*", "#")
	}
	return strings.Join(words, ".")
}

func (tr *trial) table() (table amqp.Table) {
	for range tr.random.IntN(3) {
		table.Set(pick(tr, "a", "b", "x-a"), pick(tr, amqp.Void(), amqp.Int8(1), amqp.Int64(1), amqp.String("1")))
	}
	return table
}

func (tr *trial) change() {
	m, d := &tr.model, tr.destination()
	_, exists := m.kinds[d]
	switch action := tr.random.IntN(40); {
	case !exists && d.IsExchange:
		m.kinds[d] = pick(tr, tr.types...)
		tr.exchange(d.Name, m.kinds[d])
	case !exists:
		m.kinds[d] = ""
		require.NoError(tr.t, tr.AddQueue(d.Name, d.Name))
	case action < 2:
		remove := tr.RemoveQueue
		if d.IsExchange {
			remove = tr.RemoveExchange
			delete(m.alternates, d.Name)
		}
		delete(m.kinds, d)
		m.unbind(func(b Binding) bool { return b.Destination == d || Exchange(b.Source) == d })
		remove(d.Name)
	case action < 5 && d.IsExchange:
		m.alternates[d.Name] = pick(tr, tr.name(), tr.name(), "")
		require.NoError(tr.t, tr.SetAlternate(d.Name, m.alternates[d.Name]))
	case action < 15 && len(m.bindings) > 0:
		b := pick(tr, m.bindings...)
		m.unbind(func(other Binding) bool { return other.ID() == b.ID() })
		require.True(tr.t, tr.Unbind(b))
		require.False(tr.t, tr.Unbind(b))
	default:
		tr.bindTo(d)
	}
	requireSameBindings(tr.t, m.bindings, heldBindings(tr.Router))
}

func heldBindings[Q, X comparable](r *Router[Q, X]) (held []Binding) {
	for i := range r.exchanges {
		for _, n := range r.exchanges[i].m {
			for _, b := range n.exchange.outgoing.Items() {
				held = append(held, b.described())
			}
		}
	}
	return held
}

func (tr *trial) bindTo(d Destination) {
	b := Binding{tr.name(), d, tr.key(), tr.table()}
	if mode := pick(tr, "", "all", "any", "all-with-x", "any-with-x"); mode != "" {
		b.Args.Set("x-match", amqp.String(mode))
	}
	added, err := tr.Bind(b)
	if _, exists := tr.model.kinds[Exchange(b.Source)]; !exists {
		require.ErrorIs(tr.t, err, errNotFound)
		return
	}
	require.NoError(tr.t, err)
	require.Equal(tr.t, added, !slices.ContainsFunc(tr.model.bindings, func(other Binding) bool {
		return other.Source == b.Source && other.Destination == d && other.Key == b.Key && other.Args.Equal(b.Args)
	}))
	if added {
		tr.model.bindings = append(tr.model.bindings, b)
	}
}

func (tr *trial) compareRoutes(exchange, key string) {
	keys, headers := []string{key}, tr.table()
	m := message(exchange, key, headers...)
	for tr.random.IntN(5) == 0 {
		keys = append(keys, tr.key())
		m.ExtraKeys = append(m.ExtraKeys, []byte(keys[len(keys)-1]))
	}
	reached := map[Destination]bool{}
	tr.model.route(Exchange(exchange), keys, headers, reached)
	var queues, histories []string
	for d := range maps.Keys(reached) {
		if !d.IsExchange {
			queues = append(queues, d.Name)
		} else if tr.model.kinds[d] == RecentHistory {
			histories = append(histories, d.Name)
		}
	}
	tr.Route(m, &tr.res)
	require.Equal(tr.t, len(reached) > 0, tr.res.Found)
	require.ElementsMatch(tr.t, queues, tr.res.Queues, "%q to %q", keys, exchange)
	require.ElementsMatch(tr.t, histories, tr.res.Histories)
}

func TestMatchesModel(t *testing.T) {
	mixes := [][]Type{{Topic}, {Headers}, {Direct}, {Direct, Fanout, Topic, Headers, RecentHistory}}
	for seed := range uint64(16) {
		t.Logf("seed %d", seed)
		tr := trial{random: rand.New(rand.NewPCG(seed, 0)), types: mixes[seed%4]}
		tr.fixture = newFixture(t, tr.types[0])
		tr.model = model{kinds: map[Destination]Type{Exchange(""): Direct, Exchange("x"): tr.types[0]}, alternates: map[string]string{}}
		exchange, key := "", ""
		for range 500 {
			tr.change()
			for range 6 {
				// Often the last route again, to tempt the Result's memory.
				exchange, key = pick(&tr, exchange, exchange, tr.name(), tr.name(), ""), pick(&tr, key, tr.key())
				tr.compareRoutes(exchange, key)
			}
		}
	}
}

package topology

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
)

// oneOfEach is a record of every kind, each after those that it depends on.
func oneOfEach() []Record {
	args := Arguments{
		{Name: "z", Value: amqp.Int8(1)}, {Name: "bytes", Value: amqp.Bytes([]byte{0xff})},
		{Name: "nested", Value: amqp.TableValue(amqp.Table{{Name: "t", Value: amqp.Timestamp(1)}, {Name: "f", Value: amqp.Float32(0.1)}})},
	}
	return []Record{
		&GlobalParameter{Name: "g", Value: json.RawMessage(`1`)},
		&VHost{Name: "v", Tags: []string{"t"}},
		&VHostLimit{VHost: "v", Name: MaxQueues, Value: 9},
		&User{Name: "u"},
		&UserLimit{User: "u", Name: MaxChannels, Value: 1},
		&Permission{VHost: "v", User: "u", Read: ".*"},
		&TopicPermission{VHost: "v", User: "u", Exchange: "x"},
		&Parameter{VHost: "v", Component: "c", Name: "p", Value: json.RawMessage(`{"a":"<"}`)},
		&Policy{VHost: "v", Name: "p", Definition: args},
		&Policy{VHost: "v", Name: "p", Definition: args, Operator: true},
		&Exchange{VHost: "v", Name: "x", Type: "direct", Durable: true, Arguments: args},
		&Queue{VHost: "v", Name: "q", Durable: true, Arguments: args},
		&Binding{VHost: "v", Source: "x", Destination: "q", RoutingKey: "\xff\x00", Arguments: args},
		&Binding{VHost: "v", Source: "x", Destination: "amq.topic", ToExchange: true},
	}
}

func stateOf(t *testing.T, records ...Record) *State {
	t.Helper()
	plan := NewState().Plan()
	for _, r := range records {
		require.NoError(t, plan.Put(r))
	}
	return plan.State
}

func TestKeysSortAndScanByName(t *testing.T) {
	names := []string{"a", "a\x00", "a\x00\x00", "a\x00\x01", "a\x00\x01b", "a\x01", "ab", "b"}
	var records []Record
	for _, vhost := range slices.Backward(names) {
		records = append(records, &VHost{Name: vhost})
		for _, name := range slices.Backward(names) {
			records = append(records, &Queue{VHost: vhost, Name: name})
		}
	}
	state := stateOf(t, records...)
	for _, vhost := range names {
		var listed []string
		for q := range state.Queues(vhost) {
			listed = append(listed, q.Name)
		}
		require.Equal(t, names, listed, "vhost %q", vhost)
	}
}

func TestRecordsSurviveEncoding(t *testing.T) {
	state := stateOf(t, oneOfEach()...)
	for r := range state.All() {
		decoded, err := Decode(Encode(r))
		require.NoError(t, err)
		require.Equal(t, r.Key(), decoded.Key())
		require.Equal(t, Encode(r), Encode(decoded))
		if q, ok := decoded.(*Queue); ok {
			z, _ := q.Arguments.Table().Get("z")
			require.Equal(t, amqp.Int8(1), z)
			require.Equal(t, state.Queue("v", "q").ID, q.ID)
		}
	}
}

func TestPuttingItAllAgainChangesNothing(t *testing.T) {
	plan := stateOf(t, oneOfEach()...).Plan()
	for _, r := range oneOfEach() {
		require.NoError(t, plan.Put(r))
	}
	require.Empty(t, plan.Changes)
}

func TestDeletesLeaveNothingBehind(t *testing.T) {
	before := stateOf(t, oneOfEach()...)
	count := Count(before.All())
	plan := before.Plan()
	require.True(t, plan.Delete(&User{Name: "u"}))
	require.Len(t, plan.Changes, 4)
	require.True(t, plan.Delete(&VHost{Name: "v"}))
	require.False(t, plan.Delete(&VHost{Name: "v"}))
	require.Equal(t, 1, plan.Len(), "only the global parameter")
	require.Zero(t, plan.bindings.entries.Len(), "an index entry is left")
	require.Len(t, plan.Changes, count-1)
	require.Equal(t, count, Count(before.All()), "the plan changed the state that it came from")

	// The broker applies the changes one by one.
	replay := before.Plan()
	for _, c := range plan.Changes {
		if b, ok := c.Old.(*Binding); ok {
			require.True(t, replay.HasEnds(b))
		}
		require.True(t, replay.remove(c.Old))
	}
}

func TestAutoDeleteExchangesCascade(t *testing.T) {
	records := []Record{&VHost{Name: "v"}, &Queue{VHost: "v", Name: "q"}}
	for _, name := range []string{"first", "second", "never bound", "loop"} {
		records = append(records, &Exchange{VHost: "v", Name: name, Type: "fanout", AutoDelete: true})
	}
	plan := stateOf(t, append(records,
		&Binding{VHost: "v", Source: "first", Destination: "second", ToExchange: true},
		&Binding{VHost: "v", Source: "second", Destination: "q"},
		&Binding{VHost: "v", Source: "loop", Destination: "loop", ToExchange: true},
	)...).Plan()
	plan.Delete(&Queue{VHost: "v", Name: "q"})
	plan.Delete(&Exchange{VHost: "v", Name: "loop"})
	plan.DeleteAbandonedExchanges()
	var deleted []string
	for _, c := range plan.Changes {
		if x, ok := c.Old.(*Exchange); ok {
			deleted = append(deleted, x.Name)
		}
	}
	require.ElementsMatch(t, []string{"first", "second", "loop"}, deleted)
}

func TestARefusedRecordChangesNothing(t *testing.T) {
	plan := stateOf(t, oneOfEach()...).Plan()
	for want, r := range map[string]Record{
		"vhost w not found":     &Queue{VHost: "w", Name: "q"},
		"inequivalent arg":      &Queue{VHost: "v", Name: "q"},
		"exclusive access":      &Queue{VHost: "v", Name: "q", Owner: 1},
		"reserved prefix":       &Exchange{VHost: "v", Name: "amq.mine", Type: "direct"},
		"must be UTF-8":         &Queue{VHost: "v", Name: "\xff"},
		"at most 255 bytes":     &User{Name: strings.Repeat("u", 256)},
		"no queue 'missing'":    &Binding{VHost: "v", Source: "x", Destination: "missing"},
		"invalid pattern":       &Permission{VHost: "v", User: "u", Read: "("},
		"value must be JSON":    &GlobalParameter{Name: "g"},
		"unknown limit 'speed'": &UserLimit{User: "u", Name: "speed"},
	} {
		require.ErrorContains(t, plan.Put(r), want)
	}
	require.Empty(t, plan.Changes)
}

func FuzzDecode(f *testing.F) {
	for _, r := range oneOfEach() {
		f.Add(Encode(r))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := Decode(data)
		if err != nil {
			return
		}
		again, err := Decode(Encode(r))
		require.NoError(t, err)
		require.Equal(t, r.Key(), again.Key())
		require.Equal(t, Encode(r), Encode(again))
	})
}

func TestBindingsComeBackAsTheyWentIn(t *testing.T) {
	unsorted := Arguments{{Name: "z", Value: amqp.Int8(1)}, {Name: "a", Value: amqp.String("\x00\x01")}}
	for _, name := range []string{"", "plain", "\x00", "\x00\x01", "\x00\xff", "a\x00\x00\x01\xff"} {
		for _, b := range []*Binding{
			{VHost: name, Source: "s" + name, Destination: "d" + name, RoutingKey: Binary(name), Durable: true},
			{VHost: "v" + name, Source: name, Destination: name + "d", RoutingKey: "k", ToExchange: true, Arguments: unsorted},
		} {
			plan := NewState().Plan()
			plan.Restore(b)
			require.Equal(t, b, plan.Find(b))
			require.Equal(t, []Record{b}, slices.Collect(plan.All()))
			require.Equal(t, []*Binding{b}, slices.Collect(plan.Bindings(b.VHost, b.Source)))
			require.Equal(t, []*Binding{b}, slices.Collect(plan.BindingsTo(b.VHost, b.Destination, b.ToExchange)))
		}
	}
}

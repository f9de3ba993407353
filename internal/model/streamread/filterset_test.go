package streamread

import (
	"strconv"
	"testing"
	"time"

	azure "github.com/Azure/go-amqp"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/codec"
)

// filterSet has each filter described by its name.
func filterSet(t testing.TB, filters map[string]any) []byte {
	b, start := amqp10.BeginMap(nil)
	for name, v := range filters {
		payload, err := (&azure.Message{Value: v}).MarshalBinary()
		require.NoError(t, err)
		_, encoded, _ := amqp10.ValueOf(payload).Described()
		b = amqp10.AppendValue(amqp10.AppendDescriptorName(amqp10.AppendSymbol(b, name), name), encoded)
	}
	return amqp10.EndElements(b, start, 2*len(filters))
}

func TestFilterSetSaysWhereToStart(t *testing.T) {
	now := time.UnixMilli(1_700_000_000_123)
	for spec, want := range map[any]Start{
		"first": {From: First}, azure.Symbol("last"): {From: Last}, "1s": {From: Time, Time: 1_699_999_999_123},
		uint64(1 << 63): {From: Offset, Offset: 1 << 63}, int32(5): {From: Offset, Offset: 5}, now: {From: Time, Time: now.UnixMilli()},
	} {
		o, applied, err := ParseFilterSet(amqp10.ValueOf(filterSet(t, map[string]any{offsetFilter: spec, "example:colour": "red"})), now)
		require.NoError(t, err)
		require.Equal(t, Options{Start: want}, o)
		require.Equal(t, amqp10.ValueOf(filterSet(t, map[string]any{offsetFilter: spec})), applied)
	}
}

func TestAMessageMustPassValuesAndExpressions(t *testing.T) {
	set := filterSet(t, map[string]any{valuesFilter: []string{"eu", "uk"}, unfilteredFilter: true, "amqp:sql-filter": "n > 1"})
	o, _, err := ParseFilterSet(amqp10.ValueOf(set), time.Now())
	require.NoError(t, err)
	clear(set)
	wants, err := o.Filter.Compile()
	require.NoError(t, err)
	passes := func(region any, n int) bool {
		payload, err := (&azure.Message{Annotations: azure.Annotations{filterValueHeader: region}, ApplicationProperties: map[string]any{"n": n}}).MarshalBinary()
		require.NoError(t, err)
		props, _, err := new(amqp.Splitter).Split(payload)
		require.NoError(t, err)
		passes := wants(&codec.Message{Props: props})
		require.Equal(t, passes, wants(&codec.Message{Props: amqp.WithoutSections(props)}))
		return passes
	}
	require.Equal(t, []bool{true, true, false, false}, []bool{passes("uk", 2), passes(nil, 2), passes("us", 2), passes("eu", 1)})
}

func TestMalformedFiltersAreRefused(t *testing.T) {
	many := map[string]any{}
	for i := range maxFilters + 1 {
		many[strconv.Itoa(i)] = i
	}
	for want, filters := range map[string]map[string]any{
		"not negative": {offsetFilter: -1}, "none of first": {offsetFilter: "soon"}, "a string or a list": {valuesFilter: 1},
		"a list of strings": {valuesFilter: []any{1}}, "a boolean": {unfilteredFilter: "yes"}, "16 filters": many,
		`filter "amqp:sql-filter": expected a value at character 4`: {"amqp:sql-filter": "n >"},
	} {
		_, _, err := ParseFilterSet(amqp10.ValueOf(filterSet(t, filters)), time.Now())
		require.ErrorContains(t, err, want)
	}
}

// FuzzParseFilterSet checks that a set which is accepted compiles at the queue, and means what the peer is told.
func FuzzParseFilterSet(f *testing.F) {
	f.Add(filterSet(f, map[string]any{offsetFilter: "1h", valuesFilter: []any{"a"}, unfilteredFilter: true, "other": 1}))
	f.Add(filterSet(f, map[string]any{"amqp:sql-filter": "a = 1", "amqp:properties-filter": map[string]any{"to": "&p:a"}}))
	f.Fuzz(func(t *testing.T, b []byte) {
		set, now := amqp10.ValueOf(b), time.Now()
		if set.Type() != amqp10.Map || set.Validate() != nil {
			return
		}
		o, applied, err := ParseFilterSet(set, now)
		if err != nil {
			return
		}
		_, err = o.Filter.Compile()
		require.NoError(t, err)
		again, _, err := ParseFilterSet(applied, now)
		require.NoError(t, err)
		require.Equal(t, o, again)
	})
}

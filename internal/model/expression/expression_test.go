package expression

import (
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	azure "github.com/Azure/go-amqp"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/amqp10"
)

func order(t testing.TB) *amqp.Properties {
	payload, err := (&azure.Message{
		Header: &azure.MessageHeader{Priority: 7},
		Properties: &azure.MessageProperties{
			MessageID: uint64(math.MaxUint64), CorrelationID: azure.UUID{15: 0xab}, Subject: new("order.paid"),
			CreationTime: new(time.UnixMilli(1_700_000_000_123)), GroupSequence: new(uint32(3)),
		},
		ApplicationProperties: map[string]any{
			"n": int32(7), "debt": int64(math.MinInt64), "price": 2.5, "paid": true, "region": "eu", "note": "it's 100%\nsûr",
			"odd [name]": "&x", "nan": math.NaN(), "nothing": nil, "list": []any{1},
		},
		Data: [][]byte{{}},
	}).MarshalBinary()
	require.NoError(t, err)
	props, _, err := new(amqp.Splitter).Split(payload)
	require.NoError(t, err)
	var p amqp.Properties
	require.NoError(t, p.Parse(props))
	return &p
}

func sqlFilter(sql string) []byte {
	return amqp10.AppendString(amqp10.AppendDescriptor(nil, amqp10.DescriptorSQLFilter), sql)
}

// described has the client encode a value.
func described(t testing.TB, d amqp10.Descriptor, v any) []byte {
	payload, err := (&azure.Message{Value: v}).MarshalBinary()
	require.NoError(t, err)
	_, encoded, _ := amqp10.ValueOf(payload).Described()
	return amqp10.AppendValue(amqp10.AppendDescriptor(nil, d), encoded)
}

func matches(t testing.TB, filters []byte, p *amqp.Properties) bool {
	t.Helper()
	m, err := Compile(filters)
	require.NoError(t, err, "%q", filters)
	return m.Matches(p)
}

var conditions = map[string][]string{
	"true": {
		"n = 7", "n = 7.0", "n <> 8 AND n != 'seven'", "a.n >= 7 and application_properties.n <= 7", "paid", "paid = TRUE", "region < 'us'",
		"1 + 2 * 3 = n", "(1 + 2) * 3 = 9", "10 - 2 - 1 = n", "n / 2 = 3.5", "-n % 4 = -3", "+price * 2 = 5", "1.5E1 = 15",
		"debt = -9223372036854775808", "debt - 1 < debt", "p.message_id = 18446744073709551615", "p.message_id > 18446744073709551614",
		"p.message_id * 2 > p.message_id", "properties.correlation_id = 0x000000000000000000000000000000AB",
		"h.priority = 7", "p.creation_time = 1700000000123", "p.creation_time < UTC() - 1000", "p.group_sequence IN (1, 1 + 2)",
		"region NOT IN ('us', 7, missing)", "p.subject LIKE 'order._a%'", `note LIKE 'it''s 100!%_s_r' ESCAPE '!'`, `region = "eu"`,
		"region NOT LIKE 'e'", "region NOT LIKE '..'", "[odd [[name]]] = '&x'", "missing IS NULL", "nothing IS NULL", "p.to IS NULL", "list IS NOT NULL",
		"missing = 1 OR paid", "TRUE OR FALSE AND FALSE", "NOT n = 8 AND paid", strings.Repeat("(", 99) + "paid" + strings.Repeat(")", 99),
	},
	"false": {"n = '7'", "n > 'a'", "paid > FALSE", "list = list", "missing = 1 AND FALSE", "region IN ('us')", "region LIKE 'E_'", "NOT paid"},
	"unknown": {
		"missing = 1", "missing <> 1", "missing = 1 AND paid", "missing = 1 OR FALSE", "missing NOT IN (1)", "n LIKE '7'",
		"n / 0 = 1", "n % 0 = 1", "price % 2 = 0", "region + 1 = 1", "+region = 'eu'", "nan = nan", "n",
	},
}

func TestSQLHasThreeValues(t *testing.T) {
	p := order(t)
	for want, all := range conditions {
		for _, sql := range all {
			require.Equal(t, want == "true", matches(t, sqlFilter(sql), p), sql)
			if want != "true" {
				require.Equal(t, want == "false", matches(t, sqlFilter("NOT ("+sql+")"), p), "NOT %s", sql)
			}
		}
	}
}

func TestIntegersAreExact(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func() (value, *big.Int) {
		v := integerOf(random.IntN(2) == 0, random.Uint64()>>random.IntN(65))
		n := new(big.Int).SetUint64(v.magnitude)
		if v.negative {
			n.Neg(n)
		}
		return v, n
	}
	for range 2000 {
		a, x := draw()
		b, y := draw()
		order, _ := compare(a, b)
		require.Equal(t, x.Cmp(y), order)
		for want, got := range map[*big.Int]value{
			new(big.Int).Add(x, y): add(a, b), new(big.Int).Sub(x, y): subtract(a, b), new(big.Int).Mul(x, y): multiply(a, b),
		} {
			if magnitude := new(big.Int).Abs(want); magnitude.IsUint64() {
				require.Equal(t, integerOf(want.Sign() < 0, magnitude.Uint64()), got)
			} else {
				nearest, _ := want.Float64()
				require.InEpsilon(t, nearest, got.float, 1e-15)
			}
		}
	}
}

type entries = map[string]any

func TestPropertyFilters(t *testing.T) {
	p := order(t)
	properties := func(e entries) []byte { return described(t, amqp10.DescriptorPropertiesFilter, e) }
	application := func(e entries) []byte { return described(t, amqp10.DescriptorApplicationPropertiesFilter, e) }
	for _, filter := range [][]byte{
		properties(entries{"subject": "order.paid", "group-sequence": uint32(3), "creation-time": time.UnixMilli(1_700_000_000_123)}),
		properties(entries{"subject": "&p:order.", "correlation-id": azure.UUID{15: 0xab}}),
		application(entries{"n": 7.0, "region": "&s:u", "paid": true, "odd [name]": "&&x", "price": nil}),
		slices.Concat(properties(entries{"subject": "&s:"}), application(entries{"n": uint8(7)}), sqlFilter("paid")),
	} {
		require.True(t, matches(t, filter, p), "%q", filter)
	}
	for _, filter := range [][]byte{
		properties(entries{"subject": "order"}), properties(entries{"to": "&p:"}), properties(entries{"message-id": uint64(math.MaxUint64 - 1)}),
		application(entries{"n": 7, "region": "us"}), application(entries{"missing": nil}), application(entries{"n": "7"}),
		slices.Concat(application(entries{"n": 7}), sqlFilter("NOT paid")),
	} {
		require.False(t, matches(t, filter, p), "%q", filter)
	}
}

func TestFiltersSeeConvertedMessages(t *testing.T) {
	var p amqp.Properties
	p.SetText(amqp.PropAppID, []byte("shop"))
	p.EditHeaders(amqp.Table{{Name: "region", Value: amqp.String("eu")}})
	require.True(t, matches(t, sqlFilter("region = 'eu' AND p.group_id = 'shop' AND h.priority = 4"), &p))
}

func TestRefusedFilters(t *testing.T) {
	many := entries{}
	for i := range maxProperties + 1 {
		many[strings.Repeat("k", i)] = 1
	}
	for want, filter := range map[string][]byte{
		"expected a value at character 1":     sqlFilter(""),
		"expected a value at character 10":    sqlFilter("'é' = 1 +"),
		"expected an operator at character 7": sqlFilter("a = 1 = 2"),
		"expected ) at character 8":           sqlFilter("a IN (1"),
		"expected IN or LIKE":                 sqlFilter("a NOT 1"),
		"expected NULL":                       sqlFilter("a IS 1"),
		"expected a string":                   sqlFilter("a LIKE b"),
		"expected one character":              sqlFilter("a LIKE 'b' ESCAPE ''"),
		"malformed pattern":                   sqlFilter("a LIKE 'b!' ESCAPE '!'"),
		`cannot read "'b" at character 5`:     sqlFilter("a = 'b"),
		`unknown field "p.colour"`:            sqlFilter("p.colour = 1"),
		"UTF-8":                               sqlFilter("a = '\xff'"),
		"4096 characters":                     sqlFilter(strings.Repeat("a", maxCharacters+1)),
		"200 tokens":                          sqlFilter(strings.Repeat("-", maxTokens) + "1"),
		"must be a string":                    described(t, amqp10.DescriptorSQLFilter, 1),
		"only one filter":                     slices.Concat(sqlFilter("a"), sqlFilter("b")),
		"no filter expression":                described(t, amqp10.DescriptorValue, 1),
		"1 to 16 entries":                     described(t, amqp10.DescriptorApplicationPropertiesFilter, many),
		"strings or symbols":                  described(t, amqp10.DescriptorApplicationPropertiesFilter, map[any]any{1: 1}),
		"list cannot be compared":             described(t, amqp10.DescriptorApplicationPropertiesFilter, entries{"a": []any{1}}),
		"&p: for a prefix":                    described(t, amqp10.DescriptorApplicationPropertiesFilter, entries{"a": "&x"}),
		`no property "colour"`:                described(t, amqp10.DescriptorPropertiesFilter, entries{"colour": 1}),
		"cannot be of type long":              described(t, amqp10.DescriptorPropertiesFilter, entries{"subject": int64(1)}),
	} {
		_, err := Compile(filter)
		require.ErrorContains(t, err, want)
	}
}

func TestMatchingAllocatesNothing(t *testing.T) {
	p := order(t)
	m, err := Compile(sqlFilter("n * price > 3 AND region IN ('us', 'eu') AND p.subject <> 'x'"))
	require.NoError(t, err)
	require.Zero(t, testing.AllocsPerRun(10, func() { m.Matches(p) }))
}

// FuzzSQL checks that no condition holds together with its opposite.
func FuzzSQL(f *testing.F) {
	for _, all := range conditions {
		for _, sql := range all {
			f.Add(sql)
		}
	}
	p := order(f)
	f.Fuzz(func(t *testing.T, sql string) {
		m, err := Compile(sqlFilter(sql))
		if err != nil || !m.Matches(p) || strings.Contains(strings.ToUpper(sql), "UTC") {
			return
		}
		opposite, err := Compile(sqlFilter("NOT (" + sql + ")"))
		if err != nil {
			require.ErrorContains(t, err, "at most")
			return
		}
		require.False(t, opposite.Matches(p))
	})
}

// FuzzCompile checks that whatever compiles can be run.
func FuzzCompile(f *testing.F) {
	f.Add(described(f, amqp10.DescriptorPropertiesFilter, entries{"subject": "&p:o", "group-sequence": uint32(3)}))
	f.Add(append(sqlFilter("paid"), described(f, amqp10.DescriptorApplicationPropertiesFilter, entries{"n": 7, "region": "&&"})...))
	p := order(f)
	f.Fuzz(func(_ *testing.T, filters []byte) {
		if m, err := Compile(filters); err == nil {
			m.Matches(p)
		}
	})
}

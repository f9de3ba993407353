package amqp

import (
	"encoding/json"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var everyKind = []struct {
	value          Value
	wire           string
	name, asString string
}{
	{Bool(true), "t\x01", "bool", "true"},
	{Int8(-2), "b\xfe", "byte", "-2"},
	{Uint8(254), "B\xfe", "unsignedbyte", "254"},
	{Int16(-2), "s\xff\xfe", "short", "-2"},
	{Value{"U\xff\xfe"}, "U\xff\xfe", "short", "-2"},
	{Uint16(65534), "u\xff\xfe", "unsignedshort", "65534"},
	{Int32(-2), "I\xff\xff\xff\xfe", "signedint", "-2"},
	{Uint32(1 << 31), "i\x80\x00\x00\x00", "unsignedint", "2147483648"},
	{Int64(-2), "l\xff\xff\xff\xff\xff\xff\xff\xfe", "long", "-2"},
	{Value{"L\x00\x00\x00\x01\x00\x00\x00\x00"}, "L\x00\x00\x00\x01\x00\x00\x00\x00", "long", "4294967296"},
	{Float32(1.5), "f\x3f\xc0\x00\x00", "float", "1.5"},
	{Float64(1), "d\x3f\xf0\x00\x00\x00\x00\x00\x00", "double", "1.0"},
	{Decimal(3, -5), "D\x03\xff\xff\xff\xfb", "decimal", "-0.005"},
	{Timestamp(7), "T\x00\x00\x00\x00\x00\x00\x00\x07", "timestamp", "7"},
	{String("hi"), "S\x00\x00\x00\x02hi", "longstr", "hi"},
	{Bytes([]byte("yo")), "x\x00\x00\x00\x02yo", "binary", "yo"},
	{Array(Bool(false), Void()), "A\x00\x00\x00\x03t\x00V", "array", "[false,null]"},
	{TableValue(Table{{"k", Int8(1)}}), "F\x00\x00\x00\x04\x01kb\x01", "table", `{"k":1}`},
	{Value{"V"}, "V", "void", "null"},
}

func tableOfEveryKind() Table {
	var t Table
	for _, k := range everyKind {
		t.Set(k.wire[:1], k.value)
	}
	return t
}

func requireCode(t *testing.T, want Code, err error) {
	t.Helper()
	var e *Error
	require.ErrorAs(t, err, &e)
	require.Equal(t, want, e.Code, e.Error())
}

func TestEveryKindKeepsItsBytes(t *testing.T) {
	for _, k := range everyKind {
		raw := Table{{"n", k.value}}.AppendRaw(nil)
		require.Equal(t, "\x01n"+k.wire, string(raw))
		for cut := 1; cut < len(raw); cut++ {
			requireCode(t, SyntaxError, raw[:cut].Validate())
		}
		table, err := DecodeTable(raw)
		require.NoError(t, err)
		clear(raw)
		require.Equal(t, Table{{"n", k.value}}, table)
		require.Equal(t, k.name, k.value.TypeName())
		require.Equal(t, k.asString, k.value.String())
	}
	requireCode(t, SyntaxError, RawTable("\x01nZ").Validate())
}

func TestEqual(t *testing.T) {
	groups := [][]Value{
		{Int8(1), Uint16(1), Int64(1)},
		{Float32(1), Float64(1)},
		{Float64(math.NaN())},
		{String("1"), Bytes([]byte("1"))},
		{Bool(true), {"t\x02"}},
		{Timestamp(1)},
		{Void(), {"V"}},
		{Array(Int8(1), Void()), Array(Int32(1), Void())},
		{Array(Void(), Int8(1))},
		{
			TableValue(Table{{"a", Int8(1)}, {"b", Void()}}),
			TableValue(Table{{"b", Void()}, {"a", Int64(1)}, {"a", Int64(2)}}),
		},
		{TableValue(Table{{"a", Int8(1)}})},
	}
	for i, left := range groups {
		for j, right := range groups {
			for _, a := range left {
				for _, b := range right {
					require.Equal(t, i == j, a.Equal(b), "%v and %v", a, b)
					require.Equal(t, i == j, Table{{"k", a}}.Equal(Table{{"k", b}}), "%v and %v", a, b)
				}
			}
		}
	}
}

func TestSetGetDelete(t *testing.T) {
	table := Table{{"a", Int8(1)}, {"b", Int8(2)}, {"b", Int8(3)}}
	table.Set("a", Int8(4))
	table.Set("c", Int8(5))
	got, _ := table.Get("b")
	require.Equal(t, Int8(2), got)
	table.Delete("b")
	require.Equal(t, Table{{"a", Int8(4)}, {"c", Int8(5)}}, table)
}

func TestCanonicalSortsEveryLevelAndKeepsTags(t *testing.T) {
	build := func(inner Table) Value { return Array(TableValue(inner)) }
	mixed := Table{{"z", build(Table{{"b", Int8(1)}, {"a", Int16(1)}})}, {"y", Uint8(1)}}
	sorted := Table{{"y", Uint8(1)}, {"z", build(Table{{"a", Int16(1)}, {"b", Int8(1)}})}}
	require.Equal(t, sorted.AppendRaw(nil), mixed.AppendCanonical(nil))
}

func TestNestingLimit(t *testing.T) {
	for _, levels := range []int{MaxNesting, MaxNesting + 1} {
		v := Void()
		for range levels - 1 {
			v = Array(v)
		}
		table := Table{{"k", v}}
		wireErr := table.AppendRaw(nil).Validate()
		jsonErr := json.Unmarshal([]byte(table.String()), new(Table))
		require.Equal(t, levels > MaxNesting, wireErr != nil)
		require.Equal(t, levels > MaxNesting, jsonErr != nil)
	}
}

func TestDecodeMemoryFollowsInput(t *testing.T) {
	raw := Table{{"k", Array(make([]Value, 1<<20)...)}}.AppendRaw(nil)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := DecodeTable(raw)
	runtime.ReadMemStats(&after)
	require.NoError(t, err)
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(2*len(raw)))
}

func TestJSON(t *testing.T) {
	const text = `{"a":[1,2.0,"<",null,true],"big":9007199254740993,"t":{}}`
	var table Table
	require.NoError(t, json.Unmarshal([]byte(text), &table))
	require.Equal(t, Table{
		{"a", Array(Int64(1), Float64(2), String("<"), Void(), Bool(true))},
		{"big", Int64(9007199254740993)},
		{"t", TableValue(nil)},
	}, table)
	require.Equal(t, text, table.String()) //nolint:testifylint // the exact bytes matter

	for _, empty := range []string{"{}", "[]", "null"} {
		require.NoError(t, json.Unmarshal([]byte(empty), &table))
		require.Equal(t, "{}", table.String())
	}
	for _, bad := range []string{"1", `"x"`, "[1]", `{"a":1e999}`, `{"` + strings.Repeat("n", 256) + `":1}`} {
		require.Error(t, json.Unmarshal([]byte(bad), &table), bad)
	}
	out, err := json.Marshal(Table{{"b", Bytes([]byte{0xff})}, {"f", Float64(math.Inf(1))}})
	require.NoError(t, err)
	require.JSONEq(t, `{"b":"Not UTF-8, base64 is: /w==","f":null}`, string(out))
}

func TestEditLeavesOtherEntriesAlone(t *testing.T) {
	raw := RawTable("\x01zt\x07" + "\x03BCCV" + "\x01nb\x01" + "\x01aU\x00\x01" + "\x03BCCV")
	edited := raw.AppendEdited(nil, Table{{"n", Int8(2)}}, "BCC")
	require.Equal(t, "\x01zt\x07"+"\x01aU\x00\x01"+"\x01nb\x02", string(edited))
}

// walk reads all of v through the decoded accessors and builds it again.
func walk(v Value) Value {
	if items, ok := v.Array(); ok {
		for i := range items {
			items[i] = walk(items[i])
		}
		return Array(items...)
	}
	if table, ok := v.Table(); ok {
		for i := range table {
			table[i].Value = walk(table[i].Value)
		}
		return TableValue(table)
	}
	return v
}

func FuzzTable(f *testing.F) {
	f.Add([]byte(tableOfEveryKind().AppendRaw(nil)))
	f.Fuzz(func(t *testing.T, raw []byte) {
		RawTable(raw).Get("absent") // must be safe on invalid input too
		table, err := DecodeTable(raw)
		if err != nil {
			return
		}
		require.Equal(t, string(raw), string(table.AppendRaw(nil)))
		require.Equal(t, TableValue(table), walk(TableValue(table)))
		canonical, err := DecodeTable(table.AppendCanonical(nil))
		require.NoError(t, err)
		slices.Reverse(canonical)
		require.True(t, table.Equal(canonical))
		require.True(t, json.Valid([]byte(table.String())))
	})
}

func FuzzJSON(f *testing.F) {
	f.Add([]byte(tableOfEveryKind().String()))
	f.Fuzz(func(t *testing.T, text []byte) {
		var table, again Table
		if json.Unmarshal(text, &table) != nil {
			return
		}
		require.NoError(t, table.AppendRaw(nil).Validate())
		require.NoError(t, json.Unmarshal([]byte(table.String()), &again))
		require.Equal(t, table, again)
	})
}

package amqp10

import (
	"bytes"
	"encoding/hex"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func unhex(t testing.TB, text string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	require.NoError(t, err)
	return b
}

func first[T any](value T, _ bool) T { return value }

func TestValuesTakeTheirShortestEncoding(t *testing.T) {
	for want, got := range map[string][]byte{
		"40": AppendNull(nil), "41": AppendBool(nil, true), "42": AppendBool(nil, false),
		"50 ff": AppendUbyte(nil, 255), "60 0102": AppendUshort(nil, 258),
		"43": AppendUint(nil, 0), "52 ff": AppendUint(nil, 255), "70 00000100": AppendUint(nil, 256),
		"44": AppendUlong(nil, 0), "53 ff": AppendUlong(nil, 255), "80 0000000000000100": AppendUlong(nil, 256),
		"51 ff": AppendByte(nil, -1), "61 fffe": AppendShort(nil, -2),
		"54 80": AppendInt(nil, -128), "71 00000080": AppendInt(nil, 128),
		"55 7f": AppendLong(nil, 127), "81 ffffffffffffff7f": AppendLong(nil, -129),
		"72 3fc00000": AppendFloat(nil, 1.5), "82 3ff8000000000000": AppendDouble(nil, 1.5),
		"83 0000013167adb8a1": AppendTimestamp(nil, 1311704463521),
		"a0 01 00":            AppendBinary(nil, "\x00"), "a1 02 6869": AppendString(nil, "hi"), "a3 00": AppendSymbol(nil, ""),
		"b1 00000100" + strings.Repeat("78", 256): AppendString(nil, strings.Repeat("x", 256)),
		"e0 06 02 a3 0161 0162":                   appendSymbols(nil, []string{"a", "b"}),
		"00 53 24 45":                             BeginComposite(nil, DescriptorAccepted).Null().End(),
		"00 53 27 c0 03 02 40 41":                 BeginComposite(nil, DescriptorModified).Flag(false).Flag(true).Null().End(),
	} {
		assert.Equal(t, unhex(t, want), got)
		assert.NoError(t, ValueOf(got).Validate(), want)
		assert.Equal(t, got, AppendValue(nil, ValueOf(got)))
	}
}

func TestAccessorsReadEveryEncoding(t *testing.T) {
	for _, n := range []int64{math.MinInt64, -129, -128, 0, 127, 128, math.MaxInt64} {
		assert.Equal(t, n, first(ValueOf(AppendLong(nil, n)).Int()))
	}
	_, fits := ValueOf(AppendUlong(nil, math.MaxUint64)).Int()
	assert.False(t, fits)
	assert.True(t, first(ValueOf(unhex(t, "56 01")).Bool()))
	assert.Equal(t, 'é', first(ValueOf(unhex(t, "73 000000e9")).Char()))
	assert.True(t, ValueOf(unhex(t, "b3 00000001 61")).Is("a"))
	assert.False(t, ValueOf(unhex(t, "a0 01 61")).Is("a"), "a binary is no text")
	assert.Equal(t, int64(7), first(ValueOf(unhex(t, "d1 00000009 00000002 a10161 5407")).Get("a").Int()))

	named, _, _ := ValueOf(AppendNull(AppendDescriptorName(nil, "amqp:accepted:list"))).Described()
	assert.Equal(t, DescriptorAccepted, named)
	long, _, _ := ValueOf(unhex(t, "00 80 0000000000000024 45")).Described()
	assert.Equal(t, DescriptorAccepted, long)
}

func TestListsWidenAtTheirLimit(t *testing.T) {
	for size := 250; size < 260; size++ {
		b, start := BeginList([]byte("before"))
		list := ValueOf(EndElements(AppendBinary(b, make([]byte, size)), start, 1)[start:])
		require.NoError(t, list.Validate(), size)
		elements := list.Elements()
		assert.Len(t, first(elements.Next().Bytes()), size)
	}
}

func nested(depth int) []byte {
	if depth == 0 {
		return AppendNull(nil)
	}
	b, start := BeginList(nil)
	return EndElements(append(b, nested(depth-1)...), start, 1)
}

func TestMalformedValuesAreRefused(t *testing.T) {
	require.NoError(t, ValueOf(nested(maxDepth)).Validate())
	for text, want := range map[string]*Error{
		"70 0000":                 errTruncated,
		"b0 ffffffff 00":          errTruncated,
		"00 53":                   errTruncated,
		"ff":                      errFormatCode,
		"00 a1 00 40":             errDescriptor,
		"c0 02 05 40":             errCount,
		"c0 03 01 40 40":          errCount,
		"d0 00000004 ffffffff":    errCount,
		"c1 02 01 40":             errOddMap,
		"f0 00000005 7fffffff 40": errEmpties,

		hex.EncodeToString(nested(maxDepth + 1)):      errDepth,
		strings.Repeat("00 53 01", maxDepth+1) + "40": errDepth,
	} {
		r := NewReader(unhex(t, text))
		err := r.Next().Validate()
		if r.Err() != nil {
			err = r.Err()
		}
		assert.Equal(t, want, err, text)
	}
}

func TestElementsWithoutBytesCannotOutnumberTheInput(t *testing.T) {
	arraysOfNulls := func(count int) Value {
		b, start := BeginList(nil)
		return ValueOf(EndElements(append(b, bytes.Repeat(unhex(t, "e0 02 ff 40"), count)...), start, count))
	}
	require.NoError(t, arraysOfNulls(1).Validate())
	for _, count := range []int{2, 32 << 10} {
		assert.Equal(t, errAllEmpties, arraysOfNulls(count).Validate(), count)
	}
	assert.Equal(t, errAllEmpties, ValueOf(unhex(t, "e0 08 02 e0 02ff41 02ff41")).Validate(), "in an array of arrays")

	b, start := BeginList(nil)
	b = append(AppendBinary(b, make([]byte, 255)), unhex(t, "e0 02 ff 40 e0 02 ff 40")...)
	assert.NoError(t, ValueOf(EndElements(b, start, 3)).Validate(), "a larger value may have more")
}

// readAll calls every accessor, on v and all that it holds.
func readAll(t *testing.T, v Value) {
	t.Helper()
	v.Bool()
	v.Int()
	v.Float()
	v.Char()
	v.Timestamp()
	v.Text()
	v.Bytes()
	v.DescriptorName()
	v.Get("key")
	if _, inner, ok := v.Described(); ok {
		readAll(t, inner)
	} else if v.Type() >= List {
		elements := v.Elements()
		for elements.More() {
			readAll(t, elements.Next())
		}
		require.NoError(t, elements.Err(), "the value was found valid")
	}
}

func FuzzValue(f *testing.F) {
	for _, seed := range []string{"c1 06 02 a30161 5407", "e0 07 02 005301 50 0102", "00 a3 01 78 d0 00000005 00000001 40", "e0 02 09 41"} {
		f.Add(unhex(f, seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		r := NewReader(input)
		v := r.Next()
		if len(input) == 0 || r.Err() != nil {
			return
		}
		require.True(t, bytes.Equal(input, append(AppendValue(nil, v), r.Rest()...)))
		v.Get("key")
		if v.Validate() == nil {
			readAll(t, v)
		}
	})
}

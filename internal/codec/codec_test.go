package codec

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReleasedBytes(t *testing.T) {
	m := &Message{Route: []byte("r"), Props: []byte("pp"), Body: []byte("body"), TTL: 299}
	require.Equal(t, "\x00\x7f\x80\x01", string(AppendUvarints(nil, 0, 127, 128)))
	require.Equal(t, "\x02hi", string(AppendBytes(nil, "hi")))
	require.Equal(t, "\x01\x02\x04rppbody", string(AppendMessage(nil, m)))
	require.Equal(t, "\xac\x02\x01r\x02pp\x04body", string(AppendForwarded(nil, m)))
	require.Zero(t, EncodeTTL(NoTTL))
}

func TestImpossibleInputFailsForGood(t *testing.T) {
	for name, c := range map[string]struct {
		input []byte
		read  func(*Decoder)
	}{
		"a number of 65 bits":     {append(bytes.Repeat([]byte{0xff}, 9), 2), func(d *Decoder) { d.Uvarint() }},
		"a number over its limit": {AppendUvarints(nil, 8), func(d *Decoder) { d.UpTo(7) }},
		"a negative int64":        {AppendUvarints(nil, math.MaxInt64+1), func(d *Decoder) { d.Int64() }},
		"an int of 32 bits":       {AppendUvarints(nil, math.MaxInt32+1), func(d *Decoder) { d.Int() }},
		"a distance that wraps":   {AppendUvarints(nil, 2), func(d *Decoder) { d.After(math.MaxUint64 - 1) }},
		"too long a list":         {AppendUvarints(nil, 2), func(d *Decoder) { d.Count() }},
		"too long a string":       {AppendUvarints(nil, 2), func(d *Decoder) { d.Bytes() }},
	} {
		d := NewDecoder(append(c.input, 1))
		c.read(&d)
		require.ErrorIs(t, d.Err(), ErrMalformed, name)
		require.Zero(t, d.Uvarint(), name)
		require.False(t, d.More() || d.Complete(), name)
	}
}

func TestCodingAllocatesNothing(t *testing.T) {
	m, buf := Message{Route: []byte("r"), Body: make([]byte, 300)}, make([]byte, 0, 1024)
	require.Zero(t, testing.AllocsPerRun(10, func() {
		d := NewDecoder(AppendForwarded(AppendMessage(AppendUvarints(buf, 1), &m), &m))
		var got Message
		d.Uvarint()
		d.Message(&got)
		d.Forwarded()
	}))
}

func FuzzRoundTrip(f *testing.F) {
	f.Add(uint64(0), int64(NoTTL), []byte{}, []byte{}, []byte{})
	f.Add(uint64(math.MaxUint64), int64(5), []byte("route"), make([]byte, 127), make([]byte, 128))
	f.Fuzz(func(t *testing.T, number uint64, ttl int64, route, props, body []byte) {
		m := Message{Route: route, Props: props, Body: body, TTL: ttl}
		require.Len(t, AppendMessage(nil, &m), MessageSize(&m))
		require.LessOrEqual(t, len(AppendForwarded(nil, &m)), len(route)+len(props)+len(body)+MaxForwardedOverhead)

		encoded := AppendForwarded(AppendMessage(AppendUvarints(nil, number), &m), &m)
		read := func(d *Decoder) (uint64, []Message) {
			n, stored := d.Uvarint(), Message{TTL: ttl}
			d.Message(&stored)
			return n, []Message{stored, d.Forwarded()}
		}
		d := NewDecoder(encoded)
		n, messages := read(&d)
		require.True(t, d.Complete())
		require.Equal(t, number, n)
		for _, got := range messages {
			require.Equal(t, ttl, got.TTL)
			require.True(t, bytes.Equal(route, got.Route) && bytes.Equal(props, got.Props) && bytes.Equal(body, got.Body))
		}

		d = NewDecoder(encoded[:number%uint64(len(encoded))])
		read(&d)
		require.True(t, d.Failed(), "a cut went unnoticed")
	})
}

// FuzzMessage compares Message, and so its path for small messages, with a naive reading.
func FuzzMessage(f *testing.F) {
	f.Add([]byte("\x01\x02\x04rppbody and more"))
	f.Add([]byte("\x01\x02\x04rppbod"))
	f.Add([]byte("\x81\x00\x00\x00r"))
	f.Fuzz(func(t *testing.T, input []byte) {
		var m Message
		d := NewDecoder(input)
		d.Message(&m)

		in := bytes.NewBuffer(input)
		var lengths [3]uint64
		for i := range lengths {
			var err error
			lengths[i], err = binary.ReadUvarint(in)
			if err != nil {
				require.True(t, d.Failed())
				return
			}
		}
		if left := uint64(in.Len()); slices.Max(lengths[:]) > left || lengths[0]+lengths[1]+lengths[2] > left {
			require.True(t, d.Failed())
			return
		}
		for i, got := range [][]byte{m.Route, m.Props, m.Body} {
			require.Equal(t, string(in.Next(int(lengths[i]))), string(got))
			require.Equal(t, len(got), cap(got), "an append would overwrite the input")
		}
		require.NoError(t, d.Err())
		require.Equal(t, in.String(), string(d.Rest()))
	})
}

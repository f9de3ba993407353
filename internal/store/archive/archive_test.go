package archive

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/iotest"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/topology"
)

func sample() (*Manifest, []Message) {
	a, b := &topology.Queue{VHost: "/", Name: "a", Durable: true}, &topology.Queue{VHost: "/", Name: "b", Durable: true}
	return &Manifest{
			Taken: time.UnixMilli(1_700_000_000_123), Source: "shop", Release: "1.0",
			Definitions: []topology.Record{&topology.VHost{Name: "/"}, a, b},
			Streams: []Stream{
				{Owner: a.Key(), Role: "messages", End: 10, Delivered: 4, Count: 2},
				{Owner: b.Key(), Role: "messages", End: 1, Count: 1},
			},
		}, []Message{{
			Message: codec.Message{Route: []byte("route"), Props: []byte("props"), Body: []byte("shared"), TTL: codec.NoTTL},
			Time:    5, Places: []Place{{Stream: 0, Seq: 3, Attempts: 2, NotBefore: 99}, {Stream: 1}},
		}, {
			Message: codec.Message{Route: []byte("r"), Props: []byte("p"), Body: []byte("own"), TTL: 60_000},
			Time:    6, Places: []Place{{Stream: 0, Seq: 9}},
		}}
}

func write(t testing.TB, m *Manifest, messages []Message, failure error) []byte {
	var file bytes.Buffer
	w, err := NewWriter(&file, m)
	require.NoError(t, err)
	for i := range messages {
		require.NoError(t, w.Add(&messages[i]))
	}
	require.NoError(t, w.Finish(failure))
	return file.Bytes()
}

func sampleFile(t testing.TB) []byte {
	m, messages := sample()
	return write(t, m, messages, nil)
}

func read(in io.Reader) (*Manifest, []Message, error) {
	r, err := NewReader(in)
	if err != nil {
		return nil, nil, err
	}
	var messages []Message
	err = r.Scan(func(m *Message) error {
		kept := codec.Message{Route: bytes.Clone(m.Route), Props: bytes.Clone(m.Props), Body: bytes.Clone(m.Body), TTL: m.TTL}
		messages = append(messages, Message{Message: kept, Time: m.Time, Places: slices.Clone(m.Places)})
		return nil
	})
	return &r.Manifest, messages, err
}

func check(file []byte) error {
	_, _, err := read(bytes.NewReader(file))
	return err
}

var (
	packer, _   = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest)) // the options are valid
	unpacker, _ = zstd.NewReader(nil)
)

func pack(contents []byte) []byte { return packer.EncodeAll(contents, nil) }

func unpack(t testing.TB, file []byte) []byte {
	contents, err := unpacker.DecodeAll(file, nil)
	require.NoError(t, err)
	return contents
}

func TestWhatIsWrittenIsRead(t *testing.T) {
	manifest, messages := sample()
	messages[1].Body = bytes.Repeat([]byte("larger than one step"), readStep/8)
	gotManifest, gotMessages, err := read(iotest.HalfReader(bytes.NewReader(write(t, manifest, messages, nil))))
	require.NoError(t, err)
	require.Equal(t, manifest, gotManifest)
	require.Equal(t, messages, gotMessages)
}

func TestEveryTruncationIsSeen(t *testing.T) {
	file := sampleFile(t)
	for size := 4; size < len(file); size++ {
		require.ErrorIs(t, check(file[:size]), ErrTruncated, "%d bytes of the file", size)
	}
	contents := unpack(t, file)
	for size := len(magic); size < len(contents); size++ {
		require.ErrorIs(t, check(pack(contents[:size])), ErrTruncated, "%d bytes of its contents", size)
	}
}

func TestEveryChangedByteIsSeen(t *testing.T) {
	contents := unpack(t, sampleFile(t))
	for i := range contents {
		changed := bytes.Clone(contents)
		changed[i] ^= 1 << (i % 8)
		require.Error(t, check(pack(changed)), "byte %d", i)
	}
}

func TestRefusals(t *testing.T) {
	file := sampleFile(t)
	newer := unpack(t, file)
	newer[len(magic)]++
	manifest, messages := sample()
	for name, c := range map[string]struct {
		file []byte
		want error
	}{
		"empty":             {nil, ErrNotArchive},
		"text":              {[]byte(`{"rabbit_version": "4.2.5"}`), ErrNotArchive},
		"other zstd":        {pack([]byte("some other contents")), ErrNotArchive},
		"newer":             {pack(newer), ErrVersion},
		"twice over":        {slices.Concat(file, file), ErrDamaged},
		"rubbish behind":    {slices.Concat(file, []byte("rubbish")), ErrDamaged},
		"a message missing": {write(t, manifest, messages[:1], nil), ErrDamaged},
		"abandoned":         {write(t, manifest, messages, errors.New("a disk has failed")), ErrAbandoned},
	} {
		require.ErrorIs(t, check(c.file), c.want, name)
	}
	require.ErrorContains(t, check(write(t, manifest, nil, errors.New("a disk has failed"))), "a disk has failed")
}

func TestAFailedReadIsNotCalledDamage(t *testing.T) {
	file := sampleFile(t)
	_, _, err := read(io.MultiReader(bytes.NewReader(file[:len(file)/2]), iotest.ErrReader(io.ErrClosedPipe)))
	require.ErrorIs(t, err, io.ErrClosedPipe)
	require.NotErrorIs(t, err, ErrDamaged)
}

// FuzzReader varies what lies inside the compression. Whatever is accepted must
// survive being written again.
func FuzzReader(f *testing.F) {
	f.Add(unpack(f, sampleFile(f)))
	f.Fuzz(func(t *testing.T, contents []byte) {
		manifest, messages, err := read(bytes.NewReader(pack(contents)))
		if err != nil {
			return
		}
		_, again, err := read(bytes.NewReader(write(t, manifest, messages, nil)))
		require.NoError(t, err)
		require.Equal(t, messages, again)
	})
}

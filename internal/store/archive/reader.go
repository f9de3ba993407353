package archive

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"slices"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/topology"
)

const (
	// maxWindow admits an archive that the zstd tool has compressed again.
	maxWindow = 128 << 20
	// readStep is how much memory a record's length alone can claim.
	readStep = 1 << 20
	// maxNumber keeps times and seqs clear of overflow.
	maxNumber = math.MaxInt64
)

// Reader reads an archive, and checks it as it goes. Nothing that it has
// yielded can be trusted until Scan has returned nil.
type Reader struct {
	Manifest

	source   source
	in       *bufio.Reader
	checksum uint32
	head     []byte
	payload  []byte
	totals   totals
	streams  []progress
}

type progress struct{ next, count uint64 }

// source remembers a failure to read, which is not the archive's fault.
type source struct {
	io.Reader
	err error
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		s.err = err
	}
	return n, err
}

// NewReader reads the manifest. The Reader holds no goroutine or file.
func NewReader(in io.Reader) (*Reader, error) {
	r := &Reader{source: source{Reader: in}}
	decoder, err := zstd.NewReader(&r.source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		return nil, err
	}
	r.in = bufio.NewReader(decoder)
	if err := r.readVersion(); err != nil {
		return nil, err
	}
	if err := r.readManifest(); err != nil {
		return nil, err
	}
	r.streams = make([]progress, len(r.Streams))
	return r, nil
}

func (r *Reader) readVersion() error {
	start, err := r.in.Peek(len(magic))
	switch {
	case errors.Is(err, zstd.ErrMagicMismatch), errors.Is(err, io.EOF), err == nil && string(start) != magic:
		return ErrNotArchive
	case err != nil:
		return r.explain(err)
	}
	start, err = r.read(len(magic) + 4)
	if err != nil {
		return err
	}
	if version := binary.LittleEndian.Uint32(start[len(magic):]); version == 0 || version > Version {
		return fmt.Errorf("%w: it has version %d, and the latest is %d", ErrVersion, version, Version)
	}
	return nil
}

func (r *Reader) readManifest() error {
	f, err := r.expect(kindHeader)
	if err != nil {
		return err
	}
	r.Taken = time.UnixMilli(int64(f.UpTo(maxNumber)))
	r.Source, r.Release = string(f.Bytes()), string(f.Bytes())
	definitions, streams := f.UpTo(maxNumber), f.UpTo(maxNumber)
	if !f.Complete() {
		return damaged("its header is malformed")
	}
	for range definitions {
		if err := r.readDefinition(); err != nil {
			return err
		}
	}
	for range streams {
		if err := r.readStream(); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) readDefinition() error {
	f, err := r.expect(kindDefinition)
	if err != nil {
		return err
	}
	record, err := topology.Decode(f.Rest())
	if err != nil {
		return damaged("%v", err)
	}
	if n := len(r.Definitions); n > 0 && r.Definitions[n-1].Key() >= record.Key() {
		return damaged("its definitions are out of order")
	}
	r.Definitions = append(r.Definitions, record)
	return nil
}

func (r *Reader) readStream() error {
	f, err := r.expect(kindStream)
	if err != nil {
		return err
	}
	s := Stream{Owner: string(f.Bytes()), Role: string(f.Bytes()), End: f.UpTo(maxNumber)}
	s.Delivered, s.Count = f.UpTo(s.End), f.UpTo(s.End)
	if f.More() {
		s.Retained = decodeRetained(&f, s.End)
	}
	if !f.Complete() || r.Find(s.Owner) == nil {
		return damaged("stream %d is malformed", len(r.Streams))
	}
	r.Streams = append(r.Streams, s)
	return nil
}

// Visitor takes what follows a manifest. It may change a message, but not keep it.
type Visitor struct {
	Message func(*Message) error
	Ended   func(Ended) error
}

// Scan is Visit for one that needs no endings.
func (r *Reader) Scan(visit func(*Message) error) error {
	return r.Visit(Visitor{Message: visit, Ended: func(Ended) error { return nil }})
}

// Visit passes on each message and ending, and then checks that the archive is whole. It may be called once.
func (r *Reader) Visit(v Visitor) error {
	var m Message
	for {
		kind, f, err := r.record()
		switch {
		case err != nil:
			return err
		case kind == kindEnd:
			return r.checkEnd(f)
		case kind == kindEnded:
			e, ok := r.parseEnded(f)
			if !ok {
				return damaged("an ending after entry %d is malformed", r.totals.entries)
			}
			err = v.Ended(e)
		case kind == kindMessage && r.parseMessage(f, &m):
			r.totals.add(&m)
			err = v.Message(&m)
		default:
			return damaged("the record after entry %d is malformed", r.totals.entries)
		}
		if err != nil {
			return err
		}
	}
}

func (r *Reader) parseMessage(f codec.Decoder, m *Message) bool {
	m.Time, m.TTL, m.Places = int64(f.UpTo(maxNumber)), int64(f.UpTo(maxNumber+1))+codec.NoTTL, m.Places[:0]
	for n := f.UpTo(uint64(len(r.Streams))); n > 0 && !f.Failed(); n-- {
		i := int(f.UpTo(uint64(len(r.Streams) - 1)))
		read := &r.streams[i]
		p := Place{
			Stream: i, Seq: read.next + f.UpTo(maxNumber),
			Attempts: uint32(f.UpTo(math.MaxUint32)), NotBefore: int64(f.UpTo(maxNumber)),
		}
		if p.Seq >= r.Streams[i].End {
			return false
		}
		read.next = p.Seq + 1
		if !r.IsRetained(p) {
			read.count++
		}
		m.Places = append(m.Places, p)
	}
	m.Route, m.Props = f.Bytes(), f.Bytes()
	m.Body = f.Rest()
	return !f.Failed() && len(m.Places) > 0
}

func (r *Reader) checkEnd(f codec.Decoder) error {
	stated := totals{entries: f.UpTo(maxNumber), bodyBytes: f.UpTo(maxNumber)}
	failure, computed := string(f.Bytes()), r.checksum
	sum, err := r.read(4)
	switch {
	case err != nil:
		return err
	case !f.Complete() || binary.LittleEndian.Uint32(sum) != computed:
		return damaged("its checksum is wrong")
	case failure != "":
		return fmt.Errorf("%w: %s", ErrAbandoned, failure)
	case stated != r.totals:
		return damaged("it holds %d of %d entries", r.totals.entries, stated.entries)
	}
	for i, s := range r.Streams {
		if r.streams[i].count != s.Count {
			return damaged("it holds %d of the %d entries of stream %d", r.streams[i].count, s.Count, i)
		}
	}
	// Reading on also has zstd check its own sum.
	if _, err := r.in.ReadByte(); err == nil {
		return damaged("there is more after its end")
	} else if !errors.Is(err, io.EOF) {
		return r.explain(err)
	}
	return nil
}

func (r *Reader) expect(want recordKind) (codec.Decoder, error) {
	kind, f, err := r.record()
	if err == nil && kind != want {
		err = damaged("a record of kind %d is where one of kind %d belongs", kind, want)
	}
	return f, err
}

// record returns the next one, whose payload is valid until the next read.
func (r *Reader) record() (recordKind, codec.Decoder, error) {
	r.head = r.head[:0]
	for len(r.head) < 2 || r.head[len(r.head)-1] >= 0x80 && len(r.head) <= binary.MaxVarintLen32 {
		b, err := r.in.ReadByte()
		if err != nil {
			return 0, codec.Decoder{}, r.explain(err)
		}
		r.head = append(r.head, b)
	}
	r.checksum = crc32.Update(r.checksum, checksums, r.head)
	kind, length := recordKind(r.head[0]), codec.NewDecoder(r.head[1:])
	size := length.UpTo(maxRecord)
	if kind >= kindLimit || !length.Complete() {
		return 0, codec.Decoder{}, damaged("a record has an unknown kind or an impossible length")
	}
	payload, err := r.read(int(size))
	return kind, codec.NewDecoder(payload), err
}

func (r *Reader) read(size int) ([]byte, error) {
	r.payload = r.payload[:0]
	for have := 0; have < size; have = len(r.payload) {
		step := min(size-have, max(have, readStep))
		r.payload = slices.Grow(r.payload, step)[:have+step]
		if _, err := io.ReadFull(r.in, r.payload[have:]); err != nil {
			return nil, r.explain(err)
		}
	}
	r.checksum = crc32.Update(r.checksum, checksums, r.payload)
	return r.payload, nil
}

// explain says what an error of the decompressor means.
func (r *Reader) explain(err error) error {
	switch {
	case r.source.err != nil:
		return fmt.Errorf("%w: %w", ErrTruncated, r.source.err)
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return ErrTruncated
	}
	return damaged("%v", err)
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}

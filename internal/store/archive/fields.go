package archive

import "encoding/binary"

func appendNumbers(b []byte, values ...uint64) []byte {
	for _, v := range values {
		b = binary.AppendUvarint(b, v)
	}
	return b
}

func appendString[T string | []byte](b []byte, s T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

// fields consumes a payload. Once it is bad it yields zeros.
type fields struct {
	rest []byte
	bad  bool
}

// number reads one that may be at most limit.
func (f *fields) number(limit uint64) uint64 {
	v, n := binary.Uvarint(f.rest)
	if f.bad = f.bad || n <= 0 || v > limit; f.bad {
		return 0
	}
	f.rest = f.rest[n:]
	return v
}

func (f *fields) bytes() (b []byte) {
	n := f.number(maxRecord)
	if f.bad = f.bad || n > uint64(len(f.rest)); !f.bad {
		b, f.rest = f.rest[:n:n], f.rest[n:]
	}
	return b
}

// complete tells whether the payload held exactly what was read.
func (f *fields) complete() bool { return !f.bad && len(f.rest) == 0 }

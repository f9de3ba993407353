package amqp10

import (
	"encoding/binary"
	"math"
)

// Each Append function adds a value to b in its shortest encoding.

// Text is what a string, symbol or binary can be appended from.
type Text interface{ ~string | ~[]byte }

// AppendValue appends a value as it was read.
func AppendValue(b []byte, v Value) []byte { return append(append(b, v.format()), v.data...) }

// AppendNull appends null.
func AppendNull(b []byte) []byte { return append(b, codeNull) }

// AppendBool appends a boolean.
func AppendBool(b []byte, v bool) []byte {
	if v {
		return append(b, codeTrue)
	}
	return append(b, codeFalse)
}

// AppendUbyte appends a ubyte.
func AppendUbyte(b []byte, v uint8) []byte { return append(b, codeUbyte, v) }

// AppendUshort appends a ushort.
func AppendUshort(b []byte, v uint16) []byte { return append(b, codeUshort, byte(v>>8), byte(v)) }

// AppendUint appends a uint.
func AppendUint(b []byte, v uint32) []byte {
	switch {
	case v == 0:
		return append(b, codeUint0)
	case v <= math.MaxUint8:
		return append(b, codeSmallUint, byte(v))
	}
	return append(b, codeUint, byte(v>>24), byte(v>>16), byte(v>>8), byte(v))
}

// AppendUlong appends a ulong.
func AppendUlong(b []byte, v uint64) []byte {
	switch {
	case v == 0:
		return append(b, codeUlong0)
	case v <= math.MaxUint8:
		return append(b, codeSmallUlong, byte(v))
	}
	return binary.BigEndian.AppendUint64(append(b, codeUlong), v)
}

// AppendByte appends a byte, which is signed.
func AppendByte(b []byte, v int8) []byte { return append(b, codeByte, byte(v)) }

// AppendShort appends a short.
func AppendShort(b []byte, v int16) []byte { return append(b, codeShort, byte(v>>8), byte(v)) }

// AppendInt appends an int.
func AppendInt(b []byte, v int32) []byte {
	if v == int32(int8(v)) {
		return append(b, codeSmallInt, byte(v))
	}
	return binary.BigEndian.AppendUint32(append(b, codeInt), uint32(v))
}

// AppendLong appends a long.
func AppendLong(b []byte, v int64) []byte {
	if v == int64(int8(v)) {
		return append(b, codeSmallLong, byte(v))
	}
	return binary.BigEndian.AppendUint64(append(b, codeLong), uint64(v))
}

// AppendFloat appends a float.
func AppendFloat(b []byte, v float32) []byte {
	return binary.BigEndian.AppendUint32(append(b, codeFloat), math.Float32bits(v))
}

// AppendDouble appends a double.
func AppendDouble(b []byte, v float64) []byte {
	return binary.BigEndian.AppendUint64(append(b, codeDouble), math.Float64bits(v))
}

// AppendTimestamp appends a timestamp, given in milliseconds since 1970.
func AppendTimestamp(b []byte, milliseconds int64) []byte {
	return binary.BigEndian.AppendUint64(append(b, codeTimestamp), uint64(milliseconds))
}

// AppendUUID appends a UUID.
func AppendUUID(b []byte, v [16]byte) []byte { return append(append(b, codeUUID), v[:]...) }

// AppendBinary appends a binary.
func AppendBinary[T Text](b []byte, v T) []byte { return append(AppendBinaryHead(b, len(v)), v...) }

// AppendBinaryHead appends the start of a binary. The caller appends its size bytes.
func AppendBinaryHead(b []byte, size int) []byte { return appendSize(b, codeBinary8, size) }

// AppendString appends a string.
func AppendString[T Text](b []byte, v T) []byte {
	return append(appendSize(b, codeString8, len(v)), v...)
}

// AppendSymbol appends a symbol.
func AppendSymbol[T Text](b []byte, v T) []byte {
	return append(appendSize(b, codeSymbol8, len(v)), v...)
}

func appendSize(b []byte, code byte, size int) []byte {
	if size <= math.MaxUint8 {
		return append(b, code, byte(size))
	}
	return binary.BigEndian.AppendUint32(append(b, code|wide), uint32(size))
}

// AppendDescriptor makes the value that is appended next a described one.
func AppendDescriptor(b []byte, d Descriptor) []byte {
	return AppendUlong(append(b, codeDescribed), uint64(d))
}

// AppendDescriptorName is AppendDescriptor for a descriptor that is a symbol.
func AppendDescriptorName(b []byte, name string) []byte {
	return AppendSymbol(append(b, codeDescribed), name)
}

// BeginList starts a list. The caller appends its elements, and passes start to EndElements.
func BeginList(b []byte) (out []byte, start int) { return append(b, codeList8, 0, 0), len(b) }

// BeginMap is BeginList for a map, whose elements are its keys and values in turn.
func BeginMap(b []byte) (out []byte, start int) { return append(b, codeMap8, 0, 0), len(b) }

// EndElements ends the list or map that was begun at start. A map counts two for each entry.
// Elements of more than 254 bytes in all are moved, to make room for a wider size.
func EndElements(b []byte, start, count int) []byte {
	const narrowHead, wideHead = 3, 9
	size := len(b) - start - narrowHead
	switch {
	case count == 0 && b[start] == codeList8:
		return append(b[:start], codeList0)
	case size < math.MaxUint8:
		b[start+1], b[start+2] = byte(size+1), byte(count)
		return b
	}
	b = append(b, make([]byte, wideHead-narrowHead)...)
	copy(b[start+wideHead:], b[start+narrowHead:])
	b[start] |= wide
	binary.BigEndian.PutUint32(b[start+1:], uint32(size+4))
	binary.BigEndian.PutUint32(b[start+5:], uint32(count))
	return b
}

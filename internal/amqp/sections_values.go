package amqp

import (
	"bytes"
	"encoding/hex"
	"math"
	"unicode/utf8"

	"github.com/stowmq/stowmq/internal/amqp10"
)

// This file converts single values between the two protocols.

// maxScannedString is the longest long string that is checked for being text. Longer ones
// become binaries, as in RabbitMQ.
const maxScannedString = 4096

var kindOfInteger = [...]Kind{
	amqp10.Ubyte: KindUint8, amqp10.Ushort: KindUint16, amqp10.Uint: KindUint32, amqp10.Ulong: KindInt64,
	amqp10.Byte: KindInt8, amqp10.Short: KindInt16, amqp10.Int: KindInt32, amqp10.Long: KindInt64,
}

// DecodeValue10 returns a value of AMQP 1.0 as a field value, and false if 0-9-1 cannot
// express it or it would not fit a frame.
func DecodeValue10(v amqp10.Value) (Value, bool) {
	wire := appendFieldValue(nil, v, 1)
	return Value{string(wire)}, len(wire) > 0 && len(wire) <= maxConvertedHeaders
}

// appendFieldValue appends a value of AMQP 1.0 that depth tables and arrays enclose. It appends
// nothing for one that 0-9-1 cannot express, and stops adding elements past maxConvertedHeaders.
func appendFieldValue(dst []byte, v amqp10.Value, depth int) []byte {
	t := v.Type()
	if isInteger(t) {
		n, isUnsigned := v.Uint()
		if !isUnsigned {
			signed, _ := v.Int()
			n = uint64(signed)
		}
		return appendFixed(dst, kindOfInteger[t], n)
	}
	if t >= amqp10.List && depth == MaxNesting {
		return dst
	}
	text, _ := v.Bytes()
	switch t {
	case amqp10.Null:
		return append(dst, byte(KindVoid))
	case amqp10.Bool:
		b, _ := v.Bool()
		return appendFixed(dst, KindBool, uint64(bit(b)))
	case amqp10.Float:
		f, _ := v.Float()
		return appendFixed(dst, KindFloat32, uint64(math.Float32bits(float32(f))))
	case amqp10.Double:
		f, _ := v.Float()
		return appendFixed(dst, KindFloat64, math.Float64bits(f))
	case amqp10.Timestamp:
		milliseconds, _ := v.Timestamp()
		return appendFixed(dst, KindTimestamp, uint64(milliseconds/1000))
	case amqp10.Char:
		c, _ := v.Char()
		return appendLongString(append(dst, byte(KindString)), string(c))
	case amqp10.UUID:
		dst, start := beginSized(append(dst, byte(KindString)))
		return endSized(appendURN(dst, text), start)
	case amqp10.Binary, amqp10.String, amqp10.Symbol:
		return appendLongString(append(dst, byte(KindString)), text)
	case amqp10.Described:
		_, inner, _ := v.Described()
		return appendFieldValue(dst, inner, depth+1)
	case amqp10.List, amqp10.Array:
		dst, start := beginSized(append(dst, byte(KindArray)))
		for items := v.Elements(); items.More() && len(dst) <= maxConvertedHeaders; {
			dst = appendFieldValue(dst, items.Next(), depth+1)
		}
		return endSized(dst, start)
	case amqp10.Map:
		dst, start := beginSized(append(dst, byte(KindTable)))
		for entries := v.Elements(); entries.More() && len(dst) <= maxConvertedHeaders; {
			name, isText := entries.Next().Text()
			named := appendShortString(dst, name)
			whole := appendFieldValue(named, entries.Next(), depth+1)
			if isText && len(name) <= MaxShortString && len(whole) > len(named) {
				dst = whole
			}
		}
		return endSized(dst, start)
	}
	return dst
}

// AppendValue10 appends a valid field value as a value of AMQP 1.0.
func AppendValue10(dst []byte, v RawValue) []byte {
	n, _ := v.Int()
	f, _ := v.Float()
	text, _ := v.Bytes()
	switch v.Kind() {
	case KindBool:
		b, _ := v.Bool()
		return amqp10.AppendBool(dst, b)
	case KindInt8:
		return amqp10.AppendByte(dst, int8(n))
	case KindUint8:
		return amqp10.AppendUbyte(dst, uint8(n))
	case KindInt16, KindInt16Alt:
		return amqp10.AppendShort(dst, int16(n))
	case KindUint16:
		return amqp10.AppendUshort(dst, uint16(n))
	case KindInt32:
		return amqp10.AppendInt(dst, int32(n))
	case KindUint32:
		return amqp10.AppendUint(dst, uint32(n))
	case KindInt64, KindInt64Alt:
		return amqp10.AppendLong(dst, n)
	case KindFloat32:
		return amqp10.AppendFloat(dst, float32(f))
	case KindFloat64:
		return amqp10.AppendDouble(dst, f)
	case KindDecimal:
		scale, digits, _ := v.Decimal()
		return amqp10.AppendDouble(dst, float64(digits)/math.Pow10(int(scale)))
	case KindTimestamp:
		seconds, _ := v.Timestamp()
		return amqp10.AppendTimestamp(dst, int64(seconds)*1000)
	case KindString:
		if len(text) <= maxScannedString && utf8.Valid(text) && bytes.IndexByte(text, 0) < 0 {
			return amqp10.AppendString(dst, text)
		}
		return amqp10.AppendBinary(dst, text)
	case KindBytes:
		return amqp10.AppendBinary(dst, text)
	case KindArray:
		return appendList(dst, v[sizedPrefix:])
	case KindTable:
		return appendMap(dst, RawTable(v[sizedPrefix:]))
	}
	return amqp10.AppendNull(dst)
}

func appendList(dst, items []byte) []byte {
	dst, start := amqp10.BeginList(dst)
	count := 0
	for size := valueSize(items); size > 0; size = valueSize(items) {
		dst, items = AppendValue10(dst, items[:size]), items[size:]
		count++
	}
	return amqp10.EndElements(dst, start, count)
}

func appendMap(dst []byte, t RawTable) []byte {
	dst, start := amqp10.BeginMap(dst)
	count := 0
	for name, value, rest := t.cut(); value != nil; name, value, rest = rest.cut() {
		dst = AppendValue10(amqp10.AppendSymbol(dst, name), value)
		count += 2
	}
	return amqp10.EndElements(dst, start, count)
}

const (
	urnPrefix = "urn:uuid:"
	urnSize   = len(urnPrefix) + 36
)

// uuidGroups is how many bytes stand between the hyphens of a UUID.
var uuidGroups = [...]int{4, 2, 2, 2, 6}

func appendURN(dst, uuid []byte) []byte {
	dst = append(dst, urnPrefix...)
	for i, size := range uuidGroups {
		if i > 0 {
			dst = append(dst, '-')
		}
		dst, uuid = hex.AppendEncode(dst, uuid[:size]), uuid[size:]
	}
	return dst
}

func parseURN(text []byte) (uuid [16]byte, ok bool) {
	if len(text) != urnSize || string(text[:len(urnPrefix)]) != urnPrefix {
		return uuid, false
	}
	text = text[len(urnPrefix):]
	at := 0
	for _, size := range uuidGroups {
		_, err := hex.Decode(uuid[at:], text[:2*size])
		at += size
		text, ok = bytes.CutPrefix(text[2*size:], []byte("-"))
		if err != nil || !ok && at < len(uuid) {
			return uuid, false
		}
	}
	return uuid, true
}

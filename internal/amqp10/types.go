// Package amqp10 is the wire format of AMQP 1.0: its type system, frames and performatives. It
// serves the broker and its clients alike, and keeps no state.
//
// Nothing that is read is copied. A Value, and each slice or Value in a performative, points into
// the input and is valid for as long as that is. Reading a value takes constant time and allocates
// nothing, since a list, map or array is only opened on request. Bad input yields an *Error, never
// a panic.
package amqp10

// The limits on what is read. A list, map or array also cannot count more elements than it has bytes.
const (
	// maxDepth is how deep lists, maps, arrays and described values may nest.
	maxDepth = 32
	// maxEmptyElements is how many elements an array may have if they take no bytes, as nulls do.
	// All the arrays in a value together may have as many, and one more for each byte of the value.
	maxEmptyElements = 255
)

// Type is a type of AMQP 1.0, whichever of its encodings was used.
type Type uint8

// The types. Described is any value that has a descriptor.
const (
	invalid Type = iota
	Null
	Bool
	Ubyte
	Ushort
	Uint
	Ulong
	Byte
	Short
	Int
	Long
	Float
	Double
	Decimal32
	Decimal64
	Decimal128
	Char
	Timestamp
	UUID
	Binary
	String
	Symbol
	List
	Map
	Array
	Described
)

var typeNames = [...]string{
	"invalid", "null", "boolean", "ubyte", "ushort", "uint", "ulong", "byte", "short", "int", "long",
	"float", "double", "decimal32", "decimal64", "decimal128", "char", "timestamp", "uuid", "binary",
	"string", "symbol", "list", "map", "array", "described",
}

// String returns the type's name in the specification.
func (t Type) String() string { return typeNames[t] }

// The format codes. The upper four bits of each say how wide its data, or the size of its data, is.
const (
	codeDescribed  = 0x00
	codeNull       = 0x40
	codeTrue       = 0x41
	codeFalse      = 0x42
	codeUint0      = 0x43
	codeUlong0     = 0x44
	codeList0      = 0x45
	codeUbyte      = 0x50
	codeByte       = 0x51
	codeSmallUint  = 0x52
	codeSmallUlong = 0x53
	codeSmallInt   = 0x54
	codeSmallLong  = 0x55
	codeBool       = 0x56
	codeUshort     = 0x60
	codeShort      = 0x61
	codeUint       = 0x70
	codeInt        = 0x71
	codeFloat      = 0x72
	codeChar       = 0x73
	codeDecimal32  = 0x74
	codeUlong      = 0x80
	codeLong       = 0x81
	codeDouble     = 0x82
	codeTimestamp  = 0x83
	codeDecimal64  = 0x84
	codeDecimal128 = 0x94
	codeUUID       = 0x98
	codeBinary8    = 0xa0
	codeString8    = 0xa1
	codeSymbol8    = 0xa3
	codeBinary32   = 0xb0
	codeString32   = 0xb1
	codeSymbol32   = 0xb3
	codeList8      = 0xc0
	codeMap8       = 0xc1
	codeList32     = 0xd0
	codeMap32      = 0xd1
	codeArray8     = 0xe0
	codeArray32    = 0xf0

	// wide is the bit that turns a code with a size of one byte into that with a size of four.
	wide = 0x10
)

var typeOfCode = [256]Type{
	codeDescribed: Described, codeNull: Null,
	codeTrue: Bool, codeFalse: Bool, codeBool: Bool,
	codeUbyte: Ubyte, codeUshort: Ushort,
	codeUint0: Uint, codeSmallUint: Uint, codeUint: Uint,
	codeUlong0: Ulong, codeSmallUlong: Ulong, codeUlong: Ulong,
	codeByte: Byte, codeShort: Short,
	codeSmallInt: Int, codeInt: Int, codeSmallLong: Long, codeLong: Long,
	codeFloat: Float, codeDouble: Double,
	codeDecimal32: Decimal32, codeDecimal64: Decimal64, codeDecimal128: Decimal128,
	codeChar: Char, codeTimestamp: Timestamp, codeUUID: UUID,
	codeBinary8: Binary, codeBinary32: Binary,
	codeString8: String, codeString32: String,
	codeSymbol8: Symbol, codeSymbol32: Symbol,
	codeList0: List, codeList8: List, codeList32: List,
	codeMap8: Map, codeMap32: Map,
	codeArray8: Array, codeArray32: Array,
}

// fixedWidth gives the bytes that follow a code below codeBinary8, by its upper four bits.
var fixedWidth = [16]uint8{0x5: 1, 0x6: 2, 0x7: 4, 0x8: 8, 0x9: 16}

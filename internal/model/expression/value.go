package expression

import (
	"bytes"
	"cmp"
	"math"
	"math/bits"

	"github.com/stowmq/stowmq/internal/amqp10"
)

type kind uint8

const (
	// unknown is SQL's null: what is absent, and the result of what makes no sense.
	unknown kind = iota
	boolean
	integer
	float
	// text is a string, symbol, binary or UUID.
	text
	// opaque is a list, map, array or decimal, which equals nothing.
	opaque
)

// value is the result of a term. An integer has a sign and a magnitude, so that a long and a ulong are both exact.
type value struct {
	kind      kind
	truth     bool
	negative  bool
	magnitude uint64
	float     float64
	text      []byte
}

func booleanOf(truth bool) value { return value{kind: boolean, truth: truth} }

func integerOf(negative bool, magnitude uint64) value {
	return value{kind: integer, negative: negative && magnitude != 0, magnitude: magnitude}
}

func signedOf(n int64) value {
	if n < 0 {
		return integerOf(true, -uint64(n))
	}
	return integerOf(false, uint64(n))
}

func floatOf(f float64) value {
	if math.IsNaN(f) {
		return value{}
	}
	return value{kind: float, float: f}
}

func valueOf(v amqp10.Value) value {
	switch v.Type() {
	case amqp10.Null:
		return value{}
	case amqp10.Bool:
		truth, _ := v.Bool()
		return booleanOf(truth)
	case amqp10.Ubyte, amqp10.Ushort, amqp10.Uint, amqp10.Ulong:
		n, _ := v.Uint()
		return integerOf(false, n)
	case amqp10.Byte, amqp10.Short, amqp10.Int, amqp10.Long:
		n, _ := v.Int()
		return signedOf(n)
	case amqp10.Timestamp:
		milliseconds, _ := v.Timestamp()
		return signedOf(milliseconds)
	case amqp10.Char:
		c, _ := v.Char()
		return signedOf(int64(c))
	case amqp10.Float, amqp10.Double:
		f, _ := v.Float()
		return floatOf(f)
	case amqp10.String, amqp10.Symbol, amqp10.Binary, amqp10.UUID:
		b, _ := v.Bytes()
		return value{kind: text, text: b}
	}
	return value{kind: opaque}
}

func (v value) is(truth bool) bool { return v.kind == boolean && v.truth == truth }

func (v value) isNumber() bool { return v.kind == integer || v.kind == float }

func (v value) asFloat() float64 {
	switch {
	case v.kind == float:
		return v.float
	case v.negative:
		return -float64(v.magnitude)
	}
	return float64(v.magnitude)
}

// compare orders two numbers or two texts.
func compare(a, b value) (order int, ok bool) {
	switch {
	case a.kind == text && b.kind == text:
		return bytes.Compare(a.text, b.text), true
	case !a.isNumber() || !b.isNumber():
		return 0, false
	case a.kind == float || b.kind == float || a.negative != b.negative:
		return cmp.Compare(a.asFloat(), b.asFloat()), true
	case a.negative:
		return cmp.Compare(b.magnitude, a.magnitude), true
	}
	return cmp.Compare(a.magnitude, b.magnitude), true
}

func equal(a, b value) bool {
	order, ok := compare(a, b)
	return ok && order == 0 || a.kind == boolean && b.is(a.truth)
}

// The arithmetic is exact for integers, and goes on in floating point where they would overflow.

func negate(v value) value {
	switch v.kind {
	case integer:
		return integerOf(!v.negative, v.magnitude)
	case float:
		return floatOf(-v.float)
	}
	return value{}
}

func add(a, b value) value {
	if !a.isNumber() || !b.isNumber() {
		return value{}
	}
	if a.kind == integer && b.kind == integer {
		if a.magnitude < b.magnitude {
			a, b = b, a
		}
		if a.negative != b.negative {
			return integerOf(a.negative, a.magnitude-b.magnitude)
		}
		if sum, carry := bits.Add64(a.magnitude, b.magnitude, 0); carry == 0 {
			return integerOf(a.negative, sum)
		}
	}
	return floatOf(a.asFloat() + b.asFloat())
}

func subtract(a, b value) value { return add(a, negate(b)) }

func multiply(a, b value) value {
	if !a.isNumber() || !b.isNumber() {
		return value{}
	}
	if high, low := bits.Mul64(a.magnitude, b.magnitude); a.kind == integer && b.kind == integer && high == 0 {
		return integerOf(a.negative != b.negative, low)
	}
	return floatOf(a.asFloat() * b.asFloat())
}

// divide does not round, as in RabbitMQ: 7 / 2 is 3.5.
func divide(a, b value) value {
	if !a.isNumber() || !b.isNumber() || b.asFloat() == 0 {
		return value{}
	}
	return floatOf(a.asFloat() / b.asFloat())
}

func remainder(a, b value) value {
	if a.kind != integer || b.kind != integer || b.magnitude == 0 {
		return value{}
	}
	return integerOf(a.negative, a.magnitude%b.magnitude)
}

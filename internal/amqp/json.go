package amqp

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// MarshalJSON writes t as RabbitMQ's HTTP API does: an object with sorted keys
// and no type tags. An empty table is {}.
func (t Table) MarshalJSON() ([]byte, error) { return TableValue(t).MarshalJSON() }

// MarshalJSON writes v without its type tag. Timestamps and decimals become
// numbers; void, NaN and the infinities become null.
func (v Value) MarshalJSON() ([]byte, error) { return appendJSON(nil, v.raw()), nil }

func appendJSON(dst []byte, v RawValue) []byte {
	if n, ok := v.Int(); ok {
		return strconv.AppendInt(dst, n, 10)
	}
	if b, ok := v.Bool(); ok {
		return strconv.AppendBool(dst, b)
	}
	if seconds, ok := v.Timestamp(); ok {
		return strconv.AppendUint(dst, seconds, 10)
	}
	if scale, digits, ok := v.Decimal(); ok {
		return append(dst, formatDecimal(scale, digits)...)
	}
	if f, ok := v.Float(); ok && finite(f) {
		text := strconv.FormatFloat(f, 'g', -1, 64)
		if !strings.ContainsAny(text, ".e") {
			text += ".0" // so that it is read back as a double
		}
		return append(dst, text...)
	}
	if text, ok := v.Bytes(); ok {
		return appendJSONString(dst, text)
	}
	if table, ok := v.Table(); ok {
		dst = append(dst, '{')
		for _, f := range sortedEntries(table) {
			dst = append(appendJSONString(dst, f.name), ':')
			dst = append(appendJSON(dst, f.value), ',')
		}
		return append(bytes.TrimSuffix(dst, []byte(",")), '}')
	}
	if v.Kind() == KindArray {
		dst = append(dst, '[')
		for item := range v.Items() {
			dst = append(appendJSON(dst, item), ',')
		}
		return append(bytes.TrimSuffix(dst, []byte(",")), ']')
	}
	return append(dst, "null"...)
}

func finite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

func appendJSONString(dst, text []byte) []byte {
	s := string(text)
	if !utf8.ValidString(s) {
		s = "Not UTF-8, base64 is: " + base64.StdEncoding.EncodeToString(text)
	}
	buf := bytes.NewBuffer(dst)
	encoder := json.NewEncoder(buf)
	encoder.SetEscapeHTML(false) // an enclosing encoder applies its own setting
	_ = encoder.Encode(s)        // a string always encodes, and a Buffer never fails
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
}

// UnmarshalJSON reads an object as RabbitMQ's HTTP API does, into fields sorted
// by name. It takes null, and the [] of old definition files, as empty.
func (t *Table) UnmarshalJSON(data []byte) error {
	v, err := valueFromJSON(data, 0)
	if err != nil {
		return err
	}
	table, ok := v.Table()
	if !ok && v.Kind() != KindVoid && v != Array() {
		return errors.New("a field table must be a JSON object")
	}
	*t = table
	return nil
}

// UnmarshalJSON reads whole numbers as long, other numbers as double, strings
// as longstr and null as void.
func (v *Value) UnmarshalJSON(data []byte) (err error) {
	*v, err = valueFromJSON(data, 1)
	return err
}

// valueFromJSON reads a value that depth levels enclose.
func valueFromJSON(data []byte, depth int) (Value, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return Value{}, fmt.Errorf("field value: %w", err)
	}
	wire, err := appendJSONTree(nil, tree, depth)
	return Value{string(wire)}, err
}

// appendJSONTree encodes what encoding/json decoded.
func appendJSONTree(dst []byte, tree any, depth int) (_ []byte, err error) {
	switch node := tree.(type) {
	case bool:
		return appendFixed(dst, KindBool, uint64(bit(node))), nil
	case string:
		return appendLongString(append(dst, byte(KindString)), node), nil
	case json.Number:
		return appendJSONNumber(dst, node)
	case []any:
		if depth == MaxNesting {
			return nil, errTooDeep()
		}
		dst, start := beginSized(append(dst, byte(KindArray)))
		for _, item := range node {
			dst, err = appendJSONTree(dst, item, depth+1)
			if err != nil {
				return nil, err
			}
		}
		return endSized(dst, start), nil
	case map[string]any:
		if depth == MaxNesting {
			return nil, errTooDeep()
		}
		dst, start := beginSized(append(dst, byte(KindTable)))
		for _, name := range slices.Sorted(maps.Keys(node)) {
			if len(name) > MaxShortString {
				return nil, fmt.Errorf("field name %.32q... is longer than %d bytes", name, MaxShortString)
			}
			dst, err = appendJSONTree(appendShortString(dst, name), node[name], depth+1)
			if err != nil {
				return nil, err
			}
		}
		return endSized(dst, start), nil
	default:
		return append(dst, byte(KindVoid)), nil
	}
}

func appendJSONNumber(dst []byte, number json.Number) ([]byte, error) {
	if n, err := number.Int64(); err == nil {
		return appendFixed(dst, KindInt64, uint64(n)), nil
	}
	f, err := number.Float64()
	if err != nil {
		return nil, fmt.Errorf("number %.32s is out of range", number)
	}
	// Some encoders write a large double with neither point nor exponent. Any other whole number would be rounded.
	if text := string(number); !strings.ContainsAny(text, ".eE") && text != strconv.FormatFloat(f, 'f', -1, 64) && text != strconv.FormatFloat(f, 'f', 0, 64) {
		return nil, fmt.Errorf("integer %.32s does not fit the signed 64 bits of a field, so send it as a string", number)
	}
	return appendFixed(dst, KindFloat64, math.Float64bits(f)), nil
}

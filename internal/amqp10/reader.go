package amqp10

import "encoding/binary"

var (
	errTruncated  = Errorf(DecodeError, "a value is longer than what holds it")
	errFormatCode = Errorf(DecodeError, "a value has an unknown format code")
	errDescriptor = Errorf(DecodeError, "a descriptor is neither a ulong nor a symbol")
	errDepth      = Errorf(DecodeError, "values nest deeper than %d levels", maxDepth)
	errCount      = Errorf(DecodeError, "the count of a list, map or array does not fit its size")
	errEmpties    = Errorf(DecodeError, "an array has more than %d elements that take no bytes", maxEmptyElements)
	errAllEmpties = Errorf(DecodeError, "the arrays in a value have too many elements that take no bytes: %d, and one for each byte of the value, at most", maxEmptyElements)
	errOddMap     = Errorf(DecodeError, "a map has a key without a value")
	errNoElements = Errorf(DecodeError, "a list, map or array was expected")
)

// Reader yields consecutive values: those of a buffer, or the elements of a list, map or array.
// Its first error ends it, so a caller may read on and ask Err once.
type Reader struct {
	rest []byte
	err  *Error
	left int32 // of the elements, or toTheEnd
	code byte  // that the elements of an array share, and otherwise zero
}

const toTheEnd = -1

// NewReader reads the values that lie one after another in b.
func NewReader(b []byte) Reader { return Reader{rest: b, left: toTheEnd} }

// More reports whether Next has another value.
func (r *Reader) More() bool { return r.left > 0 || r.left == toTheEnd && len(r.rest) > 0 }

// Len returns how many elements are left. A map has two for each entry.
func (r *Reader) Len() int { return max(int(r.left), 0) }

// Rest returns the bytes that have not been read.
func (r *Reader) Rest() []byte { return r.rest }

// Err returns the error that has ended the reader, if any.
func (r *Reader) Err() error {
	if r.err == nil {
		return nil
	}
	return r.err
}

// Next returns the next value. After the last it returns nulls, which is what the fields that a
// list leaves out are.
func (r *Reader) Next() Value {
	if !r.More() {
		return Value{}
	}
	code, b := r.code, r.rest
	if code == 0 {
		if len(b) == 0 {
			return r.fail(errCount)
		}
		code, b = b[0], b[1:]
	}
	n, err := measure(code, b)
	if err != nil {
		return r.fail(err)
	}
	if r.left > 0 {
		r.left--
	}
	r.rest = b[n:]
	return Value{data: b[:n:n], code: code ^ codeNull}
}

func (r *Reader) fail(err *Error) Value {
	if r.err == nil {
		r.err = err
	}
	r.left = 0
	return Value{}
}

// measure returns how many bytes of b belong to the value whose format code came before b.
func measure(code byte, b []byte) (int, *Error) {
	if code == codeDescribed {
		return measureDescribed(b)
	}
	var n uint64
	switch {
	case typeOfCode[code] == invalid:
		return 0, errFormatCode
	case code < codeBinary8:
		n = uint64(fixedWidth[code>>4])
	case code&wide == 0 && len(b) >= 1:
		n = 1 + uint64(b[0])
	case code&wide != 0 && len(b) >= 4:
		n = 4 + uint64(binary.BigEndian.Uint32(b))
	default:
		return 0, errTruncated
	}
	if n > uint64(len(b)) {
		return 0, errTruncated
	}
	return int(n), nil
}

func measureDescribed(b []byte) (int, *Error) {
	code, start, err := skipDescriptors(b)
	if err != nil {
		return 0, err
	}
	n, err := measure(code, b[start:])
	return start + n, err
}

// skipDescriptors passes the descriptors that b begins with. It returns the format code that follows
// them, and where the data of that code starts.
func skipDescriptors(b []byte) (code byte, start int, err *Error) {
	for range maxDepth {
		if start == len(b) {
			return 0, 0, errTruncated
		}
		if t := typeOfCode[b[start]]; t != Ulong && t != Symbol {
			return 0, 0, errDescriptor
		}
		n, err := measure(b[start], b[start+1:])
		if err != nil {
			return 0, 0, err
		}
		start += 1 + n
		if start == len(b) {
			return 0, 0, errTruncated
		}
		code = b[start]
		start++
		if code != codeDescribed {
			return code, start, nil
		}
	}
	return 0, 0, errDepth
}

// Elements reads a list, an array, or a map as its keys and values in turn. A null has none, and
// any other value gives a reader that has failed. The elements of an array come without the
// descriptor that they may share.
func (v Value) Elements() Reader {
	code := v.format()
	if code == codeNull || code == codeList0 {
		return Reader{}
	}
	if code < codeList8 {
		return Reader{err: errNoElements}
	}
	var count uint32
	b := v.data
	switch {
	case code&wide == 0 && len(b) >= 2:
		count, b = uint32(b[1]), b[2:]
	case code&wide != 0 && len(b) >= 8:
		count, b = binary.BigEndian.Uint32(b[4:]), b[8:]
	default:
		return Reader{err: errCount}
	}
	switch {
	case code >= codeArray8:
		return arrayElements(count, b)
	case uint64(count) > uint64(len(b)) || int32(count) < 0:
		return Reader{err: errCount}
	case typeOfCode[code] == Map && count%2 != 0:
		return Reader{err: errOddMap}
	}
	return Reader{rest: b, left: int32(count)}
}

func arrayElements(count uint32, b []byte) Reader {
	if len(b) == 0 {
		// Some clients leave out the constructor of an empty array.
		if count == 0 {
			return Reader{}
		}
		return Reader{err: errCount}
	}
	code, b := b[0], b[1:]
	if code == codeDescribed {
		inner, start, err := skipDescriptors(b)
		if err != nil {
			return Reader{err: err}
		}
		code, b = inner, b[start:]
	}
	switch empty := takesNoBytes(code); {
	case typeOfCode[code] == invalid:
		return Reader{err: errFormatCode}
	case empty && count > maxEmptyElements:
		return Reader{err: errEmpties}
	case !empty && (uint64(count) > uint64(len(b)) || int32(count) < 0):
		return Reader{err: errCount}
	}
	return Reader{rest: b, left: int32(count), code: code}
}

// Validate checks all that v holds, in time linear in its size. Whoever walks a value by recursion
// validates it first, since only this limits the depth and the total of elements that take no bytes.
func (v Value) Validate() error {
	err := v.validate()
	if err != nil {
		return err
	}
	return nil
}

func (v Value) validate() *Error {
	// Three bytes make an array of 255 nulls. With a limit for each array alone, 128 KiB
	// of those would have eleven million elements for every walk to visit.
	check := validation{emptiesLeft: maxEmptyElements + v.Size()}
	return check.walk(v, maxDepth)
}

// validation is one walk over a value.
type validation struct {
	// emptiesLeft is how many more elements that take no bytes its arrays may have.
	emptiesLeft int
}

func (c *validation) walk(v Value, depth int) *Error {
	t := v.Type()
	switch {
	case t < List:
		return nil
	case depth == 0:
		return errDepth
	case t == Described:
		_, inner, _ := v.Described()
		return c.walk(inner, depth-1)
	}
	elements := v.Elements()
	if t == Array && takesNoBytes(elements.code) {
		c.emptiesLeft -= elements.Len()
		if c.emptiesLeft < 0 {
			return errAllEmpties
		}
	}
	for elements.More() {
		err := c.walk(elements.Next(), depth-1)
		if err != nil {
			return err
		}
	}
	if elements.err == nil && len(elements.rest) > 0 {
		return errCount
	}
	return elements.err
}

// takesNoBytes tells whether a format code is all there is to its value, as for null and true.
func takesNoBytes(code byte) bool { return code < codeUbyte }

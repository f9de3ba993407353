package amqp10

import (
	"encoding/binary"
	"math"
)

// AppendStrings appends an array of strings.
func AppendStrings[T Text](b []byte, texts []T) []byte {
	start := len(b)
	b = append(b, codeArray8, 0, 0, codeString32)
	for _, text := range texts {
		b = append(binary.BigEndian.AppendUint32(b, uint32(len(text))), text...)
	}
	return EndElements(b, start, len(texts))
}

// AppendMaps appends an array of maps.
func AppendMaps(b []byte, maps []Value) []byte {
	start := len(b)
	b = append(b, codeArray8, 0, 0, codeMap32)
	for _, m := range maps {
		entries := m.Elements()
		b = binary.BigEndian.AppendUint32(b, uint32(4+len(entries.Rest())))
		b = append(binary.BigEndian.AppendUint32(b, uint32(entries.Len())), entries.Rest()...)
	}
	return EndElements(b, start, len(maps))
}

// appendSymbols appends an array of symbols.
func appendSymbols(b []byte, symbols []string) []byte {
	code := byte(codeSymbol8)
	for _, s := range symbols {
		if len(s) > math.MaxUint8 {
			code = codeSymbol32
		}
	}
	start := len(b)
	b = append(b, codeArray8, 0, 0, code)
	for _, s := range symbols {
		if code == codeSymbol8 {
			b = append(b, byte(len(s)))
		} else {
			b = binary.BigEndian.AppendUint32(b, uint32(len(s)))
		}
		b = append(b, s...)
	}
	return EndElements(b, start, len(symbols))
}

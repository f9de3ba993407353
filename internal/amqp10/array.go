package amqp10

import "encoding/binary"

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

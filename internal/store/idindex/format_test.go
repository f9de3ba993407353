package idindex

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/store"
)

func TestTheHashIsPartOfTheFormat(t *testing.T) {
	checkValue := uint32(0xe3069283) // of CRC32C
	require.Equal(t, checkValue*0x9e3779b1, hashOf([]byte("123456789")), "another hash needs another version")
}

func FuzzTable(f *testing.F) {
	open := newOpenTable()
	open.add(&coverage{stream: new(store.Stream), header: "h"}, &batch{first: 5, end: 7, entries: []batchEntry{{1, 0}, {2, 1}}})
	_, file := encode(open, nil)
	f.Add(file, uint32(2))
	f.Fuzz(func(t *testing.T, file []byte, hash uint32) {
		// Or the checksum would keep all but the seed from the rest of the decoder.
		if len(file) >= prefixSize {
			if end := prefixSize + int(binary.LittleEndian.Uint32(file[prefixSize-4:])); end+checksumSize <= len(file) {
				file = bytes.Clone(file)
				binary.LittleEndian.PutUint32(file[end:], crc32.Checksum(file[:end], castagnoli))
			}
		}
		table, names, err := decode(bytes.NewReader(file), int64(len(file)))
		if err != nil {
			return
		}
		require.Len(t, names, len(table.spans))
		hits, _ := table.lookUp(bytes.NewReader(file), hash)
		require.LessOrEqual(t, len(hits), len(file)/entrySize)
	})
}

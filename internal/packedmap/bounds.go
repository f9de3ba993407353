package packedmap

import (
	"strings"
	"sync"
)

// boundsChunk is how many bytes of bounds share an allocation, which stays until all of them are gone.
const boundsChunk = 1024

// bounds is the chunk that is being filled. All maps share it, since a copy of one may make a single page.
var bounds struct {
	sync.Mutex
	chunk strings.Builder
}

// newBound returns a key and a suffix as the bound of a new page. By itself it would have the size of the
// keys that callers make and drop by the hundred, and each bound would keep a span of those from the system.
func newBound(key []byte, suffix string) string {
	bounds.Lock()
	defer bounds.Unlock()
	chunk, size := &bounds.chunk, len(key)+len(suffix)
	if size > chunk.Cap()-chunk.Len() {
		chunk.Reset()
		chunk.Grow(max(size, boundsChunk))
	}
	start := chunk.Len()
	chunk.Write(key)
	chunk.WriteString(suffix)
	return chunk.String()[start:]
}

package linking

import (
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/alarm"
)

const (
	// maxRemoteWindow is how many bytes a link holds before it stops reading from its source,
	// whatever the prefetch. It is high, since a broker may close a connection that is not read.
	maxRemoteWindow = 256 << 20
	// minRemoteWindow is what it may hold whatever other links do.
	minRemoteWindow = 1 << 20
	// remoteShare divides the memory watermark, for the windows of all links. Only publishing frees
	// them, which the alarm forbids, so an alarm that they raised would never end.
	remoteShare = 8
)

// remoteWindows is the memory that a node's links hold of other brokers' messages.
type remoteWindows struct {
	alarms *alarm.Monitor
	used   atomic.Int64
}

// remoteWindow is one source's part of that. It belongs to the source's lock.
type remoteWindow struct {
	all  *remoteWindows
	size int
}

// resize tells whether the source may read more. One that may not is not woken when others
// have freed theirs: it goes on as it passes on its own.
func (w *remoteWindow) resize(size int) (hasRoom bool) {
	used := w.all.used.Add(int64(size - w.size))
	w.size = size
	return size < minRemoteWindow || size < maxRemoteWindow && used < w.all.alarms.Status().MemoryLimit/remoteShare
}

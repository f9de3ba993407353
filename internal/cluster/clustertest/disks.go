package clustertest

import (
	"sync"
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

// Disks are the nodes' fake disks, by name.
type Disks map[string]*memfs.FS

// Use is an option that gives a node its disk, or a new one. The store is small,
// so that little traffic pushes a message out of its cache.
func (d Disks) Use(s *server.Server) {
	name := s.Config.NodeName
	if d[name] == nil {
		d[name] = memfs.New(uint64(len(d)))
	}
	s.Store.FS, s.Store.SegmentSize, s.Store.CacheSize = d[name], 1<<20, 1<<20
}

// Crash cuts the nodes off and takes their power. They start again with what they had synced.
func (d Disks) Crash(nodes ...*Node) {
	for _, n := range nodes {
		n.Isolate()
		d[n.Name] = d[n.Name].Crash(memfs.KeepNone)
	}
	for _, n := range nodes {
		n.running = false
		_ = n.Broker.Stop() // it has no disk
	}
}

// Stall is some disk operations that do not return.
type Stall struct {
	// End lets them go on. It may be called again, and a node cannot stop before it.
	End    func()
	caught atomic.Bool
}

// HasCaught tells whether any operation has had to wait.
func (s *Stall) HasCaught() bool { return s.caught.Load() }

// Stall holds up one kind of operation on the nodes' disks.
func (d Disks) Stall(kind memfs.OpKind, nodes ...*Node) *Stall {
	ended := make(chan struct{})
	s := &Stall{End: sync.OnceFunc(func() { close(ended) })}
	for _, n := range nodes {
		d[n.Name].SetHook(func(op memfs.Op) error {
			if op.Kind == kind {
				s.caught.Store(true)
				<-ended
			}
			return nil
		})
	}
	return s
}

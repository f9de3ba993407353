package netio

import (
	"errors"
	"log/slog"
	"sync"

	gneterrors "github.com/panjf2000/gnet/v2/pkg/errors"
	"github.com/panjf2000/gnet/v2/pkg/netpoll"
	"github.com/panjf2000/gnet/v2/pkg/queue"
)

// writeWatcher tells connections when their full sockets have room again, which
// gnet's loops do not. It is edge-triggered: a peer that never reads costs
// nothing, and one that reads fast never waits for a timer.
type writeWatcher struct {
	poller  *netpoll.Poller
	polling sync.WaitGroup

	mu    sync.Mutex
	conns map[int]*Conn // by descriptor
}

func startWriteWatcher(log *slog.Logger) (*writeWatcher, error) {
	poller, err := netpoll.OpenPoller()
	if err != nil {
		return nil, err
	}
	w := &writeWatcher{poller: poller, conns: make(map[int]*Conn)}
	w.polling.Go(func() {
		if err := poller.Polling(w.notify); !errors.Is(err, gneterrors.ErrEngineShutdown) {
			log.Error("Cannot watch full sockets", "error", err)
		}
	})
	return w, nil
}

func (w *writeWatcher) notify(fd int, _ netpoll.IOEvent, _ netpoll.IOFlags) error {
	w.mu.Lock()
	c := w.conns[fd]
	w.mu.Unlock()
	if c != nil {
		c.post(eventWritable)
	}
	return nil
}

func (w *writeWatcher) add(c *Conn) error {
	w.mu.Lock()
	w.conns[c.fd] = c
	w.mu.Unlock()
	return w.poller.AddWrite(&netpoll.PollAttachment{FD: c.fd}, true)
}

// remove must precede the closing of c's descriptor.
func (w *writeWatcher) remove(c *Conn) {
	_ = w.poller.Delete(c.fd) // fails only if add did
	w.mu.Lock()
	delete(w.conns, c.fd)
	w.mu.Unlock()
}

func (w *writeWatcher) stop() {
	_ = w.poller.Trigger(queue.HighPriority, func(any) error { return gneterrors.ErrEngineShutdown }, nil)
	w.polling.Wait()
	_ = w.poller.Close()
}

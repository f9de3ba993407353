package linking

import "github.com/stowmq/stowmq/internal/broker/mover"

// arrivals are another broker's deliveries on their way from a socket's reading goroutine to
// a relay. They bound the link's memory by pausing the reader. They belong to their source's lock.
type arrivals struct {
	window remoteWindow
	// waiting have not been taken. size is theirs, and held that of all that the relay had at its last take.
	waiting    []mover.Delivery
	size, held int
	// resume is not nil while the socket is not being read.
	resume     chan struct{}
	isFinished bool
}

// add returns what the reader must wait for, or nil. With mustRead it goes on however full the window is.
func (a *arrivals) add(deliveries []mover.Delivery, mustRead bool) <-chan struct{} {
	if a.isFinished {
		return nil
	}
	a.waiting = append(a.waiting, deliveries...)
	for i := range deliveries {
		a.size += deliveries[i].Size()
	}
	if !a.window.resize(a.size+a.held) && !mustRead && a.resume == nil {
		a.resume = make(chan struct{})
	}
	return a.resume
}

// take is mover.Source.Take.
func (a *arrivals) take(into []mover.Delivery, held int, mustRead bool) []mover.Delivery {
	into = append(into, a.waiting...)
	clear(a.waiting)
	a.waiting, a.size, a.held = a.waiting[:0], 0, held+a.size
	if a.window.resize(a.held) || mustRead {
		a.resumeReading()
	}
	return into
}

func (a *arrivals) resumeReading() {
	if a.resume != nil {
		close(a.resume)
		a.resume = nil
	}
}

// finish drops all, now and later. It precedes the close of the connection, whose answer lies behind all that is unread.
func (a *arrivals) finish() {
	a.isFinished, a.waiting = true, nil
	a.window.resize(0)
	a.resumeReading()
}

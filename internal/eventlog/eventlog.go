// Package eventlog is the one place where events are written down. Each becomes a line of
// the log, is kept in the data directory, and is handed to the event exchange.
//
// Events never hold up messages: their files are not synced, and one that cannot be
// written is reported and passed over.
//
// Any goroutine may call a Log. Only notices may be recorded on an event loop, since all
// other events are written to the disk.
package eventlog

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/vfs"
)

// Options configure a log.
type Options struct {
	// Dir is a data directory that the caller has locked. If FS is nil, no event is kept.
	Dir    string
	FS     vfs.FS
	Node   string
	Logger *slog.Logger
}

// Log records the events of one node.
type Log struct {
	node     string
	logger   *slog.Logger
	listener atomic.Pointer[func(event.Event)]

	// mu gives the lines of the log the order of the files.
	mu       sync.Mutex
	last     time.Time
	isClosed bool
	// shelves has one for each layout, or none at all.
	shelves map[layout]*shelf
	// throttles are by class, and nil for one that needs none.
	throttles [event.Notice]*throttle
	warnWrite rate.Sometimes
}

// Open returns a log, which must be closed. It does not fail: files that it cannot
// use are left as they are, and both the logger and List are told.
func Open(options Options) *Log {
	l := &Log{node: options.Node, logger: options.Logger, warnWrite: rate.Sometimes{Interval: time.Minute}}
	for _, class := range []event.Class{event.Refusal, event.Churn} {
		l.throttles[class] = &throttle{class: class, onEnd: func() { l.endWindow(class) }}
	}
	if options.FS == nil {
		return l
	}
	l.shelves = make(map[layout]*shelf)
	for _, layout := range layouts {
		l.shelves[layout] = openShelf(options.FS, options.Dir, layout)
		if err := l.shelves[layout].refusal; err != nil {
			l.logger.Error("Some events will be logged but not kept", "error", err)
		}
	}
	return l
}

// Close writes down what the throttles have held back. Later events are logged, but not kept.
func (l *Log) Close() {
	for class, t := range l.throttles {
		if t != nil {
			l.endWindow(event.Class(class))
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.isClosed = true
}

// Listen has all later events passed to a function that does not block, or with nil to none.
func (l *Log) Listen(listener func(event.Event)) {
	if listener == nil {
		l.listener.Store(nil)
	} else {
		l.listener.Store(&listener)
	}
}

// WantsNotices tells whether a notice would reach anybody, and so is worth building.
func (l *Log) WantsNotices() bool { return l.listener.Load() != nil }

// Record gives events the time and the node's name, and writes them down as their classes say.
func (l *Log) Record(events ...event.Event) {
	var written []event.Event
	listener, now := l.listener.Load(), time.Now()
	for _, e := range events {
		e.Time, e.Node = now, l.node
		clip(&e)
		if listener != nil {
			(*listener)(e)
		}
		if e.Class != event.Notice {
			written = append(written, e)
		}
	}
	if len(written) > 0 {
		l.write(written)
	}
}

// LogOnly gives the log a line for events that may not have come about, and keeps them,
// but tells the event exchange nothing.
func (l *Log) LogOnly(events ...event.Event) {
	var written []event.Event
	for _, e := range events {
		if e.Class != event.Notice {
			e.Node = l.node
			clip(&e)
			written = append(written, e)
		}
	}
	l.write(written)
}

func (l *Log) write(events []event.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range events {
		if t := l.throttles[e.Class]; t == nil || l.isClosed || t.admit(&e) {
			l.put(e)
		}
	}
	l.flush()
}

func (l *Log) endWindow(class event.Class) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.throttles[class].end() {
		e.Node = l.node
		l.put(e)
	}
	l.flush()
}

// put logs an event, and leaves it for flush to keep.
func (l *Log) put(e event.Event) {
	// No two have the same time, so that a list can go on from where another has ended.
	e.Time = time.Now().UTC().Truncate(time.Microsecond)
	if !e.Time.After(l.last) && l.last.Sub(e.Time) < time.Second {
		e.Time = l.last.Add(time.Microsecond)
	}
	l.last = e.Time
	logLine(l.logger, &e)
	if s := l.shelves[layoutOf(&e)]; s != nil && !l.isClosed {
		l.report(s.add(&e))
	}
}

func (l *Log) flush() {
	for _, s := range l.shelves {
		l.report(s.flush())
	}
}

func (l *Log) report(err error) {
	if err != nil {
		l.warnWrite.Do(func() { l.logger.Error("Events are logged, but cannot be kept", "error", err) })
	}
}

// List returns the kept events that a query picks, the newest first, and what has kept it from reading others.
func (l *Log) List(q event.Query) (events []event.Event, faults []error) {
	for _, s := range l.shelves {
		l.mu.Lock() // so that no file is renamed between the two reads
		files, err := s.read()
		l.mu.Unlock()
		if err != nil {
			faults = append(faults, err)
		}
		events = append(events, pick(files, &q)...)
	}
	return event.Latest(events, q.Limit), faults
}

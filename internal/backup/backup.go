// Package backup takes the definitions and persistent messages, live and retained, of a running or a
// stopped broker into an archive. It makes a data directory out of one, or puts one
// of its queues into a running broker.
//
// A backup holds what a restart would have kept. On a lone broker it is one
// instant. In a cluster it is made of parts: each is one instant on one node, and
// has the queues that the node then served. All parts are captured before any is
// read, and a backup that lacks a queue fails.
//
// Any goroutine but an event loop may call this package. A Backup belongs to one.
package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/store/archive"
	"github.com/stowmq/stowmq/internal/version"
)

const (
	// maxRunning is how many backups a node takes at once.
	maxRunning = 2
	// MaxStall is how long a backup may wait for its reader, or for another node.
	// It keeps disk from being reclaimed meanwhile.
	MaxStall = time.Minute
)

// ErrBusy refuses a backup while too many are running.
var ErrBusy = fmt.Errorf("%d backups are running on this node already", maxRunning)

// Options set up a Service.
type Options struct {
	Broker  *broker.Broker
	Cluster *cluster.Cluster // nil on a lone broker
	Logger  *slog.Logger
	// Name returns what an archive names as its source.
	Name func() string
}

// Service takes backups of one open broker.
type Service struct {
	// Completed and Failed count the backups that were asked of this node, and
	// LastTaken is the instant of the latest complete one, in Unix seconds.
	Completed, Failed, LastTaken atomic.Int64

	options Options
	turns   *semaphore.Weighted
}

// New returns a service, which in a cluster also contributes to other nodes' backups.
func New(options Options) *Service {
	s := &Service{options: options, turns: semaphore.NewWeighted(maxRunning)}
	if options.Cluster != nil {
		options.Cluster.HandleStream(partService, s.servePart)
		options.Cluster.HandleStream(pauseService, s.servePause)
	}
	return s
}

// Backup is one that has been captured and has yet to be written. It must be closed.
type Backup struct {
	service  *Service
	manifest archive.Manifest
	parts    []*part
	covered  map[string]bool // the keys of the owners that a part has
}

// Capture fixes what a backup will hold. It copies no message. The backup ends when ctx does.
func (s *Service) Capture(ctx context.Context) (*Backup, error) {
	if !s.turns.TryAcquire(1) {
		return nil, ErrBusy
	}
	b := &Backup{service: s, covered: make(map[string]bool)}
	b.manifest = archive.Manifest{Taken: time.Now(), Source: s.options.Name(), Release: version.Version}
	capture := b.captureAlone
	if s.options.Cluster != nil {
		capture = b.captureCluster
	}
	if err := capture(ctx); err != nil {
		b.Close()
		return nil, s.noteFailure(err)
	}
	return b, nil
}

func (b *Backup) captureAlone(context.Context) error {
	definitions, snap, err := b.service.options.Broker.SnapshotAll()
	if err != nil {
		return err
	}
	b.manifest.Definitions = definitions
	b.include(localPart(snap))
	return nil
}

// include takes over a part, for those of its owners that no other has. A queue
// that changes its leader during the capture may be offered twice.
func (b *Backup) include(p *part) {
	before := len(b.manifest.Streams)
	p.numbers = make([]int, len(p.Streams))
	for i, stream := range p.Streams {
		p.numbers[i] = unwanted
		if !b.covered[stream.Owner] {
			p.numbers[i] = len(b.manifest.Streams)
			b.manifest.Streams = append(b.manifest.Streams, stream)
		}
	}
	for _, stream := range p.Streams {
		b.covered[stream.Owner] = true
	}
	if len(b.manifest.Streams) == before {
		p.close()
		return
	}
	b.parts = append(b.parts, p)
}

// Write sends the archive to out, as fast as that takes it. If it fails, what it
// has sent is refused by every reader, with the reason if out could still take that.
func (b *Backup) Write(out io.Writer) error {
	s := b.service
	if err := writeArchive(out, &b.manifest, b.scan); err != nil {
		s.Failed.Add(1)
		return err
	}
	s.Completed.Add(1)
	s.LastTaken.Store(b.manifest.Taken.Unix())
	return nil
}

// Event describes a backup whose Write has returned failure. A part of one that has failed may have been read all the same.
func (b *Backup) Event(failure error) event.Event { return describeBackup(&b.manifest, failure) }

func describeBackup(manifest *archive.Manifest, failure error) event.Event {
	summary := manifest.Summary()
	e := event.Event{Kind: event.BackupTaken, Messages: new(int64(summary.Messages)), Details: amqp.Table{
		event.Number("queues", int64(summary.Queues)), event.Text("took", time.Since(manifest.Taken).Round(time.Millisecond).String()),
	}}
	if failure != nil {
		e.Kind, e.IsTrouble, e.Details = event.BackupFailed, true, append(e.Details, event.Text("error", failure.Error()))
	}
	return e
}

func writeArchive(out io.Writer, manifest *archive.Manifest, scan scanner) error {
	w, err := archive.NewWriter(out, manifest)
	if err != nil {
		return err
	}
	err = scan(archive.Visitor{Message: w.Add, Ended: w.AddEnded})
	if err != nil {
		_ = w.Finish(err) // the first error is the one that explains
		return err
	}
	return w.Finish(nil)
}

func (b *Backup) scan(v archive.Visitor) error {
	for _, p := range b.parts {
		var refused error
		err := p.scan(archive.Visitor{
			Message: func(m *archive.Message) error {
				if renumber(m, p.numbers) {
					refused = v.Message(m)
				}
				return refused
			},
			Ended: func(e archive.Ended) error {
				e.Stream = p.numbers[e.Stream]
				if e.Stream != unwanted {
					refused = v.Ended(e)
				}
				return refused
			},
		})
		switch {
		case refused != nil:
			return refused
		case err != nil:
			return fmt.Errorf("cannot read all of %s: %w", nameAll(p.Definitions), err)
		}
		p.close()
	}
	return nil
}

// Close lets go of what was captured.
func (b *Backup) Close() {
	for _, p := range b.parts {
		p.close()
	}
	b.service.turns.Release(1)
}

func (s *Service) noteFailure(err error) error {
	s.Failed.Add(1)
	if !errors.Is(err, context.Canceled) {
		s.options.Logger.Warn("A backup has failed", "error", err)
	}
	return err
}

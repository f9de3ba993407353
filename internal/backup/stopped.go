package backup

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/archive"
	"github.com/stowmq/stowmq/internal/version"
)

// Stopped is the backup of a data directory that is not in use. It keeps the directory
// locked until it is closed, and changes nothing in it.
//
// That of a node holds what the node would have after cluster.ForceAlone: all the
// definitions that it knows, its own queues, and its replicas as far as it has synced them.
type Stopped struct {
	archive.Manifest
	// Survivor says what may be missing. It is nil for a lone broker.
	Survivor *cluster.Survivor

	store *store.Store
	part  *part
}

// OpenStopped captures a data directory. It copies no message.
func OpenStopped(options store.Options) (*Stopped, error) {
	st, err := store.OpenCopy(options)
	if err != nil {
		return nil, err
	}
	s := &Stopped{store: st}
	if err := s.capture(); err != nil {
		return nil, errors.Join(err, st.Close())
	}
	return s, nil
}

func (s *Stopped) capture() (err error) {
	s.Survivor, err = cluster.Detach(s.store)
	if err != nil {
		return err
	}
	definitions, snap, err := broker.SnapshotStored(s.store)
	if err != nil {
		return err
	}
	s.part = localPart(snap)
	s.Manifest = archive.Manifest{
		Taken: time.Now(), Source: "a stopped broker", Release: version.Version, Definitions: definitions, Streams: s.part.Streams,
	}
	if s.Survivor != nil {
		s.Source = fmt.Sprintf("the stopped node '%s' alone", s.Survivor.Name)
	}
	return nil
}

// Messages counts them by the key of the queue or exchange that holds them.
func (s *Stopped) Messages() map[string]uint64 {
	counts := make(map[string]uint64)
	for _, stream := range s.Streams {
		if stream.Role == string(broker.RoleMessages) {
			counts[stream.Owner] += stream.Count
		}
	}
	return counts
}

// Write is as for a Backup, and may be called once.
func (s *Stopped) Write(out io.Writer, progress archive.Progress) error {
	return writeArchive(out, &s.Manifest, func(v archive.Visitor) error {
		v.Message = s.WithProgress(progress, v.Message)
		return s.part.scan(v)
	})
}

// Event is as for a Backup.
func (s *Stopped) Event(failure error) event.Event { return describeBackup(&s.Manifest, failure) }

// Close unlocks the directory.
func (s *Stopped) Close() error {
	s.part.close()
	return s.store.Close()
}

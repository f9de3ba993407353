package backup

import (
	"errors"
	"io"
	"os"
	"slices"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store/archive"
	"github.com/stowmq/stowmq/lazyqueue"
)

// extract is one queue's live messages, in an archive of their own. A backup proves sound
// only at its end, and by then no message of it must have reached a consumer.
type extract struct {
	// file has no name, so that not even a crash leaves it behind.
	file *os.File
	// The first skip messages are not to be restored, and contents describes the rest.
	skip int64
	contents
	// retained counts the messages that had ended, and are left out.
	retained uint64
}

// contents is what decides whether a queue can keep some messages.
type contents struct {
	amount lazyqueue.Amount
	// transient counts those that only a replicated queue stores, and expiring those with a TTL of their own.
	transient, expiring int64
}

func (c *contents) add(m *message.Message) {
	c.amount.Count++
	c.amount.Bytes += int64(len(m.Body))
	if !m.Properties.Persistent() {
		c.transient++
	}
	if m.TTL != codec.NoTTL {
		c.expiring++
	}
}

// extractQueue reads a backup to its end, and keeps a queue's messages in dir. They
// include the dead letters that were on their way to it. The result must be closed.
func extractQueue(from *archive.Reader, q *topology.Queue, skip int64, dir string, mayGoOn func() error) (*extract, error) {
	manifest := archive.Manifest{Taken: from.Taken, Definitions: []topology.Record{q}}
	numbers := slices.Repeat([]int{unwanted}, len(from.Streams))
	var retained uint64
	for i, s := range from.Streams {
		if s.Owner == q.Key() && s.Role != string(broker.RoleIDs) {
			if s.Retained != nil {
				retained, s.Retained = retained+s.Retained.Seqs.Len(), nil
			}
			numbers[i], manifest.Streams = len(manifest.Streams), append(manifest.Streams, s)
		}
	}
	file, err := os.CreateTemp(dir, "restore-*.tmp")
	if err != nil {
		return nil, err
	}
	e := &extract{file: file, skip: skip, retained: retained}
	err = os.Remove(file.Name())
	if err == nil {
		err = writeArchive(file, &manifest, func(keep archive.Visitor) error {
			var view message.Message
			return from.Scan(func(m *archive.Message) error {
				m.Places = slices.DeleteFunc(m.Places, from.IsRetained)
				if !renumber(m, numbers) {
					return nil
				}
				if skip > 0 {
					skip--
				} else {
					view.Load(&m.Message)
					e.add(&view)
				}
				if err := mayGoOn(); err != nil {
					return err
				}
				return keep.Message(m)
			})
		})
	}
	if err == nil && skip > 0 {
		err = errSkipsTooMany
	}
	if err != nil {
		e.close()
		return nil, err
	}
	return e, nil
}

var errSkipsTooMany = errors.New("the backup has fewer messages of that queue than are to be skipped")

// scan passes on the messages that are to be restored.
func (e *extract) scan(visit func(*archive.Message) error) error {
	if _, err := e.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	r, err := archive.NewReader(e.file)
	if err != nil {
		return err
	}
	skip := e.skip
	return r.Scan(func(m *archive.Message) error {
		if skip > 0 {
			skip--
			return nil
		}
		return visit(m)
	})
}

func (e *extract) close() { _ = e.file.Close() } // nothing in it is needed any more

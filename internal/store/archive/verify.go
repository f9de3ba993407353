package archive

import (
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/stowmq/stowmq/internal/model/topology"
)

// Summary describes an archive.
type Summary struct {
	Taken  time.Time `json:"taken"`
	Source string    `json:"source"`
	Queues int       `json:"queues"`
	// Messages counts those of histories and delayed exchanges too, and one that
	// is in several queues once for each.
	Messages uint64 `json:"messages"`
	// Retained counts those that had ended, which are not among the Messages.
	Retained uint64 `json:"retained,omitzero"`
}

func (s Summary) String() string {
	var retained string
	if s.Retained > 0 {
		retained = ", " + humanize.Comma(int64(s.Retained)) + " retained one(s)"
	}
	return fmt.Sprintf("%s message(s)%s and %s queue(s) of %s, as of %s",
		humanize.Comma(int64(s.Messages)), retained, humanize.Comma(int64(s.Queues)), s.Source, s.Taken.Format(time.RFC3339))
}

// Summary describes the archive that m begins.
func (m *Manifest) Summary() Summary {
	s := Summary{Taken: m.Taken.UTC(), Source: m.Source}
	for _, r := range m.Definitions {
		if q, ok := r.(*topology.Queue); ok && !q.IsHolding() {
			s.Queues++
		}
	}
	for _, stream := range m.Streams {
		if stream.Role == roleMessages {
			s.Messages += stream.Count
		}
		if stream.Retained != nil {
			s.Retained += stream.Retained.Seqs.Len()
		}
	}
	return s
}

// roleMessages is the role of a stream that holds messages, and not, say, deduplication ids.
const roleMessages = "messages"

// Progress hears how many of an archive's messages have been read: at the
// start, and after each. It must be quick.
type Progress func(done, total uint64)

// WithProgress returns visit, with a listener, for the messages of the archive that m begins.
func (m *Manifest) WithProgress(progress Progress, visit func(*Message) error) func(*Message) error {
	summary := m.Summary()
	done, total := uint64(0), summary.Messages+summary.Retained
	progress(done, total)
	return func(message *Message) error {
		for _, place := range message.Places {
			if m.Streams[place.Stream].Role == roleMessages {
				done++
			}
		}
		progress(done, total)
		return visit(message)
	}
}

// Verify reads an archive to its end, and fails unless it is whole.
func Verify(in io.Reader, progress Progress) (Summary, error) {
	r, err := NewReader(in)
	if err != nil {
		return Summary{}, err
	}
	return r.Summary(), r.Scan(r.WithProgress(progress, func(*Message) error { return nil }))
}

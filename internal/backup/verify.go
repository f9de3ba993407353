package backup

import (
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store/archive"
)

// Summary describes an archive.
type Summary struct {
	Taken  time.Time `json:"taken"`
	Source string    `json:"source"`
	Queues int       `json:"queues"`
	// Messages counts those of histories and delayed exchanges too, and one that
	// is in several queues once for each.
	Messages uint64 `json:"messages"`
}

func (s Summary) String() string {
	return fmt.Sprintf("%s message(s) and %s queue(s) of %s, as of %s",
		humanize.Comma(int64(s.Messages)), humanize.Comma(int64(s.Queues)), s.Source, s.Taken.Format(time.RFC3339))
}

func summarize(m *archive.Manifest) Summary {
	s := Summary{Taken: m.Taken.UTC(), Source: m.Source}
	for _, r := range m.Definitions {
		if q, ok := r.(*topology.Queue); ok && !q.IsHolding() {
			s.Queues++
		}
	}
	for _, stream := range m.Streams {
		if holdsMessages(&stream) {
			s.Messages += stream.Count
		}
	}
	return s
}

func holdsMessages(s *archive.Stream) bool { return broker.Role(s.Role) == broker.RoleMessages }

// Progress hears how many of an archive's messages have been read: at the
// start, and after each. It must be quick.
type Progress func(done, total uint64)

// reading is an archive whose manifest has been accepted.
type reading struct {
	*archive.Reader
	summary  Summary
	progress Progress
}

func beginReading(in io.Reader, progress Progress) (*reading, error) {
	r, err := archive.NewReader(in)
	if err != nil {
		return nil, err
	}
	return &reading{Reader: r, summary: summarize(&r.Manifest), progress: progress}, nil
}

func (r *reading) scan(visit func(*archive.Message) error) error {
	var done uint64
	r.progress(done, r.summary.Messages)
	return r.Scan(func(m *archive.Message) error {
		for _, place := range m.Places {
			if holdsMessages(&r.Streams[place.Stream]) {
				done++
			}
		}
		r.progress(done, r.summary.Messages)
		return visit(m)
	})
}

// Verify reads an archive to its end, and fails unless it is whole.
func Verify(in io.Reader, progress Progress) (Summary, error) {
	r, err := beginReading(in, progress)
	if err != nil {
		return Summary{}, err
	}
	return r.summary, r.scan(func(*archive.Message) error { return nil })
}

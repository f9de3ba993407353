package backup

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/archive"
)

// scanner passes on messages, and after those of a stream its endings.
type scanner func(archive.Visitor) error

// part is one node's snapshot. Its definitions are the owners of its streams.
type part struct {
	archive.Manifest
	scan scanner
	// close may be called again.
	close func()
	// numbers are its streams' in the whole backup, or unwanted.
	numbers []int
}

const unwanted = -1

// renumber moves a message's places to the streams that numbers gives for theirs, and
// tells whether any of them is wanted.
func renumber(m *archive.Message, numbers []int) bool {
	for i := range m.Places {
		m.Places[i].Stream = numbers[m.Places[i].Stream]
	}
	m.Places = slices.DeleteFunc(m.Places, func(place archive.Place) bool { return place.Stream == unwanted })
	return len(m.Places) > 0
}

func localPart(snap *broker.Snapshot) *part {
	p := &part{Manifest: archive.Manifest{Definitions: snap.Owners}, close: snap.Close}
	for i, owned := range snap.Streams {
		state := &snap.States[i]
		p.Streams = append(p.Streams, archive.Stream{
			Owner: owned.Owner.Key(), Role: string(owned.Role),
			End: state.Tail.End, Delivered: state.Delivered, Count: state.Live.Len(),
		})
		if endings := snap.Endings[i]; endings != nil {
			p.Streams[i].Retained = &archive.Retained{Limits: endings.Limits, Seqs: endings.Seqs}
		}
	}
	p.scan = func(v archive.Visitor) error {
		var m archive.Message
		err := snap.Scan(func(e *store.Entry, places []store.Place) error {
			m.Message, m.Time, m.Places = e.Message, e.Time, m.Places[:0]
			for _, place := range places {
				attempts := snap.States[place.Stream].Attempts[place.Seq]
				m.Places = append(m.Places, archive.Place{Stream: place.Stream, Seq: place.Seq, Attempts: attempts.Count, NotBefore: attempts.NotBefore})
			}
			return v.Message(&m)
		})
		if err != nil {
			return err
		}
		return snap.ScanEndings(func(stream int, e store.Ended) error {
			return v.Ended(archive.Ended{Stream: stream, First: e.First, Count: e.Count, BodyBytes: e.Bytes, Ending: e.Ending})
		})
	}
	return p
}

// maxNamed is how many queues an error lists.
const maxNamed = 10

func nameAll(owners []topology.Record) string {
	var names []string
	for _, owner := range owners[:min(len(owners), maxNamed)] {
		names = append(names, fmt.Sprint(owner))
	}
	if len(owners) > maxNamed {
		names = append(names, fmt.Sprintf("and %d more", len(owners)-maxNamed))
	}
	return strings.Join(names, ", ")
}

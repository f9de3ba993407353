package eventlog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/vfs"
)

// A file of events is this line, and then one line of JSON for each event, the oldest
// first. A line that a crash or a full disk has cut short is passed over.
const header = `{"format":"stowmq-events","version":1}` + "\n"

// layout is where some events are kept, and how large each of its two files may grow.
type layout struct {
	name string
	size int64
}

var (
	actions   = layout{"events-actions", 2 << 20}
	queues    = layout{"events-queues", 4 << 20}
	refusals  = layout{"events-refusals", 1 << 20}
	churn     = layout{"events-churn", 1 << 20}
	elections = layout{"events-elections", 1 << 20}

	layouts = []layout{actions, queues, refusals, churn, elections}
)

// layoutOf keeps what any client may do from pushing out what takes an administrator or a policymaker.
func layoutOf(e *event.Event) layout {
	subject, _, _ := strings.Cut(string(e.Kind), ".")
	switch {
	case e.Class == event.Refusal:
		return refusals
	case e.Class == event.Churn:
		return churn
	case e.Class == event.Election:
		return elections
	case subject == "queue", subject == "exchange", subject == "binding":
		return queues
	}
	return actions
}

// flushSize is the most that a shelf gathers before it writes.
const flushSize = 64 << 10

// shelf keeps the latest events of one layout. When its newer file is full, that replaces
// the older. It holds no file open, and makes none before its first event.
type shelf struct {
	fs           vfs.FS
	newer, older string
	limit        int64
	// refusal is why its files must be left alone, or nil.
	refusal error
	// hasHeader is false while the newer file is missing, or holds nothing that can be read.
	hasHeader bool
	pending   []byte
}

func openShelf(fsys vfs.FS, dir string, l layout) *shelf {
	base := filepath.Join(dir, l.name)
	s := &shelf{fs: fsys, newer: base + ".jsonl", older: base + ".old.jsonl", limit: l.size}
	for _, name := range []string{s.newer, s.older} {
		start, err := s.readFile(name, int64(len(header)))
		if err == nil && !isOurs(start) {
			err = fmt.Errorf("%s is not of format stowmq-events, version 1: move it away, or run the release that wrote it", name)
		}
		s.refusal = errors.Join(s.refusal, err)
		if name == s.newer {
			s.hasHeader = string(start) == header
		}
	}
	return s
}

// isOurs takes for ours what a power cut can leave of a new file: a part of the header, or zeros.
func isOurs(start []byte) bool {
	return bytes.HasPrefix([]byte(header), bytes.TrimRight(start, "\x00"))
}

// readFile returns no more than limit bytes, and none for a file that is missing.
func (s *shelf) readFile(name string, limit int64) ([]byte, error) {
	f, err := s.fs.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.NewSectionReader(f, 0, limit))
	return data, errors.Join(err, f.Close())
}

func (s *shelf) add(e *event.Event) error {
	line, err := json.Marshal(e)
	if err != nil || s.refusal != nil {
		return err
	}
	s.pending = append(append(s.pending, line...), '\n')
	if len(s.pending) >= flushSize {
		return s.flush()
	}
	return nil
}

func (s *shelf) flush() error {
	lines := s.pending
	s.pending = nil
	if len(lines) == 0 {
		return nil
	}
	size, err := s.fs.Size(s.newer)
	if err == nil && size+int64(len(lines)) >= s.limit {
		size, err = 0, s.fs.Rename(s.newer, s.older)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if !s.hasHeader || size < int64(len(header)) {
		return s.begin(lines)
	}
	return s.append(size, lines)
}

func (s *shelf) begin(lines []byte) error {
	f, err := s.fs.Create(s.newer)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(append([]byte(header), lines...), 0)
	s.hasHeader = err == nil
	return errors.Join(err, f.Close())
}

func (s *shelf) append(size int64, lines []byte) error {
	f, err := s.fs.OpenWrite(s.newer, vfs.Buffered)
	if err != nil {
		return err
	}
	var last [1]byte
	_, err = f.ReadAt(last[:], size-1)
	if last[0] != '\n' {
		lines = slices.Insert(lines, 0, '\n') // or the first would be part of the line that was cut short
	}
	if err == nil {
		_, err = f.WriteAt(lines, size)
	}
	return errors.Join(err, f.Close())
}

// read returns the contents of the files, the newer first.
func (s *shelf) read() (files [2][]byte, err error) {
	if s.refusal != nil {
		return files, s.refusal
	}
	for i, name := range []string{s.newer, s.older} {
		var failed error
		files[i], failed = s.readFile(name, 2*s.limit)
		err = errors.Join(err, failed)
	}
	return files, err
}

// pick returns the latest events that a query picks, the newest first.
func pick(files [2][]byte, q *event.Query) (picked []event.Event) {
	for _, data := range files {
		for len(data) > 0 && len(picked) < q.Limit {
			start := bytes.LastIndexByte(data[:len(data)-1], '\n') + 1
			var e event.Event
			if json.Unmarshal(data[start:], &e) == nil && e.Kind != "" && q.Picks(&e) {
				picked = append(picked, e)
			}
			data = data[:start]
		}
	}
	return picked
}

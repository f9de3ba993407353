package idindex

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/stowmq/stowmq/internal/vfs"
)

const (
	nameFormat = "%012d.ids"
	// The store's recovery deletes the files that have this suffix.
	temporarySuffix = ".tmp"
)

var errAhead = errors.New("it covers messages that the log has lost")

func (x *Index) path(number uint64) string {
	return filepath.Join(x.dir, fmt.Sprintf(nameFormat, number))
}

func parseName(name string) (number uint64, ok bool) {
	if filepath.Ext(name) != filepath.Ext(nameFormat) {
		return 0, false
	}
	_, err := fmt.Sscanf(name, nameFormat, &number)
	return number, err == nil && name == fmt.Sprintf(nameFormat, number)
}

// load takes the newest table first, since that has the header which a stream was indexed with last.
func (x *Index) load() {
	names, err := x.fs.List(x.dir)
	if err != nil {
		x.log.Warn("Cannot load the index of ids; it is built again", "error", err)
	}
	for _, name := range slices.Backward(names) {
		number, ok := parseName(name)
		if !ok {
			continue
		}
		x.lastNumber = max(x.lastNumber, number)
		switch err := x.loadTable(number); {
		case errors.Is(err, errNewer):
			x.log.Warn("Leaving a table of ids unused", "file", x.path(number), "error", err)
		case err != nil:
			x.warnOfDamage(number, err)
			x.remove(number)
		}
	}
	slices.Reverse(x.tables)
}

func (x *Index) loadTable(number uint64) error {
	var t *table
	var names []streamName
	err := x.read(number, func(f vfs.File) error {
		size, err := f.Size()
		if err == nil {
			t, names, err = decode(f, size)
		}
		return err
	})
	if err != nil {
		return err
	}
	for i, name := range names {
		// A repair can shorten a stream. Its next messages then take seqs that the table claims to cover.
		if st := x.store.Stream(name.id); st != nil && t.spans[i].end > st.Tail().End {
			return errAhead
		}
	}
	for i, name := range names {
		st := x.store.Stream(name.id)
		if st == nil {
			continue
		}
		if x.coverages[st] == nil {
			x.coverages[st] = &coverage{stream: st, header: name.header}
		}
		if c, s := x.coverages[st], &t.spans[i]; c.header == name.header {
			s.coverage = c
			c.seqs.Add(s.first, s.end)
			c.spans++
		}
	}
	t.number = number
	x.tables = append(x.tables, t)
	return nil
}

func (x *Index) read(number uint64, use func(vfs.File) error) error {
	f, err := x.fs.Open(x.path(number))
	if err != nil {
		return err
	}
	return errors.Join(use(f), f.Close())
}

// write does not sync the directory. A crash may lose the name, which costs only the indexing.
func (x *Index) write(number uint64, data []byte) error {
	fsys, temporary := x.fs, x.path(number)+temporarySuffix
	f, err := fsys.Create(temporary)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(data, 0)
	if err == nil {
		// Otherwise a power cut leaves buckets whose damage only a search finds, and that search is slow or incomplete.
		err = f.Sync()
	}
	err = errors.Join(err, f.Close())
	if err == nil {
		err = fsys.Rename(temporary, x.path(number))
	}
	if err != nil {
		return errors.Join(err, fsys.Remove(temporary))
	}
	return nil
}

// remove leaves a file that will not go to the next start.
func (x *Index) remove(number uint64) {
	if err := x.fs.Remove(x.path(number)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		x.log.Warn("Cannot delete a table of ids", "error", err)
	}
}

func (x *Index) warnOfDamage(number uint64, cause error) {
	x.log.Warn("Rebuilding a table of ids", "file", x.path(number), "error", cause)
}

package simulation

import (
	"maps"
	"regexp"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/vfs"
)

// syncingFunction finds, in a stack trace, the functions of the storage code.
var syncingFunction = regexp.MustCompile(`(?m)/((?:wal|store|vfs)\.\S+)\(`)

// lyingDisk answers the syncs of one site without doing them. A site is the
// function that wants the sync, whichever helpers it goes through.
type lyingDisk struct {
	vfs.FS
	lies func(site string) bool
}

type lyingFile struct {
	vfs.File
	disk lyingDisk
}

var syncHelper = regexp.MustCompile(`patient|\.[Ss]ync$`)

func (d lyingDisk) sync(kind string, honestly func() error) error {
	for _, match := range syncingFunction.FindAllSubmatch(debug.Stack(), -1) {
		if !syncHelper.Match(match[1]) {
			if d.lies(kind + " in " + string(match[1])) {
				return nil
			}
			break
		}
	}
	return honestly()
}

func (d lyingDisk) SyncDir(dir string) error {
	return d.sync("directory", func() error { return d.FS.SyncDir(dir) })
}

func (f lyingFile) Sync() error { return f.disk.sync("file", f.File.Sync) }

func (d lyingDisk) adopt(f vfs.File, err error) (vfs.File, error) { return lyingFile{f, d}, err }

func (d lyingDisk) Create(name string) (vfs.File, error) { return d.adopt(d.FS.Create(name)) }

func (d lyingDisk) OpenWrite(name string, mode vfs.WriteMode) (vfs.File, error) {
	return d.adopt(d.FS.OpenWrite(name, mode))
}

func TestSimulationFailsWithoutEachSync(t *testing.T) {
	run := func(seed uint64, lies func(string) bool) error {
		return simulate(seed, func(fsys vfs.FS) vfs.FS { return lyingDisk{fsys, lies} }, new(tally))
	}
	var mu sync.Mutex
	sites := map[string]bool{}
	for seed := range uint64(20) {
		require.NoError(t, run(seed, func(site string) bool {
			mu.Lock()
			defer mu.Unlock()
			sites[site] = true
			return false
		}), "seed %d", seed)
	}
	require.Len(t, sites, 9, "docs/storage.md lists the syncs")
	for _, ignored := range slices.Sorted(maps.Keys(sites)) {
		t.Run(ignored, func(t *testing.T) {
			for seed := range uint64(20000) {
				if err := run(seed, func(site string) bool { return site == ignored }); err != nil {
					t.Logf("seed %d: %.120q", seed, err)
					return
				}
			}
			t.Fatal("the simulation passes without this sync")
		})
	}
}

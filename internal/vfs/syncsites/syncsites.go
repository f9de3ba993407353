// Package syncsites shows that a crash simulation has teeth: it has the disk
// ignore the syncs of one site at a time, and requires a failure. A site is the
// function that wants the sync, whichever helpers it goes through. Only tests
// import it.
package syncsites

import (
	"maps"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/vfs"
)

const (
	documentedSites = 10
	// The first seeds find the sites, and up to maxSeeds may be needed to miss one.
	surveySeeds, maxSeeds = 20, 20000
)

// Simulation runs one seed, on the filesystem that wrap makes of its disk.
type Simulation func(seed uint64, wrap func(vfs.FS) vfs.FS) error

// RequireEachNeeded fails the test if simulate can do without any one site's syncs.
func RequireEachNeeded(t *testing.T, simulate Simulation) {
	run := func(seed uint64, lies func(string) bool) error {
		return simulate(seed, func(fsys vfs.FS) vfs.FS { return lyingDisk{fsys, lies} })
	}
	var mu sync.Mutex
	sites := map[string]bool{}
	for seed := range uint64(surveySeeds) {
		require.NoError(t, run(seed, func(site string) bool {
			mu.Lock()
			defer mu.Unlock()
			sites[site] = true
			return false
		}), "seed %d", seed)
	}
	require.Len(t, sites, documentedSites, "docs/storage.md lists the syncs")
	for _, ignored := range slices.Sorted(maps.Keys(sites)) {
		t.Run(ignored, func(t *testing.T) {
			for seed := range uint64(maxSeeds) {
				if err := run(seed, func(site string) bool { return site == ignored }); err != nil {
					t.Logf("seed %d: %.120q", seed, err)
					return
				}
			}
			t.Fatal("the simulation passes without this sync")
		})
	}
}

var (
	storageFunction = regexp.MustCompile(`/((?:wal|store|vfs|idindex)\.[^/]+)$`)
	syncHelper      = regexp.MustCompile(`retryingFS|\.[Ss]ync$`)
)

func callingSite() string {
	var callers [16]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if match := storageFunction.FindStringSubmatch(frame.Function); match != nil && !syncHelper.MatchString(match[1]) {
			return match[1]
		}
	}
	return "an unknown function"
}

// lyingDisk answers the syncs of some sites without doing them.
type lyingDisk struct {
	vfs.FS
	lies func(site string) bool
}

type lyingFile struct {
	vfs.File
	disk lyingDisk
}

func (d lyingDisk) sync(kind string, honestly func() error) error {
	// A table of ids is checksummed and can be made again, so its sync saves only time.
	site := callingSite()
	if !strings.HasPrefix(site, "idindex.") && d.lies(kind+" in "+site) {
		return nil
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

package upgrade

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/proc"
	"github.com/stowmq/stowmq/internal/test/fixtures/contents"
)

// release is a directory with the binaries of one release.
type release string

var released, current release

func init() {
	flag.StringVar((*string)(&released), "released", "", "the `directory` with the last release's binaries, and its source in src")
	flag.StringVar((*string)(&current), "current", "", "the `directory` with this source's binaries")
}

// begin is the first call of every test.
func begin(t *testing.T) {
	if released == "" {
		t.Skip("it runs with `make test-upgrade`")
	}
	t.Parallel()
}

func (r release) path(names ...string) string {
	return filepath.Join(string(r), filepath.Join(names...))
}

func (r release) stowmq() string { return r.path("stowmq") }

// start serves a data directory, or a new one for "".
func (r release) start(t *testing.T, dir string) *proc.Broker {
	return proc.Start(t, proc.Options{Binary: r.stowmq(), DataDir: dir})
}

// run returns what a stowmq command prints. It must succeed.
func (r release) run(t *testing.T, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), r.stowmq(), args...).CombinedOutput()
	require.NoError(t, err, "%v: %s", args, out)
	return string(out)
}

func visit(t *testing.T, b *proc.Broker) contents.Site { return contents.Visit(t, b.Addr, b.HTTPURL) }

// releasedSource returns the text of the released files that match a pattern, without the tests.
func releasedSource(t *testing.T, pattern string) (text string) {
	t.Helper()
	paths, err := filepath.Glob(released.path("src", pattern))
	require.NoError(t, err)
	for _, path := range paths {
		if isTest, _ := filepath.Match("*_test.go", filepath.Base(path)); !isTest {
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			text += string(data)
		}
	}
	require.NotEmpty(t, text, "the release has no %s", pattern)
	return text
}

// requireAllKept fails if a released name has gone. So that a list which was read
// wrongly cannot pass, the released one must have the example.
func requireAllKept(t *testing.T, before, now []string, example string) {
	t.Helper()
	before = slices.Compact(slices.Sorted(slices.Values(before)))
	require.Contains(t, before, example)
	t.Logf("the release has %d", len(before))
	gone := slices.DeleteFunc(before, func(name string) bool { return slices.Contains(now, name) })
	require.Empty(t, gone, "these were released, and are gone")
}

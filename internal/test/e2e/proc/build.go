package proc

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const mainPackage = "github.com/stowmq/stowmq/cmd/stowmq"

// buildDir holds the binary while Main runs.
var buildDir string

// Main runs a package's tests, then removes the binary that they built. Call it from TestMain.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "stowmq-build-")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	buildDir = dir
	m.Run()
}

// Binary returns the path of the stowmq binary, building it on the first call.
func Binary(t testing.TB) string {
	t.Helper()
	require.NotEmpty(t, buildDir, "TestMain must call proc.Main")
	path, err := buildOnce()
	require.NoError(t, err)
	return path
}

var buildOnce = sync.OnceValues(func() (string, error) {
	path := filepath.Join(buildDir, "stowmq")
	if _, err := goTool("build", "-buildvcs=false", "-o", path, mainPackage); err != nil {
		return "", err
	}
	return path, dependOnSources()
})

// dependOnSources opens the binary's source directories. The go command caches a test's result by the files that
// the test process opens, so without this it would report an old pass for a changed broker.
func dependOnSources() error {
	dirs, err := goTool("list", "-buildvcs=false", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", mainPackage)
	if err != nil {
		return err
	}
	for dir := range strings.Lines(dirs) {
		if _, err := os.ReadDir(strings.TrimSuffix(dir, "\n")); err != nil {
			return err
		}
	}
	return nil
}

func goTool(args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(context.Background(), "go", args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", args[0], err, &stderr)
	}
	return string(out), nil
}

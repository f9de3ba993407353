package upgrade

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	module  = "github.com/stowmq/stowmq"
	apidiff = "golang.org/x/exp/cmd/apidiff@v0.0.0-20261211212107-2c960c75c82f"
)

func runAPIDiff(t *testing.T, dir string, env []string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"run", apidiff}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	return string(out)
}

// apidiff succeeds whatever it finds, so the release is given one more function
// than it had. That must be reported, and nothing else.
func TestGoAPIIsKept(t *testing.T) {
	begin(t)
	dir := t.TempDir()
	planted, overlay, exports := filepath.Join(dir, "planted.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "exports")
	require.NoError(t, os.WriteFile(planted, []byte("package confirm\n\nfunc Planted() {}\n"), 0o600))
	replace, err := json.Marshal(map[string]map[string]string{"Replace": {released.path("src", "confirm", "planted.go"): planted}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(overlay, replace, 0o600))

	// These are the settings of `make build`, whose compiled packages are then used again.
	const asBuilt = "GOFLAGS=-trimpath -buildvcs=false"
	runAPIDiff(t, released.path("src"), []string{"CGO_ENABLED=0", asBuilt + " -overlay=" + overlay}, "-m", "-w", exports, module)
	changes := runAPIDiff(t, "../../..", []string{"CGO_ENABLED=0", asBuilt}, "-m", "-incompatible", exports, module)
	require.Equal(t, "- ./confirm.Planted: removed\n", changes)
}

package upgrade

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const configSource = "internal/config/*.go"

var (
	keyPart      = regexp.MustCompile(`"(\.?[a-z_]+(?:\.[a-z_]+)*\.?)"`)
	variableName = regexp.MustCompile(`"((?:RABBITMQ|STOWMQ)_[A-Z_]+)"`)
	// keyNotTaken is what check-config says of a key that sets nothing.
	keyNotTaken = regexp.MustCompile(`: (\S+): (?:has no effect|cannot honour this security setting): `)
)

func firstGroups(pattern *regexp.Regexp, text string) (groups []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	return slices.Compact(slices.Sorted(slices.Values(groups)))
}

// possibleKeys returns far more than the keys: the strings of the released
// source, alone and in the pairs that it may join them in.
func possibleKeys(t *testing.T) (keys []string) {
	parts := firstGroups(keyPart, releasedSource(t, configSource))
	for _, first := range parts {
		for _, second := range append(parts, "") {
			key := first + second
			isJoined := second == "" || strings.HasSuffix(first, ".") != strings.HasPrefix(second, ".")
			if isJoined && key == strings.Trim(key, ".") {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// checkConfig returns the report, whether or not the configuration is valid.
func (r release) checkConfig(t *testing.T, env []string, args ...string) string {
	cmd := exec.CommandContext(t.Context(), r.stowmq(), append([]string{"check-config"}, args...)...)
	cmd.Env = append([]string{}, env...)
	out, err := cmd.CombinedOutput()
	require.NotNil(t, cmd.ProcessState, err)
	return string(out)
}

// takenKeys returns those of keys that set something.
func (r release) takenKeys(t *testing.T, keys []string) (taken []string) {
	const perReport = 150 // it lists at most 200 problems
	const unknown = "no_such_key"
	file := filepath.Join(t.TempDir(), "rabbitmq.conf")
	for some := range slices.Chunk(keys, perReport) {
		require.NoError(t, os.WriteFile(file, []byte(strings.Join(some, " = 0\n")+" = 0\n"+unknown+" = 0\n"), 0o600))
		notTaken := firstGroups(keyNotTaken, r.checkConfig(t, nil, "--config", file))
		require.Contains(t, notTaken, unknown, "the report is not understood")
		taken = append(taken, slices.DeleteFunc(slices.Clone(some), func(key string) bool { return slices.Contains(notTaken, key) })...)
	}
	return taken
}

func TestConfigurationKeysAreKept(t *testing.T) {
	begin(t)
	before := released.takenKeys(t, possibleKeys(t))
	requireAllKept(t, before, current.takenKeys(t, before), "management.ssl.certfile")
}

// readVariables returns those of names that change what check-config says.
func (r release) readVariables(t *testing.T, names []string) []string {
	usual := r.checkConfig(t, nil)
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return r.checkConfig(t, []string{name + "=1"}) == usual })
}

func TestEnvironmentVariablesAreKept(t *testing.T) {
	begin(t)
	names := firstGroups(variableName, releasedSource(t, configSource))
	requireAllKept(t, released.readVariables(t, names), current.readVariables(t, names), "RABBITMQ_NODE_PORT")
}

// Package docker_test runs the image's entrypoint against stand-ins for the
// programs that it calls, so that it needs no container engine.
package docker_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/config"
)

// here is the directory of the entrypoint.
var here = func() string {
	dir, _ := filepath.Abs(".")
	dir, _ = filepath.EvalSymlinks(dir)
	return dir
}()

var serve = "stowmq serve --config " + here + "/defaults.conf"

// container is a directory that stands for a container's filesystem.
type container struct {
	t    *testing.T
	root string
}

func newContainer(t *testing.T) container {
	c := container{t, t.TempDir()}
	c.program("stowmq", `echo stowmq "$@"`)
	c.program("id", "echo 1000")
	c.program("mountpoint", "exit 1")
	return c
}

func (c container) write(path, content string) {
	path = filepath.Join(c.root, path)
	require.NoError(c.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(c.t, os.WriteFile(path, []byte(content), 0o700))
}

func (c container) program(name, script string) { c.write("bin/"+name, "#!/bin/sh\n"+script+"\n") }

func (c container) run(env []string, args ...string) (string, error) {
	cmd := exec.CommandContext(c.t.Context(), "./entrypoint", args...)
	cmd.Env = append([]string{"PATH=" + c.root + "/bin:/usr/bin:/bin", "RABBITMQ_DATA_DIR=" + c.root + "/volume"}, env...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (c container) output(env []string, args ...string) string {
	out, err := c.run(env, args...)
	require.NoError(c.t, err, out)
	return out
}

// withConf gives the container a rabbitmq.conf, named without its extension as RabbitMQ allows.
func (c container) withConf() []string {
	c.write("etc/rabbitmq.conf", "")
	return []string{"RABBITMQ_CONFIG_FILE=" + c.root + "/etc/rabbitmq"}
}

func TestCommands(t *testing.T) {
	c := newContainer(t)
	env := c.withConf()
	c.write("etc/conf.d/10.conf", "")
	want := serve + " --config " + c.root + "/etc/rabbitmq.conf --config " + c.root + "/etc/conf.d"
	assert.Equal(t, want+"\n", c.output(env))
	assert.Equal(t, want+"\n", c.output(env, "rabbitmq-server"))
	assert.Equal(t, want+" --heartbeat 5\n", c.output(env, "serve", "--heartbeat", "5"))
	assert.Equal(t, want+" --heartbeat 5\n", c.output(env, "--heartbeat", "5"))
	assert.Equal(t, "stowmq version\n", c.output(env, "stowmq", "version"))
}

func TestScriptsCallItByRabbitMQsNames(t *testing.T) {
	c := newContainer(t)
	env := c.withConf()
	c.program("setsid", `echo setsid "$@"`)
	for _, name := range []string{"rabbitmq-server", "docker-entrypoint.sh"} {
		require.NoError(t, os.Symlink(here+"/entrypoint", c.root+"/bin/"+name))
	}
	want := serve + " --config " + c.root + "/etc/rabbitmq.conf\n"
	assert.Equal(t, want, c.output(env, "sh", "-c", "rabbitmq-server"))
	assert.Equal(t, want, c.output(env, "sh", "-c", "docker-entrypoint.sh rabbitmq-server"))
	assert.Equal(t, "setsid --fork "+want, c.output(env, "sh", "-c", "rabbitmq-server -detached"))
}

func TestWarnsOfRabbitMQData(t *testing.T) {
	c := newContainer(t)
	c.write("volume/mnesia/rabbit@old/schema.DAT", "")
	out := c.output(c.withConf())
	assert.Contains(t, out, "holds RabbitMQ's data")
	assert.Contains(t, out, serve)
}

func TestDataGoesOnAVolumeMountedAtMnesia(t *testing.T) {
	c := newContainer(t)
	c.program("mountpoint", "exit 0")
	c.program("stowmq", `touch "$STOWMQ_DATA_DIR/log"`)
	assert.Empty(t, c.output(c.withConf()))
	assert.FileExists(t, c.root+"/volume/mnesia/stowmq/log")
}

func TestErlangSettingsAreTakenIn(t *testing.T) {
	c := newContainer(t)
	env := c.withConf()
	c.write("etc/advanced.config", "% nothing\n[].\n")
	assert.NotContains(t, c.output(env), "--rabbitmq-dir")
	c.write("etc/advanced.config", "[{rabbit, [{auth_backends, [ldap]}]}].\n")
	assert.Contains(t, c.output(env), " --rabbitmq-dir "+c.root+"/etc\n")
}

func TestBrokerIsToldWhereTheOtherFilesAre(t *testing.T) {
	c := newContainer(t)
	c.program("stowmq", `echo "$RABBITMQ_ENABLED_PLUGINS_FILE,$RABBITMQ_CONF_ENV_FILE"`)
	env := c.withConf()
	assert.Equal(t, ",\n", c.output(env))
	c.write("etc/enabled_plugins", "[rabbitmq_shovel].")
	c.write("etc/rabbitmq-env.conf", "NODE_PORT=5673")
	assert.Equal(t, c.root+"/etc/enabled_plugins,"+c.root+"/etc/rabbitmq-env.conf\n", c.output(env))
	assert.Equal(t, ",\n", c.output(env, "--rabbitmq-dir", "/elsewhere"))
	assert.Equal(t, "/own,/other\n", c.output(append(env, "RABBITMQ_ENABLED_PLUGINS_FILE=/own", "RABBITMQ_CONF_ENV_FILE=/other")))
}

func TestRootGivesAwayOnlyItsOwnFolder(t *testing.T) {
	c := newContainer(t)
	c.program("id", "echo 0")
	c.program("find", `echo find "$@"`)
	c.program("setpriv", `echo setpriv "$@"`)
	out := c.output(c.withConf())
	assert.DirExists(t, c.root+"/volume/stowmq")
	assert.Contains(t, out, "find "+c.root+"/volume/stowmq/ ")
	assert.Regexp(t, "setpriv --reuid 999 --regid 999 .* "+serve, out)
}

func TestGuestMayConnectFromOutsideWithAWarning(t *testing.T) {
	cfg, warnings, err := config.Load(config.Sources{Files: []string{"defaults.conf"}, Getenv: func(string) string { return "" }})
	require.NoError(t, err)
	assert.Empty(t, cfg.LoopbackUsers)
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "guest/guest")
}

func TestMetricsPortIsOpenUnlessTheUserSaysOtherwise(t *testing.T) {
	for conf, want := range map[string][]string{
		"":                               {":15692"},
		"prometheus.tcp.ip = 127.0.0.1":  {"127.0.0.1:15692"},
		"prometheus.tcp.port = 9419":     {":9419"},
		"prometheus.tcp.listener = none": nil,
	} {
		c := newContainer(t)
		c.write("rabbitmq.conf", conf)
		cfg, _, err := config.Load(config.Sources{Files: []string{"defaults.conf", c.root + "/rabbitmq.conf"}, Getenv: func(string) string { return "" }})
		require.NoError(t, err)
		assert.ElementsMatch(t, want, cfg.Metrics.Addrs, conf)
	}
}

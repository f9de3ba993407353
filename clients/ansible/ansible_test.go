//go:build ansible

// Package ansible runs the modules of Ansible's collection community.rabbitmq
// against a broker. Run it through clients/ansible/run, which installs them.
package ansible

import (
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

func TestMain(m *testing.M) { proc.Main(m) }

func TestEveryModuleIsInAPlaybook(t *testing.T) {
	modules, err := filepath.Glob(filepath.Join(os.Getenv("ANSIBLE_COLLECTIONS_PATH"), "ansible_collections/community/rabbitmq/plugins/modules/rabbitmq_*.py"))
	require.NoError(t, err)
	require.NotEmpty(t, modules)
	var playbooks []byte
	for _, name := range []string{"declare.yml", "use.yml"} {
		text, err := os.ReadFile(name)
		require.NoError(t, err)
		playbooks = append(playbooks, text...)
	}
	for _, module := range modules {
		assert.Contains(t, string(playbooks), "community.rabbitmq."+strings.TrimSuffix(filepath.Base(module), ".py")+":")
	}
}

func TestPlaybooks(t *testing.T) {
	broker, links := proc.Start(t, proc.Options{}), t.TempDir()
	for _, tool := range []string{"rabbitmqctl", "rabbitmq-diagnostics", "rabbitmq-plugins", "rabbitmq-upgrade"} {
		require.NoError(t, os.Symlink(proc.Binary(t), filepath.Join(links, tool)))
	}
	api, err := url.Parse(broker.HTTPURL)
	require.NoError(t, err)

	recap := regexp.MustCompile(`ok=(\d+) +changed=(\d+)`)
	play := func(playbook string) (tasks, changed, output string) {
		t.Helper()
		// Debian's packages are visible only to Debian's interpreter.
		cmd := exec.CommandContext(t.Context(), "/usr/bin/ansible-playbook", playbook, "--inventory", "localhost,", "--connection", "local",
			"--extra-vars", "ansible_python_interpreter=/usr/bin/python3 http_port="+api.Port()+" amqp_addr="+broker.Addr)
		cmd.Env = append(os.Environ(), "PATH="+links+":"+os.Getenv("PATH"), "STOWMQ_DATA_DIR="+broker.DataDir, "LC_ALL=C.UTF-8", "no_proxy=127.0.0.1",
			"ANSIBLE_HOME="+t.TempDir(), "ANSIBLE_PIPELINING=1", "ANSIBLE_NOCOLOR=1")
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		counts := recap.FindStringSubmatch(string(out))
		require.NotNil(t, counts, "%s", out)
		return counts[1], counts[2], string(out)
	}
	converge := func(playbook string) {
		t.Helper()
		tasks, changed, output := play(playbook)
		require.Equal(t, tasks, changed, "each task of %s has something to do:\n%s", playbook, output)
		_, changed, output = play(playbook)
		require.Equal(t, "0", changed, "a second run of %s has nothing to do:\n%s", playbook, output)
	}
	expect := func(want string, args ...string) {
		t.Helper()
		out, status := proc.Run(t, append([]string{"ctl", "--data-dir", broker.DataDir, "--silent", "--vhost", "shop"}, args...)...)
		assert.Zero(t, status, out)
		assert.Equal(t, want, strings.TrimSpace(out), args)
	}

	converge("declare.yml")
	expect("order.placed\tquorum\tbounded", "list_queues", "name", "type", "policy")
	expect(`{"max-connections":50,"max-queues":60}`, "list_vhost_limits")
	expect("till\torders\t^order\\.\t.*", "list_topic_permissions")

	play("use.yml")
	expect("", "authenticate_user", "by-certificate", "changed")

	converge("remove.yml")
	expect("", "list_queues")
	expect("shop", "list_vhosts")
}

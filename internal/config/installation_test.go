package config

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type folder map[string]string

func (f folder) save(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range f {
		write(t, filepath.Join(dir, name), strings.ReplaceAll(content, "DIR", dir))
	}
	return dir
}

// said returns the warnings and errors of a load, with paths relative to dir.
func said(dir string, warnings []string, err error) string {
	if err != nil {
		warnings = append(warnings, "error: "+err.Error())
	}
	return strings.ReplaceAll(strings.Join(warnings, "\n"), dir+"/", "")
}

func (f folder) load(t *testing.T, variables env) (Config, string) {
	t.Helper()
	dir := f.save(t)
	cfg, warnings, err := Load(Sources{RabbitMQDir: dir, Getenv: variables.get})
	return cfg, said(dir, warnings, err)
}

var etcRabbitMQ = folder{
	"rabbitmq.conf":     "heartbeat = 1\nchannel_max = 1\nframe_max = 8192\ncluster_name = $(default_vhost)\n",
	"conf.d/10.conf":    "heartbeat = 2\nlisteners.tcp = none\ndefault_vhost = shop\n",
	"advanced.config":   "% Tuning\n[{rabbit, [\n  {channel_max, 3}, % per connection\n  {consumer_timeout, undefined}\n]}].\n",
	"rabbitmq-env.conf": "# Names\nSITE=eu\nexport NODENAME=\"rabbit@${SITE}-1\" # ours\n",
	"enabled_plugins":   "[rabbitmq_management,\n rabbitmq_prometheus,\n rabbitmq_mqtt].\n",
}

var erlangArguments = env{"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": `+P1048576 -rabbit frame_max 4096 disk_free_limit 2147483648 -rabbitmq_management path_prefix "/mq"`}

func TestRabbitMQDirTakesInEverythingHoweverItIsSaved(t *testing.T) {
	want := Default()
	want.Heartbeat, want.ChannelMax, want.FrameMax, want.ConsumerTimeout = 2*time.Second, 3, 4096, 0
	want.AMQPAddrs, want.Metrics.Addrs, want.Web.PathPrefix = nil, []string{":15692"}, "/mq"
	want.NodeName, want.ClusterName, want.DefaultVHost, want.DiskFreeLimit = "rabbit@eu-1", "shop", "shop", Threshold{Bytes: 2 << 30}
	for _, resave := range []func(string) string{
		strings.Clone,
		func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\t\r\n") },
		strings.TrimSpace,
	} {
		files := folder{}
		for name, content := range etcRabbitMQ {
			files[name] = resave(content)
		}
		cfg, messages := files.load(t, erlangArguments)
		assert.Equal(t, want, cfg)
		assert.Equal(t, `RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: +P: has no effect: it is for the Erlang runtime
rabbitmq-env.conf:2: SITE: has no effect: StowMQ has no such variable
enabled_plugins:3: rabbitmq_mqtt: StowMQ does not have this plugin`, messages)
	}
}

func TestConfigNamesWhatItLeavesOutAndStartsWithoutIt(t *testing.T) {
	dir := etcRabbitMQ.save(t)
	write(t, dir+"/rabbitmq.conf", "heartbeat = 1")
	write(t, dir+"/conf.d/20.conf", "auth_backends.1 = ldap\nnonsense")
	cfg, warnings, err := Load(Sources{Files: []string{dir + "/rabbitmq.conf"}, Getenv: erlangArguments.get})
	require.NoError(t, err)
	want := Default()
	want.Heartbeat = time.Second
	assert.Equal(t, want, cfg)
	for _, named := range []string{
		"conf.d/10.conf:2: listeners.tcp: is left out", "conf.d/20.conf:1: auth_backends.1: is left out",
		"conf.d/20.conf:2: expected key = value (it is left out)", "advanced.config:4: consumer_timeout: is left out",
		"rabbitmq-env.conf:3: node_name: is left out", "enabled_plugins:2: rabbitmq_prometheus: is left out",
		"enabled_plugins:3: rabbitmq_mqtt: StowMQ does not have", "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: management.path_prefix: is left out",
	} {
		assert.Contains(t, said(dir, warnings, nil), named)
	}
	assert.NotContains(t, said(dir, warnings, nil), "rabbitmq.conf")

	require.NoError(t, os.Remove(dir+"/conf.d/20.conf"))
	_, warnings, err = Load(Sources{Files: []string{dir + "/conf.d/"}, Getenv: env{"RABBITMQ_DEFAULT_VHOST": "v"}.get})
	assert.Contains(t, said(dir, warnings, err), "rabbitmq.conf:1: heartbeat: is left out")
	assert.NotRegexp(t, "conf.d|default_vhost", said(dir, warnings, err))
}

func TestVariablesMoveTheFiles(t *testing.T) {
	cfg, messages := folder{
		"rabbitmq-env.conf": "CONFIG_FILE=DIR/other/main\nRABBITMQ_CONFIG_FILES='DIR/other/*.part'\nADVANCED_CONFIG_FILE=DIR/absent\n" +
			"SERVER_ADDITIONAL_ERL_ARGS=\"-rabbit default_vhost <<\\\"v\\\">>\"\nNODE_PORT=1\nNODE_IP_ADDRESS=127.0.0.1",
		"rabbitmq.conf":   "heartbeat = 1",
		"other/main.conf": "channel_max = 2",
		"other/a.part":    "frame_max = 8192",
	}.load(t, env{"RABBITMQ_NODE_PORT": "2"})
	assert.Equal(t, "rabbitmq-env.conf:3: has no effect: there is no such file", messages)
	assert.Equal(t, []any{time.Minute, 2, 8192, "v", []string{"127.0.0.1:2"}}, []any{cfg.Heartbeat, cfg.ChannelMax, cfg.FrameMax, cfg.DefaultVHost, cfg.AMQPAddrs})
}

func TestEnvironmentFileMeansWhatItDoesToAShell(t *testing.T) {
	cfg, messages := folder{"rabbitmq-env.conf": "#!/bin/sh\n# caf\xe9\n" + `
SERVER_ADDITIONAL_ERL_ARGS="-rabbit channel_max 7 \
  -rabbit heartbeat 8
  -rabbit frame_max 8192"
export SERVER_ADDITIONAL_ERL_ARGS
RABBITMQ_NODENAME=rabbit@${HOSTNAME%%.*}; NODENAME=second
export DEFAULT_USER=${SHOP_USER:-till} DEFAULT_VHOST=a\ b'\c'"\d"
DEFAULT_PASS=p#ss`}.load(t, env{"HOSTNAME": "one.example.test"})
	assert.Empty(t, messages)
	assert.Equal(t, []any{7, 8 * time.Second, 8192}, []any{cfg.ChannelMax, cfg.Heartbeat, cfg.FrameMax})
	assert.Equal(t, []string{"rabbit@one", "till", `a b\c\d`, "p#ss"}, []string{cfg.NodeName, cfg.DefaultUser, cfg.DefaultVHost, cfg.DefaultPass})
}

func TestAdvancedConfigMeansWhatItsKeysDo(t *testing.T) {
	cfg, messages := folder{"rabbitmq.config": `[
  {rabbit, [
    {tcp_listeners, [5673, {"127.0.0.1", 1}, {{10,0,0,7}, 2}, {{0,0,0,0,0,0,0,16#1}, 3}]},
    {ssl_listeners, [5671]},
    {ssl_options, [{cacertfile, "/ca"}, {certfile, "/c" "ert"}, {keyfile, <<"/key">>}, {verify, verify_peer}, {depth, 2}, {versions, ['tlsv1.3']}]},
    {auth_mechanisms, ['EXTERNAL', 'PLAIN']},
    {auth_backends, [rabbit_auth_backend_internal]},
    {loopback_users, [<<"ops.bot">>]},
    {default_pass, <<"p\x{e4}ss \"%\" ü"/utf8>>},
    {default_user_tags, [monitoring]},
    {default_permissions, [<<"^a\\.">>, <<"">>, <<"c">>]},
    {vm_memory_high_watermark, 0.4},
    {disk_free_limit, {mem_relative, 1.5}},
    {max_message_size, 1_048_576},
    {log, [{console, [{enabled, true}, {level, warning}]}]}
  ]},
  {rabbitmq_management, [{listener, [{port, 8080}]}, {cors_allow_origins, ["https://a.example"]}]},
  {rabbitmq_prometheus, [{tcp_config, [{port, 9}]}]}
].`}.load(t, nil)
	assert.Empty(t, messages)
	assert.Equal(t, mustLoad(t, `listeners.tcp = 5673,127.0.0.1:1,10.0.0.7:2,[::1]:3
listeners.ssl = 5671
ssl_options.cacertfile = /ca
ssl_options.certfile = /cert
ssl_options.keyfile = /key
ssl_options.verify = verify_peer
ssl_options.depth = 2
ssl_options.versions = tlsv1.3
auth_mechanisms = EXTERNAL,PLAIN
loopback_users = none
loopback_users.ops\.bot = true
default_pass = päss "%" ü
default_user_tags.monitoring = true
default_permissions.configure = ^a\.
default_permissions.write = ''
default_permissions.read = c
vm_memory_high_watermark.relative = 0.4
disk_free_limit.relative = 1.5
max_message_size = 1MiB
log.console.level = warning
management.tcp.port = 8080
management.cors.allow_origins.1 = https://a.example
prometheus.tcp.port = 9`, nil), cfg)
	assert.Equal(t, slog.LevelWarn, cfg.LogLevel)
}

func TestMistakesInTheOtherFilesAreNamedWithoutTheirSecrets(t *testing.T) {
	const refusal = "cannot honour this security setting"
	for _, c := range []struct{ file, content, want string }{
		{"advanced.config", "[{rabbit, [\n{default_pass, <<\"hunter2\">>}\n{a, b}]}].", "advanced.config:3: expected an Erlang term"},
		{"advanced.config", `[{rabbit, ["hunter2"]}].`, "advanced.config:1: expected a list of {name, value}"},
		{"advanced.config", strings.Repeat("[", 1<<10), "advanced.config:1: expected an Erlang term"},
		{"advanced.config", `[{rabbit, [{default_pass, {encrypted, <<"hunter2">>}}]}].`, "encrypted values cannot be read"},
		{"advanced.config", `[{rabbit, [{auth_backends, [{rabbit_auth_backend_internal, [rabbit_auth_backend_internal, rabbit_auth_backend_ip_range]}]}]}].`, refusal},
		{"advanced.config", `[{rabbit, [{ssl_options, [{verify_fun, {fun hunter2:check/3, []}}]}]}].`, refusal},
		{"advanced.config", `[{rabbitmq_trust_store, [{directory, "hunter2"}]}].`, refusal},
		{"advanced.config", "[{rabbit, [{default_pass, <<\"hunter\xe9\">>}]}].", "advanced.config:1: default_pass: the value is not valid UTF-8"},
		{"rabbitmq-env.conf", "DEFAULT_PASS=hunter\xe9", "rabbitmq-env.conf:1: DEFAULT_PASS: the value is not valid UTF-8"},
		{"rabbitmq-env.conf", "A=1\nDEFAULT_PASS='hunter2\n", "rabbitmq-env.conf:2: expected NAME=value"},
		{"rabbitmq-env.conf", "A=1\n. /etc/hunter2", "rabbitmq-env.conf:2: expected NAME=value"},
		{"rabbitmq-env.conf", "DEFAULT_PASS=a hunter2", "rabbitmq-env.conf:1: expected NAME=value"},
		{"rabbitmq-env.conf", "DEFAULT_PASS=a>hunter2", "rabbitmq-env.conf:1: expected NAME=value"},
		{"rabbitmq-env.conf", "DEFAULT_PASS=<(hunter2)", "expected NAME=value"},
		{"rabbitmq-env.conf", "DEFAULT_PASS=$(cat hunter2)", "rabbitmq-env.conf:1: DEFAULT_PASS: expected NAME=value"},
		{"rabbitmq-env.conf", "DEFAULT_PASS=\"`cat hunter2`\"", "rabbitmq-env.conf:1: DEFAULT_PASS: expected NAME=value"},
		{"rabbitmq-env.conf", "NODENAME=${A:?hunter2}", "expected NAME=value"},
		{"rabbitmq-env.conf", "A=aaaaaaaa\n" + strings.Repeat("A=$A$A$A$A\n", 40), "expected NAME=value"},
		{"rabbitmq-env.conf", `SERVER_START_ARGS='-rabbit default_pass <<"a hunter2 b">>'`, "-rabbit default_pass: expected an Erlang term"},
		{"enabled_plugins", "hunter2, b", "enabled_plugins:1: expected a list"},
	} {
		_, messages := folder{c.file: c.content}.load(t, env{"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-setcookie -hunter2"})
		assert.Contains(t, messages, "error: ")
		assert.Contains(t, messages, c.want)
		assert.NotContains(t, messages, "hunter")
	}
	_, _, err := Load(Sources{RabbitMQDir: t.TempDir() + "/absent", Getenv: env{}.get})
	assert.ErrorContains(t, err, "no such file")
}

// FuzzOtherFiles leaves out the variables that name files, which would be opened.
func FuzzOtherFiles(f *testing.F) {
	for _, content := range etcRabbitMQ {
		f.Add([]byte(content))
	}
	f.Add([]byte(erlangArguments.get("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS")))
	f.Add([]byte(`[{rabbit,[{tcp_listeners,[{{1,2,3,4},16#f}]},{a,#{'b c'=><<"\x{1}\7"/utf8>>}},{c,fun a:b/1}]}].`))
	f.Fuzz(func(t *testing.T, data []byte) {
		l := newLoader()
		vars := variables{getenv: env{}.get}
		vars.parseAssignments("fuzz", data, new(report))
		l.add(advancedLayer, parseAdvanced("fuzz", data, new(report)))
		l.add(advancedLayer, parsePlugins("fuzz", data, new(report)))
		l.add(argumentLayer, parseErlangArguments(Setting{Origin: "fuzz:1", Value: string(data)}, new(report)))
		l.add(environmentLayer, vars.settings(&l.report))
		l.readAll()
		for _, err := range l.errs {
			require.Regexp(t, `^fuzz:\d+\b`, err.Error())
		}
	})
}

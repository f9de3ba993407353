package config

import (
	"crypto/tls"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type env map[string]string

func (e env) get(name string) string { return e[name] }

func write(t *testing.T, path, content string) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// load reads conf as rabbitmq.conf; flags are key=value.
func load(t *testing.T, conf string, variables env, flags ...string) (Config, string, error) {
	t.Helper()
	src := Sources{Files: []string{write(t, filepath.Join(t.TempDir(), "rabbitmq.conf"), conf)}, Getenv: variables.get}
	for _, flag := range flags {
		key, value, _ := strings.Cut(flag, "=")
		src.Flags = append(src.Flags, Setting{Key: key, Value: value, Origin: "--set"})
	}
	cfg, warnings, err := Load(src)
	return cfg, strings.Join(warnings, "\n"), err
}

func mustLoad(t *testing.T, conf string, variables env, flags ...string) Config {
	t.Helper()
	cfg, _, err := load(t, conf, variables, flags...)
	require.NoError(t, err)
	return cfg
}

func fixture(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("testdata/every-setting.conf")
	require.NoError(t, err)
	return string(data)
}

func TestNothingGivesTheDefaults(t *testing.T) {
	cfg, warnings, err := load(t, "", nil)
	require.NoError(t, err)
	assert.Empty(t, warnings)
	assert.Equal(t, Default(), cfg)
}

func TestEverySettingHoweverTheFileIsSaved(t *testing.T) {
	want := Config{
		DataDir: "/srv/orders", NodeName: "orders@one", ClusterName: "orders eu",
		AMQPAddrs: []string{"127.0.0.1:5673", "[::1]:5673"}, AMQPSAddrs: []string{":5671"},
		HTTPAddrs: []string{"10.0.0.7:8080"}, HTTPSAddrs: []string{":8443"},
		TLS: TLS{
			CertFile: "/tls/cert.pem", KeyFile: "/tls/key.pem", CAFile: "/tls/ca.pem", VerifyPeer: true, RequirePeerCert: true,
			MinVersion: tls.VersionTLS12, MaxVersion: tls.VersionTLS12,
			CipherSuites: []uint16{tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384, tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256},
		},
		ManagementTLS:  TLS{CertFile: "/tls/ui.pem", KeyFile: "/tls/ui-key.pem", MinVersion: tls.VersionTLS13, MaxVersion: tls.VersionTLS13},
		Web:            Default().Web,
		Metrics:        Default().Metrics,
		Logins:         Default().Logins,
		AuthMechanisms: []string{"EXTERNAL", "PLAIN"}, CertLoginFrom: LoginFromCommonName,
		CertLoginName: Default().CertLoginName, Anonymous: Default().Anonymous,
		DefaultUser: "shop", DefaultPass: "päss #1 = x", DefaultVHost: "orders", DefaultUserTags: []string{"monitoring"},
		DefaultPermissions: Permissions{Configure: `^(?!amq\.)`, Write: "", Read: "^order"},
		LoopbackUsers:      []string{"guest", "ops.bot"}, DefaultQueueType: "quorum", LoadDefinitions: "/etc/orders.json",
		Heartbeat: 20 * time.Second, HandshakeTimeout: 2500 * time.Millisecond, ConsumerTimeout: time.Hour,
		FrameMax: 8192, ChannelMax: 64, MaxConnections: 0,
		MaxMessageSize: 1 << 20, MaxTransactionSize: 50_000_000, MaxUnfinishedBytes: 1 << 30,
		MemoryWatermark: Threshold{Bytes: 2 << 30}, DiskFreeLimit: Threshold{Fraction: 1.5}, LogLevel: slog.LevelWarn,
	}
	conf := fixture(t)
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(conf)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for form, saved := range map[string]string{
		"plain":            conf,
		"BOM":              "\ufeff" + conf,
		"CRLF":             strings.ReplaceAll(conf, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(conf, "\n", "\r"),
		"UTF-16":           string(wide),
		"indented":         strings.ReplaceAll(conf, "\n", " \t\n\n\t "),
		"comments":         strings.ReplaceAll(conf, "\n", " # caf\xe9\n"),
		"no final newline": strings.TrimSpace(conf),
		"twice":            conf + "\ufeff" + conf,
	} {
		t.Run(form, func(t *testing.T) {
			cfg, warnings, err := load(t, saved, nil)
			require.NoError(t, err)
			assert.Empty(t, warnings)
			assert.Equal(t, want, cfg)
		})
	}
}

func TestFlagsBeatEnvironmentBeatsFile(t *testing.T) {
	conf := `default_user = file
default_vhost = file
cluster_name = file
listeners.tcp.a = 1
listeners.tcp.b = 2
management.tcp.port = 3
disk_free_limit.absolute = 1GB
log.console.level = debug`
	variables := env{"RABBITMQ_DEFAULT_USER": "env", "RABBITMQ_DEFAULT_VHOST": "env", "RABBITMQ_NODE_PORT": "4", "STOWMQ_DATA_DIR": "/env"}
	cfg := mustLoad(t, conf, variables, "default_user=flag", "listeners.http=5,localhost:6", "disk_free_limit=50%", "log.default.level=error")
	assert.Equal(t, []string{"flag", "env", "file", "/env"}, []string{cfg.DefaultUser, cfg.DefaultVHost, cfg.ClusterName, cfg.DataDir})
	assert.Equal(t, []string{":4"}, cfg.AMQPAddrs)
	assert.Equal(t, []string{":5", "localhost:6"}, cfg.HTTPAddrs)
	assert.Equal(t, Threshold{Fraction: 0.5}, cfg.DiskFreeLimit)
	assert.Equal(t, slog.LevelError, cfg.LogLevel)
	assert.Empty(t, mustLoad(t, conf, variables, "listeners.tcp=none").AMQPAddrs)
}

func TestWhoIsKeptToLoopback(t *testing.T) {
	asGuest := env{"RABBITMQ_DEFAULT_USER": "guest"}
	for _, c := range []struct {
		conf      string
		variables env
		want      []string
		warned    bool
	}{
		{"default_user = guest", nil, []string{"guest"}, false},
		{"loopback_users.ops = true", nil, []string{"guest", "ops"}, false},
		{"loopback_users = none", nil, nil, true},
		{"loopback_users.guest = false", nil, nil, true},
		{"loopback_users.guest = false\nloopback_users.guest = true", nil, []string{"guest"}, false},
		{"", asGuest, nil, true},
		{"default_pass = other", asGuest, nil, false},
		{"loopback_users.guest = true", asGuest, []string{"guest"}, false},
		{"", env{"RABBITMQ_DEFAULT_USER": "shop"}, []string{"guest"}, true},
		{"", env{"RABBITMQ_DEFAULT_PASS": "other"}, []string{"guest"}, false},
	} {
		cfg, warnings, err := load(t, c.conf, c.variables)
		require.NoError(t, err)
		assert.ElementsMatch(t, c.want, cfg.LoopbackUsers, "%+v", c)
		assert.Equal(t, c.warned, strings.Contains(warnings, "guest/guest"), "%+v", c)
	}
}

func TestSizes(t *testing.T) {
	for value, want := range map[string]int64{
		"0": 0, "1000": 1000, "2k": 2000, "2kiB": 2048, "50MB": 50e6, "50M": 50e6, "50mb": 50e6,
		"3Mi": 3 << 20, "2GB": 2e9, "1.5 GiB": 3 << 29, "1TB": 1e12,
	} {
		assert.Equal(t, Threshold{Bytes: want}, mustLoad(t, "disk_free_limit.absolute = "+value, nil).DiskFreeLimit, value)
	}
}

func TestHTTPSAloneClosesThePlainPort(t *testing.T) {
	const keys = "\nssl_options.certfile = c\nssl_options.keyfile = k"
	for _, conf := range []string{"management.ssl.port = 99", "management.listener.port = 99\nmanagement.listener.ssl = true"} {
		cfg := mustLoad(t, conf+keys, nil)
		assert.Empty(t, cfg.HTTPAddrs)
		assert.Equal(t, []string{":99"}, cfg.HTTPSAddrs)
		assert.Equal(t, "c", cfg.ManagementTLS.CertFile)
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	for line, want := range map[string]string{
		"heartbeat = soon":                        "heartbeat: expected a whole number",
		"heartbeat = 1500ms":                      "heartbeat: expected a whole number",
		"heartbeat =":                             "heartbeat: the value is missing",
		"heartbeat 60":                            "expected key = value",
		"[{rabbit, []}].":                         "expected key = value; sections and the Erlang format",
		"frame_max = 100":                         "frame_max: expected a whole number from 4096",
		"listeners.tcp.a = 70000":                 "listeners.tcp.a: expected a port",
		"listeners.tcp.a = 10.0.0:1":              "listeners.tcp.a: expected a port",
		"listeners.ssl.a = 5671":                  "listeners.ssl.a: a TLS listener needs",
		"disk_free_limit.absolute = 1,5GB":        "disk_free_limit.absolute: expected a size",
		"disk_free_limit.absolute = 1.5":          "disk_free_limit.absolute: expected a size",
		"vm_memory_high_watermark.relative = 40":  "vm_memory_high_watermark.relative: expected a fraction",
		"vm_memory_high_watermark.relative = NaN": "vm_memory_high_watermark.relative: expected a fraction",
		"default_permissions.read = (":            "default_permissions.read: expected a regular expression",
		"default_queue_type = mirror":             "default_queue_type: expected one of classic, quorum, stream",
		"ssl_options.verify = verify_peer":        "ssl_options.verify: verify_peer needs",
		"ssl_options.fail_if_no_peer_cert = true": "ssl_options.fail_if_no_peer_cert: needs",
		"auth_mechanisms = none":                  "auth_mechanisms: no usable mechanism",
		"include missing.conf":                    "cannot read",
		"include missing/*.conf":                  "open",
		"include rabbitmq.conf":                   "cannot read",
	} {
		_, _, err := load(t, "# first\n\n"+line, nil)
		assert.ErrorContains(t, err, "rabbitmq.conf:3: "+want, line)
	}
}

func TestSecuritySettingsThatCannotBeHonouredStopTheStart(t *testing.T) {
	for _, conf := range []string{
		"auth_backends.1 = kerberos",
		"auth_backends.1.authn = rabbit_auth_backend_amqp",
		"ssl_options.key.RSAPrivateKey = x",
		"ssl_options.crl_check = true",
		"ssl_option.verify = verify_peer",
		"SSL_OPTIONS.verify = verify_peer",
		"ssl_options.versions.1 = tlsv1.1",
		"ssl_options.ciphers.1 = DHE-RSA-AES256-GCM-SHA384",
		"ssl_options.ciphers.1 = TLS_AES_256_GCM_SHA384",
		"management.listener.ssl_opts.crl_check = true",
		"management.disable_basic_auth = true",
		"credential_validator.min_length = 12",
		"definitions.import_backend = https",
	} {
		_, _, err := load(t, conf, nil)
		assert.ErrorContains(t, err, "cannot honour this security setting", conf)
	}
	_, _, err := load(t, "", env{"RABBITMQ_DEFAULT_PASS_FILE": "/run/secrets/pass"})
	assert.ErrorContains(t, err, "cannot honour this security setting")

	cfg, warnings, err := load(t, "auth_backends.1 = internal\nproxy_protocol = false\nanonymous_login_user = none", nil)
	require.NoError(t, err)
	assert.Empty(t, warnings)
	assert.Equal(t, []string{"PLAIN", "AMQPLAIN"}, cfg.AuthMechanisms)
}

func TestWarnings(t *testing.T) {
	for conf, want := range map[string]string{
		"num_acceptors.tcp = 10":        "num_acceptors.tcp: has no effect",
		"management.path_prefix = /a b": "management.path_prefix: has no effect: expected a path",
		"default_pass = ab#cd":          "default_pass: the value ends at the #",
		`default_pass = "ab"`:           "default_pass: the double quotes are part of the value",
		"loopback_users.ops = ops":      "loopback_users.ops: is neither true nor false",
		"disk_free_limit.relative = 1.0\ndisk_free_limit.absolute = 1GB": "disk_free_limit.relative: has no effect",
	} {
		_, warnings, err := load(t, conf, nil)
		require.NoError(t, err)
		assert.Contains(t, warnings, "rabbitmq.conf:1: "+want)
	}
}

func TestSecretsAreNeverRepeated(t *testing.T) {
	for _, conf := range []string{
		"default_pass hunter2", "default_pass: hunter2=", "default_pass = 'hunter2", "default_pass = hunter2#2",
		"default_pass = encrypted:hunter2", "default_pass = $(hunter2)", "default_pass = $(<hunter2)", "default_pass = hunter2\xff",
		"default_password = hunter2", "auth_ldap.dn_lookup_bind.password = hunter2", "heartbeat = 1 default_pass = hunter2",
	} {
		_, said, err := load(t, conf, nil)
		if err != nil {
			said += err.Error()
		}
		assert.Contains(t, said, "rabbitmq.conf:1: ", conf)
		assert.NotContains(t, said, "hunter2")
	}
	cfg := mustLoad(t, "default_pass = hunter2", nil)
	var described strings.Builder
	require.NoError(t, cfg.Describe(&described))
	assert.Contains(t, described.String(), `"guest"`)
	assert.NotContains(t, described.String(), "hunter2")
}

func TestIncludesDirectoriesAndSubstitution(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/secret", "from $(file)\n")
	write(t, dir+"/extra/user.conf", "default_user = shop-$(REGION)\ndefault_pass = $(<../secret)")
	write(t, dir+"/conf.d/10.conf", "heartbeat = 10")
	write(t, dir+"/conf.d/20.conf", "heartbeat = 20")
	write(t, dir+"/conf.d/30.conf.bak", "heartbeat = 30")
	main := write(t, dir+"/rabbitmq.conf", "heartbeat = 1\ninclude extra/*.conf # more")
	cfg, _, err := Load(Sources{Files: []string{main, dir + "/conf.d"}, Getenv: env{"REGION": "eu"}.get})
	require.NoError(t, err)
	assert.Equal(t, "shop-eu", cfg.DefaultUser)
	assert.Equal(t, "from $(file)", cfg.DefaultPass)
	assert.Equal(t, 20*time.Second, cfg.Heartbeat)

	_, _, err = Load(Sources{Files: []string{"/dev/zero"}, Getenv: env{}.get})
	assert.ErrorContains(t, err, "larger than 4 MiB")
}

// FuzzLoad leaves out includes and substitution, which would open real files.
func FuzzLoad(f *testing.F) {
	for line := range strings.Lines(fixture(f)) {
		f.Add([]byte(line))
	}
	f.Add([]byte("\xff\xfea\x00=\x00'\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		l := newLoader()
		l.add(fileLayer, parse("fuzz", data, &l.report))
		l.readAll()
		cfg, _, err := l.result()
		if err != nil {
			require.Regexp(t, `^fuzz:\d+: `, err.Error())
			return
		}
		for _, addr := range append(cfg.AMQPAddrs, cfg.HTTPAddrs...) {
			_, _, err := net.SplitHostPort(addr)
			require.NoError(t, err)
		}
		require.LessOrEqual(t, cfg.TLS.MinVersion, cfg.TLS.MaxVersion)
		require.Positive(t, cfg.MemoryWatermark.Resolve(1<<30))
		require.NotEmpty(t, cfg.AuthMechanisms)
	})
}

func TestAValueMayNameAnotherKey(t *testing.T) {
	cfg := mustLoad(t, `cluster_name = $(default_vhost).$( default_user )
default_vhost = first
default_vhost = $(default_user)-$(REGION)
default_user = shop
heartbeat = $(heartbeat)`, env{"REGION": "eu", "default_user": "beaten", "heartbeat": "9"})
	assert.Equal(t, "shop-eu.shop", cfg.ClusterName)
	assert.Equal(t, 9*time.Second, cfg.Heartbeat)

	_, _, err := load(t, "a = $(b)\nb = $(a)", nil)
	require.ErrorContains(t, err, "rabbitmq.conf:1: a: the keys named in $(...) refer to each other in a circle")
	doubling := "k = " + strings.Repeat("x", 1000)
	for key := "k"; len(key) < 30; key += "k" {
		doubling += "\nk" + key + " = $(" + key + ")$(" + key + ")"
	}
	_, _, err = load(t, doubling, nil)
	assert.ErrorContains(t, err, "larger than 4 MiB")
}

func TestWhatOpensTheMetricsPorts(t *testing.T) {
	const plugin, keys = "enabled_plugins = rabbitmq_prometheus\n", "prometheus.ssl.certfile = c\nprometheus.ssl.keyfile = k\n"
	for conf, want := range map[string][2][]string{
		"prometheus.return_per_object_metrics = true":                 {},
		"prometheus.tcp.port = 1":                                     {{":1"}},
		"prometheus.tcp.ip = 127.0.0.1":                               {{"127.0.0.1:15692"}},
		"prometheus.tcp.listener = 127.0.0.1:1":                       {{"127.0.0.1:1"}},
		"prometheus.tcp.listener = none\nprometheus.tcp.port = 15692": {},
		plugin:                             {{":15692"}},
		plugin + "prometheus.tcp.port = 1": {{":1"}},
		plugin + "prometheus.tcp.listener = none": {},
		plugin + keys:                    {{":15692"}, {":15691"}},
		keys + "prometheus.ssl.port = 2": {nil, {":2"}},
	} {
		m := mustLoad(t, conf, nil).Metrics
		assert.Equal(t, want, [2][]string{m.Addrs, m.TLSAddrs}, conf)
	}
}

func TestDefaultPolicies(t *testing.T) {
	cfg, warnings, err := load(t, `default_policies.operator.a\.b.expires = 1w1d0.5h
default_policies.operator.a\.b.max_length_bytes = 1MB
default_policies.operator.a\.b.classic_queues.queue_version = 2
default_policies.operator.empty.vhost_pattern = x
default_policies.operator.retries.delivery_limit = 5
default_policies.operator.retries.message_ttl = 3s
default_users.ann.password = hunter2`, nil)
	require.NoError(t, err)
	assert.Contains(t, warnings, "empty.vhost_pattern: this policy has no effect")
	assert.Contains(t, warnings, "retries.delivery_limit: this policy is narrowed to quorum_queues")
	var described strings.Builder
	require.NoError(t, cfg.Describe(&described))
	assert.Contains(t, described.String(), `"a.b" on all ".*", {"expires":693000000,"max-length-bytes":1048576,"queue-version":2}`)
	assert.Contains(t, described.String(), `"retries" on quorum_queues ".*", {"delivery-limit":5,"message-ttl":3000}`)
	assert.NotContains(t, described.String(), "hunter2")
}

func TestLocatorsAndSkippedDefinitions(t *testing.T) {
	for conf, balanced := range map[string]bool{
		"queue_leader_locator = balanced":                                         true,
		"queue_master_locator = min-masters":                                      true,
		"queue_leader_locator = client-local\nqueue_master_locator = min-masters": false,
		"queue_leader_locator = nearest":                                          false,
	} {
		cfg, warnings, err := load(t, conf, nil)
		require.NoError(t, err)
		assert.Equal(t, balanced, cfg.HouseRules.BalanceQueues, conf)
		assert.Equal(t, strings.Contains(conf, "nearest"), warnings != "", conf)
	}
	assert.True(t, mustLoad(t, "definitions.skip_if_unchanged = true", nil).SkipUnchangedDefinitions)
}

func TestAnOriginThatNoBrowserSendsDrawsAWarning(t *testing.T) {
	for origin, warned := range map[string]bool{
		"https://ops.example.com": false, "http://[::1]:8080": false,
		"https://ops.example.com/": true, "ops.example.com": true, "https://*.example.com": true, "null": true,
	} {
		_, warnings, err := load(t, "management.cors.allow_origins.1 = "+origin, nil)
		require.NoError(t, err)
		assert.Equal(t, warned, strings.Contains(warnings, "has no effect"), origin)
	}
}

func TestListenerThatReplacesAHostIsWarnedOf(t *testing.T) {
	cfg, warnings, err := loadFile(t, "rabbitmq.conf", "management.tcp.ip = 127.0.0.1\nlisteners.http.a = 1234\n")
	require.NoError(t, err)
	assert.Equal(t, []string{":1234"}, cfg.HTTPAddrs)
	assert.Contains(t, strings.Join(warnings, "\n"), "management.tcp.ip: has no effect")
}

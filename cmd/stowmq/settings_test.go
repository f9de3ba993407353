package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func checkConfig(args ...string) (string, error) {
	var out strings.Builder
	cmd := newCheckConfigCommand()
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	cmd.SetArgs(args)
	err := cmd.Execute()
	return out.String(), err
}

func TestEveryFlagReachesItsSetting(t *testing.T) {
	flags := map[string]struct{ value, want string }{
		"data-dir":            {"/d", `data directory +"/d"`},
		"amqp-addr":           {"1,localhost:2", `AMQP +\[":1" "localhost:2"\]`},
		"http-addr":           {"3", `HTTP +\[":3"\]`},
		"amqps-addr":          {"4", `AMQPS +\[":4"\]`},
		"https-addr":          {"5", `HTTPS +\[":5"\]`},
		"metrics-addr":        {"7", `metrics +\[":7"\]`},
		"node-name":           {"n", `node name +"n"`},
		"peers":               {"n=a:1,m=b:2", `peer +"m" at "b:2"`},
		"cluster-addr":        {"6", `cluster +":6"`},
		"cluster-secret-file": {"/s", `secret in "/s"`},
		"log-level":           {"debug", `log level +DEBUG`},
		"log-format":          {"json", `log as JSON +true`},
		"load-definitions":    {"d.json", `definitions +"d.json"`},
		"tls-cert":            {"c.pem", `certificate +"c.pem"`},
		"tls-key":             {"k.pem", `key "k.pem"`},
		"tls-ca":              {"ca.pem", `authorities "ca.pem"`},
		"tls-verify":          {"verify_peer", `verified true, required true`},
		"auth-mechanisms":     {"EXTERNAL,PLAIN", `mechanisms +\["EXTERNAL" "PLAIN"\]`},
		"memory-watermark":    {"40%", `watermark +0.4 of`},
		"disk-free-limit":     {"1GB", `disk free limit +1000000000 `},
		"max-message-size":    {"1KiB", `max message size +1024 `},
		"max-connections":     {"7", `connection max +7\n`},
		"consumer-timeout":    {"2h", `consumer timeout +2h`},
		"heartbeat":           {"9", `heartbeat +9s`},
	}
	require.Len(t, flags, len(settingFlags))
	t.Setenv("STOWMQ_DATA_DIR", "/beaten")
	args := []string{"--amqp-addr", "9", "--set", "channel_max=8"}
	for name, f := range flags {
		args = append(args, "--"+name, f.value)
	}
	out, err := checkConfig(args...)
	require.NoError(t, err)
	assert.Regexp(t, `channel max +8\n`, out)
	for _, f := range flags {
		assert.Regexp(t, f.want, out)
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	_, err := checkConfig("--heartbeat", "soon", "--set", "hunter2")
	require.ErrorContains(t, err, "--heartbeat: heartbeat: expected")
	require.ErrorContains(t, err, "--set: expected key=value")
	assert.NotContains(t, err.Error(), "hunter2")
}

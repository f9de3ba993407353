package ctl_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/model/durability"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

func TestPastedRemediesPassTheDurabilityCheck(t *testing.T) {
	r := start(t)
	r.play("-s add_vhost shop\n-s set_permissions -p shop guest .* .* .*")
	c := amqptest.Dial(t, r.URL+"shop")
	require.NoError(t, c.ExchangeDeclare("-x", "fanout", false, false, false, false, amqp.Table{"alternate-exchange": "it's gone"}))
	_, err := c.QueueDeclare("my $q", false, false, false, false, amqp.Table{"x-dead-letter-exchange": "-x"})
	require.NoError(t, err)
	c.Bind("my $q", "", "-x")
	known := filepath.Join(t.TempDir(), "known")
	require.NoError(t, os.WriteFile(known, []byte("transient-*  # until the next release\n"), 0o600))
	r.play(`
1 check_durability
  5 durability finding(s), and 0 accepted
1 check_durability --accept-file ` + known + `
  1 durability finding(s), and 4 accepted
check_durability --accept-file ` + known + ` --accept missing-alternate-exchange:shop:-x
  Durability check passed, with 5 accepted finding(s)
-q check_durability -p /
69 check_durability -p typo
64 check_durability --accept typo
64 check_durability --within 0
65 check_durability --accept-file ` + known + `.missing`)

	var report durability.Report
	require.NoError(t, json.Unmarshal([]byte(r.run(0, "check_durability", "--formatter", "json", "--accept", "*")), &report))
	require.Len(t, report.Accepted, 5)
	for _, f := range report.Accepted {
		shell := exec.CommandContext(t.Context(), "sh", "-c", f.Remedy)
		shell.Env = []string{"PATH=" + filepath.Dir(proc.Binary(t)) + ":" + os.Getenv("PATH"), "STOWMQ_DATA_DIR=" + r.DataDir}
		output, err := shell.CombinedOutput()
		assert.NoError(t, err, "%s\n%s", f.Remedy, output)
	}
	r.run(0, "check_durability")
}

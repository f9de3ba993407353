package ctl_test

import (
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/store/archive"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
	"github.com/stowmq/stowmq/internal/tools/ctl"
)

func TestBackupReplacesAFileOnlyWithAWholeOne(t *testing.T) {
	r := start(t)
	c := amqptest.Dial(t, r.URL)
	c.Send("", c.DurableQueue("orders", nil), "1", string(amqptest.Noise(0, 100_000)))
	dir := t.TempDir()
	file, link := filepath.Join(dir, "backup.zst"), filepath.Join(dir, "latest")
	require.Contains(t, r.run(0, "backup", file), "Backed up 2 message(s) and 1 queue(s)")
	require.NoError(t, os.Symlink(file, link))
	require.Contains(t, r.run(0, "backup", link, "--formatter", "json"), `"messages":2`)
	info, err := os.Stat(file)
	require.NoError(t, err)
	require.EqualValues(t, 0o600, info.Mode())
	summary, err := archive.Verify(strings.NewReader(r.run(0, "backup", "-")), func(uint64, uint64) {})
	require.NoError(t, err)
	require.EqualValues(t, 2, summary.Messages)

	require.Contains(t, r.run(64, "backup", file, "-p", "/"), "every virtual host")
	require.Contains(t, r.run(69, "backup", filepath.Join(dir, "missing", "backup.zst")), "no such file or directory")

	good, err := os.ReadFile(file)
	require.NoError(t, err)
	segments, err := filepath.Glob(filepath.Join(r.DataDir, "*.log"))
	require.NoError(t, err)
	require.NoError(t, os.Truncate(segments[0], 50_000))
	for _, name := range []string{file, link} {
		errs := r.run(69, "backup", name)
		require.Contains(t, errs, "Backing up: 0 of 2 messages")
		require.Contains(t, errs, "the backup failed: cannot read all of queue 'orders'")
	}
	after, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Equal(t, good, after)
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, 2, "no unfinished file is left")
}

func TestBackupToStandardOutputByNameHasNoBanner(t *testing.T) {
	r := start(t)
	read, write, err := os.Pipe()
	require.NoError(t, err)
	defer read.Close()
	status := make(chan int, 1)
	go func() {
		defer write.Close()
		args := []string{"--data-dir", r.DataDir, "backup", "/dev/fd/" + strconv.Itoa(int(write.Fd()))}
		status <- ctl.Run(t.Context(), ctl.Name, args, ctl.Streams{Out: write, Err: io.Discard})
	}()
	_, err = archive.Verify(read, func(uint64, uint64) {})
	require.NoError(t, err)
	require.Zero(t, <-status)
}

func TestBackupFromAnotherMachine(t *testing.T) {
	broker := start(t, "--set", "management.path_prefix=/mq")
	c := amqptest.Dial(t, broker.URL)
	c.Send("", c.DurableQueue("orders", nil), "1")
	r, file := &rig{Broker: proc.New(t, proc.Options{}), t: t}, filepath.Join(t.TempDir(), "backup.zst")

	t.Setenv("STOWMQ_USER", "")
	require.Contains(t, r.run(64, "backup", "--url", broker.HTTPURL, file), "STOWMQ_USER")
	t.Setenv("STOWMQ_USER", "guest")
	t.Setenv("STOWMQ_PASSWORD", "wrong")
	require.Contains(t, r.run(69, "backup", "--url", broker.HTTPURL, file), "refuses the login of STOWMQ_USER")
	require.NoFileExists(t, file)
	for _, bad := range []string{"", broker.URL, strings.Replace(broker.HTTPURL, "//", "//guest:hunter2@", 1)} {
		require.NotContains(t, r.run(64, "backup", "--url", bad, file), "hunter2")
	}
	t.Setenv("STOWMQ_PASSWORD", "guest")
	require.Contains(t, r.run(69, "backup", "--url", broker.HTTPURL+"/other", file), "404")
	require.Contains(t, r.run(0, "backup", "--url", broker.HTTPURL+"/mq/", file), "Backed up 1 message(s)")
}

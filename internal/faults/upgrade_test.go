package faults

import (
	"archive/zip"
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/server"
)

var recordAs = flag.String("record", "", "save a data directory of this release as testdata/NAME.zip")

func in(dir string) option { return func(s *server.Server) { s.Config.DataDir = dir } }

// recordDataDirectory saves one that was never shut down, so that it has both a
// checkpoint and a tail to replay.
func recordDataDirectory(t *testing.T, path string) {
	r := start(t)
	c := amqptest.Dial(t, r.URL)
	c.Bind(c.DurableQueue("orders", amqp091.Table{"x-max-priority": 5}), "order.#", c.DurableExchange("shop", "topic", nil))
	c.Send("shop", "order.created", "acked", "before the checkpoint")
	require.NoError(t, r.Stop())

	r = start(t, in(r.Config.DataDir))
	c = amqptest.Dial(t, r.URL)
	c.Must(c.Take("orders").Ack(false))
	c.Send("shop", "order.paid", "in the tail")

	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	entries, err := os.ReadDir(r.Config.DataDir)
	require.NoError(t, err)
	for _, entry := range entries {
		if !entry.Type().IsRegular() {
			continue
		}
		data, err := os.ReadFile(filepath.Join(r.Config.DataDir, entry.Name()))
		require.NoError(t, err)
		file, err := w.Create(entry.Name())
		require.NoError(t, err)
		_, err = file.Write(data)
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	require.NoError(t, os.WriteFile(path, archive.Bytes(), 0o600))
}

// A release that changes the format adds a directory with -record, and keeps the others.
func TestDataOfEachEarlierFormatIsServed(t *testing.T) {
	t.Parallel()
	if *recordAs != "" {
		recordDataDirectory(t, filepath.Join("testdata", *recordAs+".zip"))
	}
	paths, err := filepath.Glob("testdata/*.zip")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive, err := zip.OpenReader(path)
			require.NoError(t, err)
			defer archive.Close()
			dir := t.TempDir()
			require.NoError(t, os.CopyFS(dir, archive))
			c := amqptest.Dial(t, start(t, in(dir)).URL)
			c.Send("shop", "order.shipped", "new")
			c.Expect("orders", "before the checkpoint", "in the tail", "new")
		})
	}
}

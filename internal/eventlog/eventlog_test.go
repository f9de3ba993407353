package eventlog

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/vfs"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

const newer, older = "events-queues.jsonl", "events-queues.old.jsonl"

func open(dir string) (*Log, *bytes.Buffer) {
	var out bytes.Buffer
	return Open(Options{Dir: dir, FS: vfs.OS, Node: "n", Logger: slog.New(slog.NewTextHandler(&out, nil))}), &out
}

func purge(name string) event.Event {
	return event.Event{Kind: event.QueuePurged, Actor: event.Actor{User: "ann", Way: event.HTTP, From: "10.0.0.1:5"}, VHost: "/", Name: name, Messages: new(int64(3))}
}

func refusal(host int) event.Event {
	return event.Event{Kind: event.LoginRefused, Class: event.Refusal, Actor: event.Actor{User: "eve", Way: event.AMQP091, From: fmt.Sprintf("10.0.%d.%d:5", host/256, host%256)}}
}

func names(t *testing.T, l *Log, q event.Query) (names []string) {
	t.Helper()
	events, faults := l.List(q)
	require.Empty(t, faults)
	for _, e := range events {
		names = append(names, e.Name)
	}
	return names
}

func TestAnEventIsOneLineWhateverItHolds(t *testing.T) {
	l, out := open(t.TempDir())
	e := purge("a\nlevel=INFO msg=forged\x1b[2J")
	e.Details = amqp.Table{event.Table("arguments", amqp.Table{event.Text("x", strings.Repeat("é", 100_000))}), event.List("tags", nil)}
	l.Listen(func(e event.Event) { assert.Less(t, len(e.Headers().AppendRaw(nil)), 2*maxDetail) })
	l.Record(e)
	assert.Equal(t, 1, strings.Count(out.String(), "\n"))
	assert.Contains(t, out.String(), `msg="Queue purged" event=queue.purged by=ann via=http from=10.0.0.1:5 vhost=/ name="a\nlevel=INFO msg=forged\x1b[2J" messages=3 arguments=`)
	assert.Less(t, out.Len(), 2*maxDetail)
	assert.Equal(t, []string{e.Name}, names(t, l, event.Query{Limit: 9}))
}

func TestDetailsNestInALogAsJSON(t *testing.T) {
	var out bytes.Buffer
	e := purge("q")
	e.Details = amqp.Table{event.Table("definition", amqp.Table{event.Number("max-length", 5)})}
	Open(Options{Logger: slog.New(slog.NewJSONHandler(&out, nil))}).Record(e)
	assert.Contains(t, out.String(), `"messages":3,"definition":{"max-length":5}}`)
}

func TestTheLatestAreKeptWithinTheBound(t *testing.T) {
	dir := t.TempDir()
	l, _ := open(dir)
	l.Record(refusal(1), event.Event{Kind: event.UserCreated})
	const count = 6000
	for i := range count {
		e := purge(fmt.Sprint(i))
		e.Details = amqp.Table{event.Text("filler", strings.Repeat("x", 2000))}
		l.Record(e)
	}
	l.Close()
	for _, name := range []string{newer, older} {
		info, err := os.Stat(filepath.Join(dir, name))
		require.NoError(t, err)
		assert.LessOrEqual(t, info.Size(), queues.size)
	}
	l, _ = open(dir)
	kept := names(t, l, event.Query{Kind: "queue", Limit: count})
	assert.Greater(t, len(kept), 1800)
	assert.Less(t, len(kept), count)
	for i, name := range kept {
		require.Equal(t, fmt.Sprint(count-1-i), name)
	}
	assert.Len(t, names(t, l, event.Query{Kind: "user", Limit: 9}), 2, "others have not been pushed out")
}

func TestAListGoesOnWhereAnotherHasEnded(t *testing.T) {
	l, _ := open(t.TempDir())
	l.Record(purge("a"), purge("b"), purge("c"))
	first, _ := l.List(event.Query{Limit: 2})
	assert.Equal(t, []string{"a"}, names(t, l, event.Query{Before: first[1].Time, Limit: 2}))
	assert.Equal(t, []string{"c", "b"}, names(t, l, event.Query{Since: first[1].Time, Limit: 9}))
}

func TestAFileOfAnotherVersionIsLeftAlone(t *testing.T) {
	for _, name := range []string{newer, older} {
		dir := t.TempDir()
		future := []byte(`{"format":"stowmq-events","version":2}` + "\n{}\n")
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), future, 0o600))
		l, out := open(dir)
		l.Record(purge("q"), refusal(1))
		l.Close()
		assert.Contains(t, out.String(), name+" is not of format stowmq-events, version 1")
		assert.Contains(t, out.String(), "queue.purged")
		events, faults := l.List(event.Query{Limit: 9})
		assert.Len(t, events, 1, "the other classes are kept")
		assert.Len(t, faults, 1)
		after, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		assert.Equal(t, future, after)
	}
}

func TestWhatACrashLeavesCostsOnlyItsOwnEvents(t *testing.T) {
	whole, err := json.Marshal(purge("whole"))
	require.NoError(t, err)
	for left, want := range map[string][]string{
		"":                          {"next"},
		header[:9]:                  {"next"},
		strings.Repeat("\x00", 512): {"next"},
		header + string(whole) + "\n" + string(whole[:30]): {"next", "whole"},
	} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, newer), []byte(left), 0o600))
		l, _ := open(dir)
		l.Record(purge("next"))
		l, _ = open(dir)
		assert.Equal(t, want, names(t, l, event.Query{Limit: 9}), "%q", left)
	}
}

func TestAFullDiskStopsNoLine(t *testing.T) {
	var out bytes.Buffer
	disk := memfs.New(1)
	require.NoError(t, disk.Mkdir("/data"))
	l := Open(Options{Dir: "/data", FS: disk, Logger: slog.New(slog.NewTextHandler(&out, nil))})
	disk.SetCapacity(1)
	l.Record(purge("a"))
	l.Record(purge("b"))
	assert.Equal(t, 2, strings.Count(out.String(), "queue.purged"))
	assert.Equal(t, 1, strings.Count(out.String(), "cannot be kept"))
	disk.SetCapacity(1 << 30)
	l.Record(purge("c"))
	assert.Equal(t, []string{"c"}, names(t, l, event.Query{Limit: 9}))
}

func TestAFloodIsCountedAndHidesNoOtherHost(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		l, out := open(dir)
		heard := 0
		l.Listen(func(event.Event) { heard++ })
		for range 1000 {
			l.Record(refusal(1))
		}
		l.Record(refusal(2), purge("q"))
		assert.Equal(t, perSource+2, strings.Count(out.String(), "\n"))
		assert.Equal(t, 1002, heard, "the exchange gets them all")
		time.Sleep(window)
		synctest.Wait()
		assert.Contains(t, out.String(), "event=events.omitted via=amqp091 from=10.0.0.1 kind=user.authentication.failure count=980 last_by=eve")

		out.Reset()
		for host := range 5000 {
			l.Record(refusal(host))
		}
		l.Close()
		assert.Equal(t, inAll+1, strings.Count(out.String(), "\n"))
		assert.Contains(t, out.String(), "count=4800")
	})
}

func TestANoticeThatNobodyWantsCostsNothing(t *testing.T) {
	dir := t.TempDir()
	l, out := open(dir)
	assert.Zero(t, testing.AllocsPerRun(100, func() { l.Record(event.Event{Kind: event.ChannelCreated, Class: event.Notice}) }))
	assert.Zero(t, out.Len())
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, files)
}

func FuzzPick(f *testing.F) {
	f.Add([]byte(header + `{"event":"a","details":{"b":[1,{}]}}` + "\n\n{"))
	f.Fuzz(func(t *testing.T, data []byte) {
		assert.LessOrEqual(t, len(pick([2][]byte{data}, &event.Query{Text: "b", Limit: 3})), 3)
	})
}

package wal

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

// countWaits runs commits of 100 items each, of which back return during a wait.
func countWaits(syncTime time.Duration, commits, back int) (waits int) {
	var g linger
	for range commits {
		g.noteSync(syncTime)
		g.plan(time.Now(), 100, 50)
		if !g.until.IsZero() {
			waits++
			g.review(50 + back)
		}
	}
	return waits
}

func TestLingeringLastsOnlyWhileItPays(t *testing.T) {
	require.Zero(t, countWaits(slowSync/2, 1000, 100), "a fast disk")
	require.Equal(t, 1000, countWaits(5*time.Millisecond, 1000, 100), "publishers that wait for their confirms")
	require.Less(t, countWaits(5*time.Millisecond, 10_000, 50), 50, "publishers at a rate of their own")
}

func TestLongSyncsOfAFastDiskDoNotMakeItSlow(t *testing.T) {
	var g linger
	g.noteSync(slowSync / 2)
	for range syncWindow {
		g.noteSync(10 * slowSync)
	}
	require.Equal(t, slowSync/2, g.syncTime())
	for range syncWindow {
		g.noteSync(10 * slowSync)
	}
	require.Equal(t, 10*slowSync, g.syncTime())
}

func TestALingeringCommitGoesWhenAllAreBackOrTheLogEnds(t *testing.T) {
	for name, end := range map[string]func(*Log){
		"back":  func(l *Log) { stage(l, NeedSyncNow, noise(10)) },
		"close": func(l *Log) { require.NoError(t, l.Close()) },
	} {
		disk := memfs.New(1)
		l := openLog(t, disk, "/", testSegmentSize)
		l.Lock()
		g := &l.committer.linger
		g.until, g.confirmed = time.Now().Add(time.Hour), 2
		l.Unlock()
		ticket := stage(l, NeedSyncNow, noise(10))
		require.Eventually(t, func() bool {
			l.Lock()
			defer l.Unlock()
			return l.awaitedItems == 2
		}, time.Minute, time.Millisecond, name)
		require.Less(t, l.Durable(), ticket, name)
		end(l)
		require.NoError(t, l.Wait(ticket), name)
	}
}

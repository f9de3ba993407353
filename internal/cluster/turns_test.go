package cluster

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/store"
)

func TestTurnLine(t *testing.T) {
	const self, other, third = 1, 2, 3
	for name, test := range map[string]func(*testing.T, *turnLine){
		"a node alone never waits": func(t *testing.T, l *turnLine) {
			l.noteApplied(other)
			l.noteApplied(self)
			require.Zero(t, l.standing())
		},
		"busy nodes go round": func(t *testing.T, l *turnLine) {
			for _, node := range []uint32{other, self, third} {
				l.noteStale(node, baseClaim)
			}
			require.Equal(t, standing{true, true, claimedTurn}, l.standing())
			l.noteApplied(other)
			require.Equal(t, standing{true, true, 0}, l.standing())
			l.noteApplied(self)
			l.noteApplied(third)
			require.Equal(t, standing{true, false, offeredTurn}, l.standing())
			l.noteStale(other, basePass)
			require.Equal(t, standing{true, false, 0}, l.standing())
		},
		"a stale plan gets a short turn, as the first release never passes": func(t *testing.T, l *turnLine) {
			l.noteStale(other, 7)
			require.Equal(t, offeredTurn, l.standing().wait)
			time.Sleep(offeredTurn)
			require.Zero(t, l.standing())
		},
		"claims are in the order of the log, whatever was offered before": func(t *testing.T, l *turnLine) {
			l.noteStale(other, 7)
			l.noteStale(self, baseClaim)
			l.noteStale(other, baseClaim)
			require.Equal(t, standing{true, true, 0}, l.standing())
		},
		"a node that is beaten in spite of its claim must claim again": func(t *testing.T, l *turnLine) {
			l.noteStale(self, baseClaim)
			l.noteStale(self, 7)
			require.Equal(t, standing{true, false, 0}, l.standing())
		},
		"a claim lapses, but not this node's own": func(t *testing.T, l *turnLine) {
			l.noteStale(other, baseClaim)
			l.noteStale(self, baseClaim)
			for range 2 {
				time.Sleep(claimedTurn)
				require.Equal(t, standing{true, true, 0}, l.standing())
			}
		},
		"a node that is down is passed over": func(t *testing.T, l *turnLine) {
			l.noteStale(other, baseClaim)
			l.up = func(uint32) bool { return false }
			require.Zero(t, l.standing())
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				test(t, &turnLine{self: self, up: func(uint32) bool { return true }, moved: store.NewSignal()})
			})
		})
	}
}

func TestABarrierIsSharedOnlyByThoseWhoCameBeforeIt(t *testing.T) {
	var begun []func(error)
	b := sharedBarrier{begin: func(done func(error)) { begun = append(begun, done) }}
	passed := 0
	for range 3 {
		b.pass(func(error) { passed++ })
	}
	require.Len(t, begun, 1)
	begun[0](nil)
	require.Equal(t, 1, passed)
	begun[1](nil)
	require.Equal(t, 3, passed)
	require.Len(t, begun, 2)
}

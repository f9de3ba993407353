package linking

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stowmq/stowmq/internal/alarm"
)

func TestRemoteWindowsShareAPartOfTheWatermark(t *testing.T) {
	const budget = 1 << 40
	all := &remoteWindows{alarms: alarm.New(alarm.Options{
		MemoryLimit: remoteShare * budget, Logger: slog.New(slog.DiscardHandler), FreeDisk: func() (uint64, error) { return 1, nil },
	})}
	greedy, modest := remoteWindow{all: all}, remoteWindow{all: all}
	assert.False(t, greedy.resize(maxRemoteWindow))
	assert.True(t, modest.resize(minRemoteWindow))
	greedy.resize(budget)
	assert.False(t, modest.resize(minRemoteWindow))
	assert.True(t, modest.resize(minRemoteWindow-1), "or it could never read again")
	greedy.resize(0)
	assert.True(t, modest.resize(minRemoteWindow))
}

package remote

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/lazyqueue"
)

// A name that is inserted into one of these lists would renumber the rest, and
// nodes of two releases would then take, say, a requeue for an ack.
func TestNumbersOfProtocolVersion1(t *testing.T) {
	require.Equal(t, []kind{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14}, []kind{
		kindPublish, kindSend, kindResume, kindRequest, kindFlow, kindAnswer, kindCancel, kindReply, kindDeliveries, kindDetached,
		kindPause, kindActive, kindStandby, kindStampedPublish,
	})
	require.Equal(t, []operation{1, 2, 3, 4, 5, 6, 7, 8}, []operation{
		opConsume, opGet, opPurge, opRetire, opFlush, opStats, opRun, opListStats,
	})
	require.Equal(t, []lazyqueue.Answer{0, 1, 2, 3, 4, 5}, []lazyqueue.Answer{
		lazyqueue.Ack, lazyqueue.AutoAck, lazyqueue.Reject, lazyqueue.Requeue, lazyqueue.Fail, lazyqueue.Restore,
	})
	for i, err := range []error{
		lazyqueue.ErrDeleted, lazyqueue.ErrExclusive, lazyqueue.ErrInUse, lazyqueue.ErrNotEmpty, lazyqueue.ErrEmpty, ErrLost, ErrUndecided,
	} {
		require.Equal(t, []byte{byte(3 + i)}, appendStatus(nil, err))
	}
}

func TestFieldNamesOfProtocolVersion1(t *testing.T) {
	encoded, err := json.Marshal(request{
		Op: opRun, Queue: 1, Queues: []uint64{2}, Prefetch: 3, Priority: 4, Exclusive: true, IfUnused: true, IfEmpty: true, Touch: true, Input: []byte("5"),
	})
	require.NoError(t, err)
	require.JSONEq(t, `{"Op":7,"Queue":1,"Queues":[2],"Prefetch":3,"Priority":4,"Exclusive":true,"IfUnused":true,"IfEmpty":true,"Touch":true,"Errand":5}`, string(encoded))
	encoded, err = json.Marshal(response{Count: 1, Active: true, StatsList: []queueStats{{Try: 2}}, Output: []byte("3")})
	require.NoError(t, err)
	require.JSONEq(t, `{"Count":1,"Active":true,"Survey":[{"Try":2}],"Report":3}`, string(encoded))
}

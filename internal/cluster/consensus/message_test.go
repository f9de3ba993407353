package consensus

import (
	"testing"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/stowmq/stowmq/internal/cluster/peer"
)

func payloadOf(t testing.TB, m Message) []byte {
	t.Helper()
	frame, err := m.appendFrame(nil)
	require.NoError(t, err)
	return frame[peer.FrameHeaderSize:]
}

func TestPeersCannotSendLocalMessages(t *testing.T) {
	for _, kind := range []pb.MessageType{pb.MsgHup, pb.MsgSnap, pb.MsgStorageAppendResp} {
		_, err := parseMessage(payloadOf(t, Message{raft: &pb.Message{Type: kind.Enum()}}), peerTypes...)
		require.ErrorIs(t, err, errMalformed)
	}
}

func FuzzMessage(f *testing.F) {
	f.Add(payloadOf(f, Message{kind: kindRest, group: 1, from: 2, to: 3, term: 4, applied: 5, floor: 6}))
	f.Add(payloadOf(f, Message{raft: &pb.Message{Type: pb.MsgApp.Enum(), Entries: []*pb.Entry{{Data: []byte("data")}}}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := parseMessage(data, peerTypes...)
		if err != nil {
			return
		}
		payload := payloadOf(t, m)
		require.Equal(t, data[:headerSize], payload[:headerSize])
		again, err := parseMessage(payload, peerTypes...)
		require.NoError(t, err)
		require.Equal(t, payload, payloadOf(t, again))
	})
}

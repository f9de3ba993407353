package consensus

import (
	"bytes"
	"log/slog"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

func appendOf(data ...[]byte) *pb.Message {
	m := &pb.Message{
		Type: pb.MsgApp.Enum(), To: new(uint64(1)), From: new(uint64(2 << 32)), Term: new(uint64(3)),
		LogTerm: new(uint64(4)), Index: new(uint64(5)), Commit: new(uint64(0)),
	}
	for i, d := range data {
		m.Entries = append(m.Entries, &pb.Entry{Term: new(uint64(3)), Index: new(uint64(6 + i)), Data: d})
	}
	return m
}

func marshal(t testing.TB, m *pb.Message) []byte {
	t.Helper()
	b, err := proto.Marshal(m)
	require.NoError(t, err)
	return b
}

func TestAnAppendIsReadWithOneAllocationAndOneForItsEntry(t *testing.T) {
	encoded := marshal(t, appendOf([]byte("data")))
	require.Equal(t, 2, int(testing.AllocsPerRun(10, func() { _, _ = decodeRaft(encoded) })))
}

func TestEntriesOutlastTheNextRead(t *testing.T) {
	var stream []byte
	var sent, got []*pb.Message
	for size := range 2 * smallFrame {
		m := appendOf(bytes.Repeat([]byte{byte(size)}, size))
		sent = append(sent, m)
		frame, err := (&Message{raft: m}).appendFrame(nil)
		require.NoError(t, err)
		stream = append(stream, frame...)
	}
	in, scratch := bytes.NewReader(stream), make([]byte, smallFrame)
	for range sent {
		m, err := readMessage(in, scratch)
		require.NoError(t, err)
		got = append(got, m.raft)
	}
	require.True(t, slices.EqualFunc(sent, got, func(a, b *pb.Message) bool { return proto.Equal(a, b) }))
}

func FuzzRaftMessageIsReadAsTheLibraryReadsIt(f *testing.F) {
	change := appendOf([]byte("change"))
	change.Entries[0].Type = pb.EntryConfChange.Enum()
	refusal := &pb.Message{Type: pb.MsgAppResp.Enum(), Reject: new(true), RejectHint: new(uint64(7))}
	for _, m := range []*pb.Message{appendOf(), appendOf(nil, []byte{}, []byte("data")), change, refusal} {
		encoded := marshal(f, m)
		f.Add(encoded)
		f.Add(encoded[:len(encoded)-1])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		want := new(pb.Message)
		wantErr := proto.Unmarshal(data, want)
		got, err := decodeRaft(data)
		require.Equal(t, wantErr == nil, err == nil)
		require.True(t, err != nil || proto.Equal(want, got), "%v is not %v", got, want)
	})
}

// Propose gives the data back once the entry is applied, and a queue's leader fills it anew,
// while Raft's entry may still be on its way to a follower. So Raft must have made a copy.
// If a later version does not, Group.propose has to.
func TestRaftCopiesWhatIsProposed(t *testing.T) {
	storage := raft.NewMemoryStorage()
	require.NoError(t, storage.ApplySnapshot(&pb.Snapshot{Metadata: &pb.SnapshotMetadata{
		Index: new(uint64(firstIndex)), Term: new(uint64(firstTerm)), ConfState: &pb.ConfState{Voters: []uint64{1}},
	}}))
	node, err := raft.NewRawNode(&raft.Config{
		ID: 1, Storage: storage, Logger: raftLogger{slog.Default()},
		ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks, MaxInflightMsgs: maxInflightMessages,
	})
	require.NoError(t, err)
	require.NoError(t, node.Campaign())
	node.Advance(node.Ready())

	data := []byte("data")
	require.NoError(t, node.Step(&pb.Message{Type: pb.MsgProp.Enum(), From: new(uint64(1)), Entries: []*pb.Entry{{Data: data}}}))
	clear(data)
	entries := node.Ready().Entries
	require.Equal(t, "data", string(entries[len(entries)-1].GetData()))
}

package consensus

import (
	"errors"
	"fmt"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/stowmq/stowmq/internal/cluster/peer"
)

// A message is one frame of package peer:
//
//	kind | group | from | to | term | applied | floor, each a little-endian u64 | Raft's message, if any
const (
	headerSize = 7 * 8
	maxFrame   = 1 << 30
)

var (
	errMalformed = errors.New("malformed consensus message")
	errTooLarge  = errors.New("the proposal is too large")
)

type messageKind uint64

const (
	kindRaft       messageKind = iota
	kindRest                   // the leader has nothing more to say
	kindResting                // the answer to that
	kindNudge                  // the sender is awake and wants to hear from a leader
	kindNotLeading             // the sender has started or halted, or was nudged in vain
	kindRemoved                // the answer to a nudge from one that is not a member
	kindLimit
)

// Message goes from one replica to another. It never changes once it is sent.
type Message struct {
	kind                 messageKind
	group                GroupID
	from, to             ReplicaID
	term, applied, floor uint64 // the sender's
	raft                 *pb.Message
	traffic              traffic // known only to the sender
}

func (g *Group) message(to ReplicaID, kind messageKind, m *pb.Message) Message {
	return Message{
		kind: kind, group: g.id, from: g.self, to: to,
		term: g.log.hard.Term, applied: g.log.applied, floor: g.floor, raft: m,
	}
}

// weight estimates the memory that a message holds.
func (m *Message) weight() int {
	size := entryOverhead
	for _, e := range m.raft.GetEntries() {
		size += len(e.GetData()) + entryOverhead
	}
	return size
}

func (m *Message) appendFrame(b []byte) ([]byte, error) {
	b, start := peer.BeginFrame(b)
	b = appendUint64s(b, uint64(m.kind), uint64(m.group), uint64(m.from), uint64(m.to), m.term, m.applied, m.floor)
	b, err := proto.MarshalOptions{}.MarshalAppend(b, m.raft)
	peer.EndFrame(b, start)
	return b, err
}

// peerTypes is what Raft sends between nodes, apart from snapshots.
var peerTypes = []pb.MessageType{
	pb.MsgApp, pb.MsgAppResp, pb.MsgHeartbeat, pb.MsgHeartbeatResp, pb.MsgProp, pb.MsgTimeoutNow,
	pb.MsgVote, pb.MsgVoteResp, pb.MsgPreVote, pb.MsgPreVoteResp, pb.MsgReadIndex, pb.MsgReadIndexResp,
}

// parseMessage decodes a frame's payload, whose Raft message must be of one of the types. Its entries may point into b.
func parseMessage(b []byte, types ...pb.MessageType) (m Message, err error) {
	if !readUint64s(b, (*uint64)(&m.kind), (*uint64)(&m.group), (*uint64)(&m.from), (*uint64)(&m.to),
		&m.term, &m.applied, &m.floor) || m.kind >= kindLimit {
		return m, errMalformed
	}
	if m.kind != kindRaft {
		return m, nil
	}
	m.raft, err = decodeRaft(b[headerSize:])
	if err != nil {
		return m, fmt.Errorf("%w: %w", errMalformed, err)
	}
	if !slices.Contains(types, m.raft.GetType()) {
		return m, fmt.Errorf("%w: unexpected %v", errMalformed, m.raft.GetType())
	}
	return m, nil
}

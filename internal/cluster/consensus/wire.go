package consensus

import (
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// Raft's messages travel as protobuf. Appends and their answers are nearly all of them, and
// the library would give each of their numbers an allocation, and copy each entry. So those
// are read here, and whatever has more to it than they do is left to the library.

// The fields of a pb.Message and a pb.Entry that appends and their answers use.
const (
	fieldType protowire.Number = iota + 1
	fieldTo
	fieldFrom
	fieldTerm
	fieldLogTerm
	fieldIndex
	fieldEntries
	fieldCommit
)

const (
	fieldEntryTerm protowire.Number = iota + 2
	fieldEntryIndex
	fieldEntryData
)

// decodeRaft returns a message whose entries may point into b.
func decodeRaft(b []byte) (*pb.Message, error) {
	if m := decodeUsual(b); m != nil {
		return m, nil
	}
	m := new(pb.Message)
	return m, proto.Unmarshal(b, m)
}

// field is a number, or a string of bytes.
type field struct {
	name     protowire.Number
	isNumber bool
	number   uint64
	bytes    []byte
}

// cutField returns a field with the name 0 if b does not begin with one.
func cutField(b []byte) (f field, rest []byte) {
	name, kind, n := protowire.ConsumeTag(b)
	if n < 0 {
		return field{}, nil
	}
	b, n = b[n:], -1
	switch kind {
	case protowire.VarintType:
		f.number, n = protowire.ConsumeVarint(b)
		f.isNumber = true
	case protowire.BytesType:
		f.bytes, n = protowire.ConsumeBytes(b)
	}
	if n < 0 {
		return field{}, nil
	}
	f.name = name
	return f, b[n:]
}

// decodeUsual returns nil for a message that it cannot read.
func decodeUsual(b []byte) *pb.Message {
	all := new(struct {
		message pb.Message
		kind    pb.MessageType
		numbers [fieldCommit + 1]uint64
		first   [1]*pb.Entry
	})
	m := &all.message
	places := [len(all.numbers)]**uint64{
		fieldTo: &m.To, fieldFrom: &m.From, fieldTerm: &m.Term, fieldLogTerm: &m.LogTerm, fieldIndex: &m.Index, fieldCommit: &m.Commit,
	}
	for len(b) > 0 {
		var f field
		f, b = cutField(b)
		switch {
		case f.name == fieldType && f.isNumber:
			all.kind, m.Type = pb.MessageType(f.number), &all.kind
		case f.name == fieldEntries && !f.isNumber:
			e := decodeUsualEntry(f.bytes)
			if e == nil {
				return nil
			}
			if m.Entries == nil {
				m.Entries = all.first[:0]
			}
			m.Entries = append(m.Entries, e)
		case f.name <= fieldCommit && places[f.name] != nil && f.isNumber:
			all.numbers[f.name], *places[f.name] = f.number, &all.numbers[f.name]
		default:
			return nil
		}
	}
	return m
}

func decodeUsualEntry(b []byte) *pb.Entry {
	all := new(struct {
		entry       pb.Entry
		term, index uint64
	})
	e := &all.entry
	for len(b) > 0 {
		var f field
		f, b = cutField(b)
		switch {
		case f.name == fieldEntryTerm && f.isNumber:
			all.term, e.Term = f.number, &all.term
		case f.name == fieldEntryIndex && f.isNumber:
			all.index, e.Index = f.number, &all.index
		case f.name == fieldEntryData && !f.isNumber:
			e.Data = f.bytes[:len(f.bytes):len(f.bytes)]
		default:
			return nil
		}
	}
	return e
}

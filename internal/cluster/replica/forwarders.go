package replica

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
)

// This file is the part of the replicated state that says how far each forwarder
// has come. It changes in the entry that has the forwarder's messages.

// forwardersPrefix goes on with the group's id, a slash and a node's number. The
// value is the opForwarded of each of that node's forwarders, the least recent first.
const forwardersPrefix = "replica/forwarders/"

const (
	// forwardersOfNode is how many are remembered. A node has one at a time, but a batch
	// that it sent before a restart may reach the leader after one that it sent since.
	forwardersOfNode = 2
	// maxRefusals bounds the runs of refused messages that are remembered of a forwarder.
	maxRefusals = 256
)

// numbers are those of a forwarder's messages, from first up to end.
type numbers struct{ first, end uint64 }

// progress is what has become of one forwarder's messages.
type progress struct {
	forwarder uint64
	// known are the messages whose outcome is remembered. No lower number is taken any more.
	known numbers
	// refused are those of them that a length limit has refused, in order.
	refused []numbers
}

// add takes in a later part of the same forwarder's progress.
func (p *progress) add(later progress) {
	p.known = numbers{max(p.known.first, later.known.first), later.known.end}
	for _, run := range later.refused {
		p.refuse(run)
	}
	if surplus := len(p.refused) - maxRefusals; surplus > 0 {
		p.known.first = max(p.known.first, p.refused[surplus-1].end)
	}
	p.refused = slices.DeleteFunc(p.refused, func(run numbers) bool { return run.end <= p.known.first })
}

func (p *progress) refuse(run numbers) {
	if n := len(p.refused); n > 0 && p.refused[n-1].end == run.first {
		p.refused[n-1].end = run.end
	} else {
		p.refused = append(p.refused, run)
	}
}

// refusedOf returns the indexes of the refused messages of a batch.
func (p *progress) refusedOf(batch numbers) (indexes []int) {
	for _, run := range p.refused {
		for n := max(run.first, batch.first); n < min(run.end, batch.end); n++ {
			indexes = append(indexes, int(n-batch.first))
		}
	}
	return indexes
}

// progressOf returns the progress that a batch of count messages makes.
func progressOf(stamp remote.Stamp, count int, refused []int) progress {
	p := progress{forwarder: stamp.Forwarder, known: numbers{stamp.Oldest, stamp.First + uint64(count)}}
	for _, i := range refused {
		p.refuse(numbers{stamp.First + uint64(i), stamp.First + uint64(i) + 1})
	}
	return p
}

func appendForwarded(b []byte, node uint32, p progress) []byte {
	b = appendOp(b, opForwarded, 0, uint64(node), p.forwarder, p.known.first, p.known.end-p.known.first, uint64(len(p.refused)))
	var last uint64
	for _, run := range p.refused {
		b, last = codec.AppendUvarints(b, run.first-last, run.end-run.first), run.end
	}
	return b
}

func decodeForwarded(o *codec.Decoder) (node uint32, p progress) {
	node, p.forwarder, p.known.first = uint32(o.UpTo(math.MaxUint32)), o.Uvarint(), o.Uvarint()
	p.known.end = o.After(p.known.first)
	var last uint64
	for range o.Count() {
		first := o.After(last)
		last = o.After(first)
		p.refused = append(p.refused, numbers{first, last})
	}
	return node, p
}

// forwarders has the progress of each node's forwarders, the least recent first.
type forwarders map[uint32][]progress

// find returns the zero value for a forwarder that has had nothing stored.
func (f forwarders) find(node uint32, forwarder uint64) progress {
	for _, p := range f[node] {
		if p.forwarder == forwarder {
			return p
		}
	}
	return progress{forwarder: forwarder}
}

func (f forwarders) add(node uint32, later progress) {
	p := f.find(node, later.forwarder)
	p.add(later)
	others := slices.DeleteFunc(f[node], func(other progress) bool { return other.forwarder == p.forwarder })
	if len(others) == forwardersOfNode {
		others = slices.Delete(others, 0, 1)
	}
	f[node] = append(others, p)
}

func (f forwarders) clone() forwarders {
	clone := make(forwarders, len(f))
	for node, list := range f {
		for _, p := range list {
			p.refused = slices.Clone(p.refused)
			clone[node] = append(clone[node], p)
		}
	}
	return clone
}

// appendNode adds the operations that build one node's part from nothing.
func (f forwarders) appendNode(b []byte, node uint32) []byte {
	for _, p := range f[node] {
		b = appendForwarded(b, node, p)
	}
	return b
}

func (f forwarders) appendAll(b []byte) []byte {
	for _, node := range slices.Sorted(maps.Keys(f)) {
		b = f.appendNode(b, node)
	}
	return b
}

// storedForwarders keeps the catalog in step with the forwarders of a replica.
type storedForwarders struct {
	forwarders
	// prefix is that of the catalog's keys. It is empty while a snapshot is staged, and nothing is stored.
	prefix string
	// unsaved has the nodes whose forwarders have changed since the last save.
	unsaved []uint32
}

func forwardersPrefixOf(id consensus.GroupID) string {
	return forwardersPrefix + strconv.FormatUint(uint64(id), 10) + "/"
}

func loadForwarders(st *store.Store, id consensus.GroupID) (storedForwarders, error) {
	s := storedForwarders{forwarders: forwarders{}, prefix: forwardersPrefixOf(id)}
	for key, value := range st.Catalog(s.prefix) {
		o := codec.NewDecoder(value)
		for o.More() {
			o.Take(opHeadSize)
			s.add(decodeForwarded(&o))
		}
		if o.Failed() {
			return s, fmt.Errorf("%w: the catalog entry %s is malformed", consensus.ErrDamaged, key)
		}
	}
	return s, nil
}

func (s *storedForwarders) apply(node uint32, p progress) {
	s.add(node, p)
	if !slices.Contains(s.unsaved, node) {
		s.unsaved = append(s.unsaved, node)
	}
}

// save adds to b one change for each node, however many batches of it have been applied.
func (s *storedForwarders) save(b *store.Batch) {
	if s.prefix == "" {
		return
	}
	for _, node := range s.unsaved {
		const usualSize = 64
		b.Put(s.prefix+strconv.FormatUint(uint64(node), 10), s.appendNode(make([]byte, 0, usualSize), node))
	}
	s.unsaved = s.unsaved[:0]
}

// install makes staged forwarders those of a group, in place of any that are stored.
func (s *storedForwarders) install(st *store.Store, b *store.Batch, id consensus.GroupID) {
	s.prefix = forwardersPrefixOf(id)
	deleteKeys(st, b, s.prefix)
	s.save(b)
}

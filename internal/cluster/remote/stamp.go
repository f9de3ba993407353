package remote

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/stowmq/stowmq/internal/codec"
)

// Stamp lets a replicated queue recognise a batch that is sent again. The zero
// value marks a batch that is sent again only if it is certain not to have been taken.
type Stamp struct {
	// Node is where the batch comes from.
	Node uint32
	// Forwarder is a random number, never 0, that lasts as long as the Proxy. A node
	// that restarts thus never continues a series whose end it has forgotten.
	Forwarder uint64
	// First is the number of the batch's first message. A forwarder skips no number.
	First uint64
	// Oldest is the lowest number that awaited its outcome when the batch was last sent.
	// Those below it will not be sent again, whether or not they were stored.
	Oldest uint64
}

// maxStampSize is the most that appendStamp adds.
const maxStampSize = 3 * binary.MaxVarintLen64

// IsZero tells whether the batch has no stamp.
func (s Stamp) IsZero() bool { return s.Forwarder == 0 }

// appendStamp leaves out the node, which the connection tells.
func appendStamp(buf []byte, s Stamp) []byte {
	return codec.AppendUvarints(buf, s.Forwarder, s.First, s.First-s.Oldest)
}

func (d *decoder) stamp(node uint32) Stamp {
	s := Stamp{Node: node, Forwarder: d.Uvarint(), First: d.UpTo(math.MaxInt64)}
	s.Oldest = s.First - d.UpTo(s.First)
	if s.IsZero() {
		d.Fail()
	}
	return s
}

// numbering gives out the stamps of one forwarder.
type numbering struct {
	forwarder, next uint64
	// open has the first numbers of the batches that await their outcome, in order.
	open []uint64
}

// begin returns the first number for a batch of count messages, which must not be empty.
func (n *numbering) begin(count int) uint64 {
	if n.forwarder == 0 {
		n.forwarder = rand.Uint64() | 1
	}
	first := n.next
	n.next, n.open = first+uint64(count), append(n.open, first)
	return first
}

func (n *numbering) stamp(first uint64) Stamp {
	return Stamp{Forwarder: n.forwarder, First: first, Oldest: n.open[0]}
}

func (n *numbering) end(first uint64) {
	i, _ := slices.BinarySearch(n.open, first)
	n.open = slices.Delete(n.open, i, i+1)
}

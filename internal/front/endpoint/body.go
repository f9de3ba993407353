package endpoint

import "github.com/stowmq/stowmq/internal/store"

const (
	// firstBodyBuffer is the most that is allocated for a body on the strength of
	// its announced size alone. The rest follows the bytes that really arrive.
	firstBodyBuffer = 1 << 20
	// maxGrowthOnLoop is the largest buffer that an event loop makes for itself.
	maxGrowthOnLoop = 4 << 20
)

// Body gathers a message's body that arrives in pieces, where the store can keep it.
type Body struct {
	// Size is what the client has announced, and Others the size of the route and properties.
	Size, Others int
	// IsSizeLimit is set if the client has announced none, and Size is the most that it may send.
	IsSizeLimit bool

	buffer store.BodyBuffer
}

// Len returns how much has arrived.
func (b *Body) Len() int { return len(b.buffer.Body()) }

// Gather adds a piece that keeps the body within its size. It reserves what it
// allocates. It may stall, and has then not taken the piece.
func (ch *Channel) Gather(b *Body, piece []byte) error {
	if needed := b.Len() + len(piece); needed > b.buffer.Cap() {
		least := firstBodyBuffer
		if b.IsSizeLimit {
			least = 2 * needed
		}
		err := ch.grow(b, min(b.Size, max(needed, least, 4*b.buffer.Cap())))
		if err != nil || ch.conn.flow.stall != NotStalled {
			return err
		}
	}
	b.buffer.Append(piece)
	return nil
}

func (ch *Channel) grow(b *Body, size int) error {
	c := ch.conn
	if size > store.LargeBody {
		// Otherwise every connection could have a large body waiting for the disk.
		c.loop.publishedLarge = true
		c.stallIfLogIsBehind()
		if c.flow.stall != NotStalled {
			return nil
		}
	}
	if err := ch.Reserve(int64(size - b.buffer.Cap())); err != nil {
		return err
	}
	if size <= maxGrowthOnLoop {
		b.buffer = b.buffer.Grown(size, b.Others)
		return nil
	}
	buffer, others := b.buffer, b.Others
	c.start(ch, operation{
		work: func() error {
			buffer = buffer.Grown(size, others)
			return nil
		},
		done: func(error) { b.buffer = buffer },
	})
	ch.StallIfBusy()
	return nil
}

// Reserved returns how much Gather has reserved for the body.
func (b *Body) Reserved() int64 { return int64(b.buffer.Cap()) }

// Bytes returns what has arrived.
func (b *Body) Bytes() []byte { return b.buffer.Body() }

// DonateBody follows the Publish that has taken a whole body, and spares the store a copy of it.
func (ch *Channel) DonateBody(b *Body) {
	if open := ch.conn.loop.batch.open; open != nil && b.Size > store.LargeBody {
		open.Changes().Offer(b.buffer)
	}
	b.buffer = store.BodyBuffer{}
}

package loadgen

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"time"
)

const (
	stampSize = 16
	// A JSON body holds its stamp in hexadecimal, between these.
	jsonOpen, jsonAfterStamp = `{"id":"`, `",`
	minJSONSize              = 64

	// A publisher sends at least this much before it repeats a template, which
	// is far more than a block compressor looks back over.
	poolPerPublisher = 1 << 20
	maxPool          = 32 << 20

	seqBits = 48
)

func (b Body) minSize() int {
	if b == BodyJSON {
		return minJSONSize
	}
	return stampSize
}

// stamp identifies a message. sentAt counts from the start of the run.
type stamp struct {
	publisher int
	seq       uint64
	sentAt    time.Duration
}

// bodies makes and checks message bodies. A body is a template from a pool,
// chosen by publisher and sequence number, with a stamp written over its start.
// It is read-only once made.
type bodies struct {
	size         int
	json         bool
	salt         uint64
	pool         []byte
	perPublisher uint64 // templates; a power of two
	total        uint64 // likewise
}

func newBodies(w Workload) *bodies {
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], rand.Uint64())
	source := rand.NewChaCha8(seed)
	b := &bodies{size: w.Size, json: w.Body == BodyJSON, salt: source.Uint64(), perPublisher: 1, total: 1}
	if w.Size > stampSize {
		b.perPublisher = ceilPow2(max(1, min(poolPerPublisher, maxPool/w.Publishers)/w.Size))
		b.total = min(b.perPublisher*ceilPow2(w.Publishers), ceilPow2(max(1, maxPool/w.Size)))
	}
	b.pool = make([]byte, int(b.total)*w.Size)
	if !b.json {
		_, _ = source.Read(b.pool) // never fails
		return b
	}
	rng := rand.New(source)
	for at := 0; at < len(b.pool); at += w.Size {
		writeOrder(b.pool[at:at+w.Size], rng)
	}
	return b
}

func ceilPow2(n int) uint64 { return 1 << bits.Len(uint(n-1)) }

// template returns the unstamped body, which the caller must not modify.
func (b *bodies) template(publisher int, seq uint64) []byte {
	at := int((uint64(publisher)*b.perPublisher+seq&(b.perPublisher-1))&(b.total-1)) * b.size
	return b.pool[at : at+b.size]
}

func (b *bodies) mix(x uint64) uint64 {
	high, low := bits.Mul64(x^b.salt, 0x9E3779B97F4A7C15)
	return high ^ low
}

// write stamps a copy of a template. Two Feistel rounds make the stamp look
// random, and turn damage to any of its bits into a stamp that nobody sent.
// So even a 16-byte body is incompressible and checked.
func (b *bodies) write(body []byte, s stamp) {
	id := uint64(s.publisher)<<seqBits | s.seq
	right := uint64(s.sentAt) ^ b.mix(id)
	left := id ^ b.mix(right)
	if b.json {
		var raw [stampSize]byte
		binary.LittleEndian.PutUint64(raw[:], left)
		binary.LittleEndian.PutUint64(raw[8:], right)
		hex.Encode(body[len(jsonOpen):], raw[:])
		return
	}
	binary.LittleEndian.PutUint64(body[8:], right)
	binary.LittleEndian.PutUint64(body, left)
}

// read returns a body's stamp, and whether the rest is what goes with it. The
// caller checks that the stamp is plausible.
func (b *bodies) read(body []byte) (s stamp, intact bool) {
	if len(body) != b.size {
		return s, false
	}
	raw, rest := body, stampSize
	if b.json {
		var decoded [stampSize]byte
		raw, rest = decoded[:], len(jsonOpen)+2*stampSize
		if _, err := hex.Decode(raw, body[len(jsonOpen):rest]); err != nil || string(body[:len(jsonOpen)]) != jsonOpen {
			return s, false
		}
	}
	right := binary.LittleEndian.Uint64(raw[8:])
	id := binary.LittleEndian.Uint64(raw) ^ b.mix(right)
	s = stamp{int(id >> seqBits), id & (1<<seqBits - 1), time.Duration(right ^ b.mix(id))}
	return s, rest == len(body) || bytes.Equal(body[rest:], b.template(s.publisher, s.seq)[rest:])
}

// writeOrder fills body with a JSON order that leaves room for the stamp.
func writeOrder(body []byte, rng *rand.Rand) {
	pick := func(words ...string) string { return words[rng.IntN(len(words))] }
	const listOpen, listClose = `"items":[`, `]}`
	doc := fmt.Appendf(body[:0], "%s%0*d%s", jsonOpen, 2*stampSize, 0, jsonAfterStamp)
	head := fmt.Sprintf(`"customer":"c-%07d","status":%q,"currency":%q,"city":%q,`, rng.IntN(1e7),
		pick("created", "paid", "packed", "shipped"), pick("EUR", "USD", "GBP"), pick("Lisbon", "Osaka", "Toronto", "Nairobi", "Lima"))
	if len(doc)+len(head)+len(listOpen)+len(listClose) <= len(body) {
		doc = append(doc, head...)
	}
	doc = append(doc, listOpen...)
	for separator := ""; ; separator = "," {
		item := fmt.Sprintf(`%s{"sku":"SKU-%06d","name":"%s %s","quantity":%d,"price":%d.%02d}`, separator, rng.IntN(1e6),
			pick("steel", "oak", "wool", "glass", "linen"), pick("kettle", "shelf", "blanket", "lamp", "chair"),
			1+rng.IntN(5), rng.IntN(300), rng.IntN(100))
		if len(doc)+len(item)+len(listClose) > len(body) {
			break
		}
		doc = append(doc, item...)
	}
	for i := len(append(doc, listClose...)); i < len(body); i++ {
		body[i] = ' '
	}
}

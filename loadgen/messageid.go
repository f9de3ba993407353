package loadgen

import (
	"encoding/binary"
	"encoding/hex"
)

// blankID has the length of every message id. Its last idDigits stand for the publisher and the sequence number.
const (
	blankID  = "order-0000000000000000"
	idDigits = 16
)

// putID completes the blankID that ends text. The ids of two runs differ, as their bodies do.
func (p *publisher) putID(text []byte, seq uint64) {
	var raw [idDigits / 2]byte
	binary.BigEndian.PutUint64(raw[:], (uint64(p.id)<<seqBits|seq)^p.bodies.salt)
	hex.Encode(text[len(text)-idDigits:], raw[:])
}

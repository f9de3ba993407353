package amqp

import (
	"bytes"
	"encoding/binary"
)

// PublishPattern is the frames of a publish up to its body. A publisher's messages often
// differ in nothing else, and comparing them is much quicker than parsing them.
type PublishPattern struct {
	// What lies before and after the size in the content header. The latter goes
	// on to the type and channel of the body frame.
	before, after []byte
	maxBody       uint64
}

// NewPublishPattern points into frames, which must be a valid basic.publish of
// methodSize bytes, its content header of headerSize bytes, and a body frame.
func NewPublishPattern(frames []byte, methodSize, headerSize int, maxBody uint64) PublishPattern {
	sizeAt := methodSize + FrameHeaderSize + 4 // after the class and the weight
	return PublishPattern{frames[:sizeAt], frames[sizeAt+8 : methodSize+headerSize+3], maxBody}
}

// Match returns the body of the publish at the start of input, and its size on the
// wire. That is 0 unless it fits the pattern, and all of its body is there in one frame.
func (p *PublishPattern) Match(input []byte) (body []byte, size int) {
	afterAt := len(p.before) + 8
	bodyAt := afterAt + len(p.after) + 4
	if len(input) <= bodyAt || !bytes.Equal(input[:len(p.before)], p.before) || !bytes.Equal(input[afterAt:bodyAt-4], p.after) {
		return nil, 0
	}
	bodySize := uint64(binary.BigEndian.Uint32(input[bodyAt-4:]))
	if bodySize == 0 || bodySize > p.maxBody || bodySize != binary.BigEndian.Uint64(input[len(p.before):]) {
		return nil, 0
	}
	end := bodyAt + int(bodySize)
	if end >= len(input) || input[end] != frameEnd {
		return nil, 0
	}
	return input[bodyAt:end:end], end + 1
}

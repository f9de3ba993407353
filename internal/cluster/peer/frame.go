package peer

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// FrameHeaderSize is the size of the big-endian payload length that starts a frame.
const FrameHeaderSize = 4

// ErrFrameTooLarge is returned for a frame above the reader's limit.
var ErrFrameTooLarge = errors.New("frame too large")

// BeginFrame appends a frame header to buf. The caller appends the payload and
// passes start to EndFrame, so that many frames can leave in one write.
func BeginFrame(buf []byte) (extended []byte, start int) {
	return append(buf, 0, 0, 0, 0), len(buf)
}

// EndFrame completes the frame that begins at start and reaches to the end of buf.
func EndFrame(buf []byte, start int) {
	binary.BigEndian.PutUint32(buf[start:], uint32(len(buf)-start-FrameHeaderSize))
}

// WriteFrame copies payload into a frame and sends it in one write.
func WriteFrame(w io.Writer, payload []byte) error {
	buf, start := BeginFrame(make([]byte, 0, FrameHeaderSize+len(payload)))
	buf = append(buf, payload...)
	EndFrame(buf, start)
	_, err := w.Write(buf)
	return err
}

// ReadFrame reads one frame, and no byte beyond it, and returns its payload of
// at most limit bytes. The payload uses the memory of buf if it fits there.
// The error is io.EOF only between frames.
func ReadFrame(r io.Reader, buf []byte, limit int) ([]byte, error) {
	if cap(buf) < FrameHeaderSize {
		buf = make([]byte, FrameHeaderSize)
	}
	if _, err := io.ReadFull(r, buf[:FrameHeaderSize]); err != nil {
		return nil, err
	}
	size := int64(binary.BigEndian.Uint32(buf[:FrameHeaderSize]))
	if size > int64(limit) {
		return nil, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrFrameTooLarge, size, limit)
	}
	if size > int64(cap(buf)) {
		buf = make([]byte, size)
	}
	if _, err := io.ReadFull(r, buf[:size]); err != nil {
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		return nil, err
	}
	return buf[:size], nil
}

func writeJSON[T any](w io.Writer, value T) error {
	payload, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return WriteFrame(w, payload)
}

func readJSON[T any](r io.Reader, limit int) (value T, err error) {
	payload, err := ReadFrame(r, nil, limit)
	if err == nil {
		err = json.Unmarshal(payload, &value)
	}
	return value, err
}

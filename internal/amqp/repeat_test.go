package amqp

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

const patternMaxBody = 100

func wholePublish(body []byte) []byte {
	return AppendContent(AppendPublish(nil, 1, AppendRoute(nil, "x", "key"), false), 1, patternProps, body, MinFrameMax)
}

var patternProps = []byte{0x10, 0, Persistent}

func newTestPattern() PublishPattern {
	method := AppendPublish(nil, 1, AppendRoute(nil, "x", "key"), false)
	header := AppendContentHeader(nil, 1, 5, patternProps)
	return NewPublishPattern(wholePublish([]byte("first")), len(method), len(header), patternMaxBody)
}

func TestPatternMatchesAnotherBodyAndNothingElse(t *testing.T) {
	pattern, want := newTestPattern(), []byte("a longer body")
	frames := wholePublish(want)
	body, size := pattern.Match(AppendHeartbeat(bytes.Clone(frames)))
	require.Equal(t, want, body)
	require.Equal(t, len(frames), size)

	bodyAt := len(frames) - 1 - len(want)
	for i := range frames {
		_, size := pattern.Match(frames[:i])
		require.Zero(t, size, "cut at %d", i)
		changed := bytes.Clone(frames)
		changed[i]++
		_, size = pattern.Match(changed)
		require.Equal(t, bodyAt <= i && i < len(frames)-1, size > 0, "changed at %d", i)
	}
	_, size = pattern.Match(wholePublish(make([]byte, patternMaxBody+1)))
	require.Zero(t, size)
}

// Whatever matches is exactly the frames of the model with that body.
func FuzzPublishPattern(f *testing.F) {
	f.Add(wholePublish([]byte("body")))
	f.Add(AppendFrame(wholePublish(nil), FrameBody, 1, nil))
	pattern := newTestPattern()
	f.Fuzz(func(t *testing.T, input []byte) {
		if body, size := pattern.Match(input); size > 0 {
			require.Equal(t, wholePublish(body), input[:size])
		}
	})
}

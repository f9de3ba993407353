package peer

import (
	"crypto/tls"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// The frames are spelled out, since other releases depend on them.
func TestGreetingOfALaterRelease(t *testing.T) {
	a, b := pair(t)
	greet := func(oldest, newest int) string {
		c, err := tls.Dial("tcp", b.addr, rightKey().config())
		require.NoError(t, err)
		defer c.Close()
		require.NoError(t, WriteFrame(c, fmt.Appendf(nil, `{"Speaks":{"Oldest":%d,"Newest":%d},"Cluster":"ours",
			"From":{"Number":1,"Name":"a","Boot":%d},"To":"b","Service":"echo","Novelty":true}`, oldest, newest, a.self.Boot)))
		answer, err := ReadFrame(c, nil, maxHelloSize)
		require.NoError(t, err)
		return string(answer)
	}
	require.JSONEq(t, fmt.Sprintf(`{"Version":1,"From":{"Number":2,"Name":"b","Boot":%d}}`, b.self.Boot), greet(1, 3))
	require.Contains(t, greet(2, 3), `"Refusal":"the nodes speak different cluster protocol versions: \"a\" speaks 2 to 3 and \"b\" speaks 1;`)
}

func TestDiallerRefusesAVersionThatItDoesNotSpeak(t *testing.T) {
	for _, w := range []welcome{{}, {Version: 2}, {Refusal: ErrWrongVersion.Error() + ": why"}} {
		_, err := w.peer(Member{}, versions{Oldest: 1, Newest: 1})
		require.ErrorIs(t, err, ErrWrongVersion)
	}
}

package proc

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

// FixedAddrs picks free ports below those that the system hands out, so that
// nothing else is given a node's port while that is down.
func FixedAddrs(t testing.TB, count int) (addrs []string) {
	for tries := 0; len(addrs) < count; tries++ {
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", 10_000+rand.IntN(20_000)))
		if err != nil {
			require.Less(t, tries, 100, err)
			continue
		}
		defer listener.Close() // held until all are chosen, so that they differ
		addrs = append(addrs, listener.Addr().String())
	}
	return addrs
}

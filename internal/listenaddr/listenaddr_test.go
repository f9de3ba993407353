package listenaddr

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnIPv4AddressOpensNoIPv6Port(t *testing.T) {
	for addr, want := range map[string]string{"0.0.0.0:1": "tcp4", "127.0.0.1:1": "tcp4", ":1": "tcp", "[::]:1": "tcp", "localhost:1": "tcp"} {
		require.Equal(t, want, Network(addr), addr)
	}
}

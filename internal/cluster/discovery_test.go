package cluster

import (
	"log/slog"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/config"
)

func TestTwoNodesThatMissEachOtherFoundOneCluster(t *testing.T) {
	key, err := peer.DeriveKey([]byte("a secret for the tests"))
	require.NoError(t, err)
	var seekers []*seeker
	var peers []config.Peer
	for _, name := range []string{"n0", "n1", "n2"} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		s := &seeker{name: name, network: peer.New(peer.Config{Key: key, Name: name, Logger: slog.New(slog.DiscardHandler)})}
		t.Cleanup(s.network.Close)
		if name == "n2" { // the only one that the others can ask
			s.network.HandleGuests(probeService, peer.Calls(s.answerProbe))
		}
		s.network.Serve(listener)
		seekers, peers = append(seekers, s), append(peers, config.Peer{Name: name, Addr: listener.Addr().String()})
	}
	try := func(s *seeker) error {
		s.peers = peers
		_, err := s.decide(t.Context(), probeAll(t.Context(), s.network, peers, probe{Name: s.name}).answers)
		return err
	}
	require.NoError(t, try(seekers[1]))
	require.ErrorContains(t, try(seekers[0]), "has not agreed")
}

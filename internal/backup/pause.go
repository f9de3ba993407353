package backup

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/model/topology"
)

// A node that is dialled for pauseService pauses its moves, says so with one byte,
// and resumes them when the connection ends.
const pauseService = "backup.pause"

// maxPause is more than capturing can take. It frees a node whose caller is frozen.
const maxPause = 2*(electionPatience+leaderPatience) + 2*MaxStall

// pauseMoves has every node keep the messages that are moving between queues in their
// sources, until resume. The backup then has each in one queue at least.
func (s *Service) pauseMoves(ctx context.Context) (resume func(), err error) {
	ctx, hangUp := context.WithCancel(ctx)
	context.AfterFunc(ctx, s.options.Broker.PauseMoves())
	c := s.options.Cluster
	for _, node := range c.PeersUp() {
		conn, err := c.DialStream(ctx, node, pauseService)
		if err == nil {
			context.AfterFunc(ctx, func() { conn.Close() })
			_, err = impatient{conn}.Read(make([]byte, 1))
		}
		// A node of the first release cannot pause, and one that has just gone moves nothing.
		if err != nil && c.FeatureLevel() > topology.LevelFirst && slices.Contains(c.PeersUp(), node) {
			hangUp()
			return nil, fmt.Errorf("node '%s' does not answer: %w", s.options.Broker.State().NodeName(node), err)
		}
	}
	return hangUp, nil
}

func (s *Service) servePause(conn net.Conn) {
	defer s.options.Broker.PauseMoves()()
	if conn.SetDeadline(time.Now().Add(maxPause)) != nil {
		return
	}
	if _, err := conn.Write([]byte{0}); err == nil {
		_, _ = conn.Read(make([]byte, 1)) // any end will do
	}
}

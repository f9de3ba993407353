package backup

import (
	"context"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/stowmq/stowmq/internal/cluster"

	"github.com/stowmq/stowmq/internal/model/topology"
)

// A node that is dialled for pauseService pauses its moves, echoes each byte that it
// is sent, and resumes them when the connection ends.
const pauseService = "backup.pause"

// maxPause is more than capturing can take. It frees a node whose caller is frozen.
const maxPause = 2*(electionPatience+leaderPatience) + 2*MaxStall

// whilePaused runs capture while every node keeps the messages that are moving between
// queues in their sources. The backup then has each in one queue at least.
func (s *Service) whilePaused(ctx context.Context, capture func() error) error {
	defer s.options.Broker.PauseMoves()()
	c, paused := s.options.Cluster, make(map[uint32]net.Conn)
	// A node of the first release cannot pause.
	mustPause := c.FeatureLevel() > topology.LevelFirst
	for _, node := range c.PeersUp() {
		conn, err := c.DialStream(ctx, node, pauseService)
		if err != nil {
			continue
		}
		defer conn.Close()
		if echoes(conn) {
			paused[node] = conn
		}
	}
	if err := capture(); err != nil {
		return err
	}
	// One that has gone meanwhile moves nothing, but one that has come or restarted does.
	for _, node := range c.PeersUp() {
		if mustPause && (paused[node] == nil || !echoes(paused[node])) && staysUp(ctx, c, node) {
			return fmt.Errorf("node '%s' has started or lost its connection during the backup; take it again", s.options.Broker.State().NodeName(node))
		}
	}
	return nil
}

func echoes(conn net.Conn) bool {
	_, err := conn.Write([]byte{0})
	if err == nil {
		_, err = impatient{conn}.Read(make([]byte, 1))
	}
	return err == nil
}

// staysUp tells a node that can be reached from one whose loss the pings have yet to notice.
func staysUp(ctx context.Context, c *cluster.Cluster, node uint32) bool {
	conn, err := c.DialStream(ctx, node, pauseService)
	if err != nil {
		return false
	}
	defer conn.Close()
	return echoes(conn)
}

func (s *Service) servePause(conn net.Conn) {
	defer s.options.Broker.PauseMoves()()
	if conn.SetDeadline(time.Now().Add(maxPause)) == nil {
		_, _ = io.Copy(conn, conn) // any end will do
	}
}

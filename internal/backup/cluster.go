package backup

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store/archive"
)

// A node is sent one frame, a JSON list of owners in their stored form. It
// answers with an archive of those that it serves.
const (
	partService    = "backup.part"
	maxRequestSize = 256 << 20
)

const (
	// electionPatience is how long a backup looks for a queue that no node serves.
	electionPatience = 10 * time.Second
	retryInterval    = 200 * time.Millisecond
	// leaderPatience is how long a node's leaders have to prove that they still lead.
	leaderPatience = 3 * time.Second
)

func (b *Backup) captureCluster(ctx context.Context) error {
	live := b.service.options.Broker
	// A change that plans nothing brings this node up to date with a majority.
	if err := live.CatchUp(); err != nil {
		return err
	}
	b.manifest.Definitions = live.State().Portable()
	var holding, others []topology.Record
	for _, r := range b.manifest.Definitions {
		if q, ok := r.(*topology.Queue); ok && q.IsHolding() {
			holding = append(holding, r)
		} else if broker.OwnsStreams(r) {
			others = append(others, r)
		}
	}
	return b.service.whilePaused(ctx, func() error {
		// In this order, a delayed message that falls due meanwhile is not missed by both.
		if err := b.gather(ctx, holding); err != nil {
			return err
		}
		return b.gather(ctx, others)
	})
}

// gather asks all nodes for the owners until each has come from one.
func (b *Backup) gather(ctx context.Context, missing []topology.Record) error {
	s := b.service
	for began := time.Now(); len(missing) > 0; {
		for _, p := range s.askAll(ctx, missing) {
			b.include(p)
		}
		state := s.options.Broker.State()
		missing = slices.DeleteFunc(missing, func(r topology.Record) bool { return b.covered[r.Key()] || hasGone(state, r) })
		switch {
		case len(missing) == 0:
			return nil
		case time.Since(began) > electionPatience:
			return fmt.Errorf("no node that is up serves %s", nameAll(missing))
		}
		select {
		case <-time.After(retryInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// hasGone tells whether an owner has given up its messages since the backup began.
func hasGone(state *topology.State, owner topology.Record) bool {
	now := state.Find(owner)
	if q, ok := now.(*topology.Queue); ok && q.ID != owner.(*topology.Queue).ID {
		return true
	}
	return !broker.OwnsStreams(now)
}

// askAll returns a part from each node that can give one now.
func (s *Service) askAll(ctx context.Context, owners []topology.Record) []*part {
	peers := s.options.Cluster.PeersUp()
	parts, errs := make([]*part, len(peers)+1), make([]error, len(peers)+1)
	var asking sync.WaitGroup
	for i, node := range peers {
		asking.Go(func() { parts[i+1], errs[i+1] = s.remotePart(ctx, node, owners) })
	}
	parts[0], errs[0] = s.ownPart(ctx, owners)
	asking.Wait()
	for _, err := range errs {
		if err != nil {
			s.options.Logger.Debug("A node gave no part of a backup", "error", err)
		}
	}
	return slices.DeleteFunc(parts, func(p *part) bool { return p == nil })
}

func (s *Service) ownPart(ctx context.Context, owners []topology.Record) (*part, error) {
	ctx, cancel := context.WithTimeout(ctx, leaderPatience)
	defer cancel()
	snap, err := s.options.Broker.SnapshotServed(ctx, owners)
	if err != nil {
		return nil, err
	}
	return localPart(snap), nil
}

func (s *Service) remotePart(ctx context.Context, node uint32, owners []topology.Record) (*part, error) {
	request := make([][]byte, len(owners))
	for i, owner := range owners {
		request[i] = topology.Encode(owner)
	}
	frame, _ := json.Marshal(request) // bytes always encode
	conn, err := s.options.Cluster.DialStream(ctx, node, partService)
	if err != nil {
		return nil, err
	}
	ctx, hangUp := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { conn.Close() })
	var r *archive.Reader
	err = peer.WriteFrame(conn, frame)
	if err == nil {
		r, err = archive.NewReader(impatient{conn})
	}
	if err != nil {
		hangUp()
		return nil, err
	}
	name := s.options.Broker.State().NodeName(node)
	return &part{Manifest: r.Manifest, close: hangUp, scan: func(v archive.Visitor) error {
		if err := r.Visit(v); err != nil {
			return fmt.Errorf("node '%s': %w", name, err)
		}
		return nil
	}}, nil
}

// impatient gives up on a node that is up and yet sends nothing.
type impatient struct{ net.Conn }

func (c impatient) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(MaxStall)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

// servePart is the other end of remotePart. Its writes wait for the part's turn
// with no deadline: the node that asked hangs up when its own reader stalls, and
// package peer does when that node is lost.
func (s *Service) servePart(conn net.Conn) {
	owners, err := readRequest(conn)
	var p *part
	if err == nil {
		p, err = s.ownPart(context.Background(), owners)
	}
	if err == nil {
		defer p.close()
		p.Taken = time.Now()
		err = writeArchive(conn, &p.Manifest, p.scan)
	}
	if err != nil { // the node that asked reports it, if it matters
		s.options.Logger.Debug("Cannot send a part of a backup", "error", err)
	}
}

func readRequest(conn net.Conn) ([]topology.Record, error) {
	frame, err := peer.ReadFrame(impatient{conn}, nil, maxRequestSize)
	if err != nil {
		return nil, err
	}
	var request [][]byte
	if err := json.Unmarshal(frame, &request); err != nil {
		return nil, err
	}
	owners := make([]topology.Record, len(request))
	for i, encoded := range request {
		owners[i], err = topology.Decode(encoded)
		if err != nil {
			return nil, err
		}
	}
	return owners, nil
}

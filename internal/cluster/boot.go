package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/await"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/cluster/replica"
	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
)

// identify returns the directory's place in the cluster, after finding one if
// it has none or must not use the one that it had.
func (c *Cluster) identify(ctx context.Context) (nodeRecord, error) {
	stored := broker.StoredState(c.store)
	id, err := recoverNodeRecord(c.store, stored, c.options.Name)
	if err == nil {
		err = id.checkUsable(c.options.KnownLevel)
	}
	_, wasRepaired := c.store.Get(store.RepairedKey)
	_, hasVersion := c.store.Get(versionKey)
	switch {
	case err != nil:
		return id, err
	case id.Cluster == "" && hasVersion:
		return id, fmt.Errorf("%w: the data directory has lost its identity; empty it to rejoin", ErrRefused)
	case id.Cluster != "" && id.Name != c.options.Name:
		return id, fmt.Errorf("%w: the data directory belongs to node %q, not %q", ErrRefused, id.Name, c.options.Name)
	// A repair may have lost a vote or an entry that others count on.
	case id.Generation > 0 && !wasRepaired:
		return id, nil
	}
	if wasRepaired {
		dedup.ForgetAll(c.store)
	}
	var b store.Batch
	b.Delete(store.RepairedKey)
	peers := slices.Clone(c.options.Config.Peers)
	for _, n := range stored.Nodes() {
		if !slices.ContainsFunc(peers, func(p config.Peer) bool { return p.Name == n.Name }) {
			peers = append(peers, config.Peer{Name: n.Name, Addr: n.Address})
		}
	}
	if id.Generation > 0 && len(peers) == 1 { // there are no others
		return id, id.save(c.store, &b)
	}
	s := &seeker{
		name: c.options.Name, peers: peers, log: c.log, onWait: c.options.OnWait, allFound: c.options.Config.AllFound,
		former: id.Cluster, lone: id.Cluster == "" && !stored.IsEmpty(), replaces: id.Replaces,
		network: c.newNetwork(peer.Config{Name: c.options.Name}, &id),
	}
	defer s.network.Close()
	listener, err := c.listen()
	if err != nil {
		return id, err
	}
	s.network.HandleGuests(probeService, peer.Calls(s.answerProbe))
	s.network.Serve(listener)
	id, err = s.seek(ctx)
	if err != nil {
		return id, err
	}
	if err := replica.EraseAll(c.store); err != nil {
		return id, err
	}
	b.Delete(versionKey)
	if s.lone && c.options.KnownLevel > topology.LevelFirst { // see level.go
		id.RequiredLevel = c.options.KnownLevel
	}
	if s.isSurvivor() {
		c.log.Warn("This node was forced to go on alone, and founds a new cluster", "replaces", id.Replaces)
	}
	c.log.Info("Joining the cluster", "cluster", id.Cluster, "generation", id.Generation)
	return id, id.save(c.store, &b)
}

// writeOff has the next start rejoin the cluster, and returns the error that asks for one.
func (c *Cluster) writeOff(cause error) error {
	err := c.updateNodeRecord(func(id *nodeRecord) { id.Generation = 0 })
	return cmp.Or(err, fmt.Errorf("%w: %w", ErrMustRejoin, cause))
}

// boot announces this start to the cluster, which also brings the node up to date.
// held is what the data directory had of the definitions.
func (c *Cluster) boot(ctx context.Context, held *topology.State) error {
	if err := c.checkUnknownPeers(ctx); err != nil {
		return err
	}
	if err := c.checkNotReplaced(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	booted, watched := make(chan struct{}), make(chan struct{})
	defer func() {
		close(booted)
		<-watched
	}()
	go func() {
		defer close(watched)
		for logged := time.Now(); ; {
			select {
			case err := <-c.failed:
				cancel(err)
				c.fail(err) // in case the boot has just succeeded
				return
			case <-time.After(probeInterval):
				lacks := c.Shortfall()
				c.options.OnWait(lacks)
				if time.Since(logged) >= logInterval {
					c.log.Info("Waiting for a majority of the cluster's nodes", "absent", lacks.String())
					logged = time.Now()
				}
			case <-booted:
				return
			}
		}
	}()
	for isFirstBoot := false; ; {
		err := wait(ctx, c.meta.group.Barrier)
		if err == nil {
			running := c.runningBoots(ctx)
			if self := c.self(); self != nil && self.Boot == 0 {
				isFirstBoot = true
			}
			by := broker.StartActor(c.broker.State().IsEmpty())
			err = c.changeWithin(ctx, by, func(plan *topology.Plan) error { return c.planBoot(plan, running) })
		}
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case c.store.Err() != nil:
			return c.store.Err()
		case err == nil:
			if isFirstBoot {
				c.recordLostQueues(held)
			}
			c.awaitVote(ctx)
			c.booted.Store(true)
			return nil
		case errors.Is(err, consensus.ErrCannotApply): // the watcher above is about to end ctx, with the whole reason
		case !errors.Is(err, errNoMajority) && !errors.Is(err, consensus.ErrTimeout) && !errors.Is(err, consensus.ErrDamaged):
			return err
		}
		await.Sleep(ctx, probeInterval) // the next round sees if ctx has ended
	}
}

// checkUnknownPeers asks the configured peers whether they accept this node, if
// its directory does not know them all. That of a cluster of one would otherwise
// be its own majority, and serve clients who think that they have reached the others.
func (c *Cluster) checkUnknownPeers(ctx context.Context) error {
	peers, nodes := c.options.Config.Peers, c.nodes()
	isUnknown := func(p config.Peer) bool {
		return !slices.ContainsFunc(nodes, func(n *topology.Node) bool { return n.Name == p.Name })
	}
	if !slices.ContainsFunc(peers, isUnknown) {
		return nil
	}
	found := probeAll(ctx, c.network, peers, probe{Name: c.id.Name})
	return found.fatalRefusal(len(peers))
}

// awaitVote gives a node that has just joined a moment to become a voter, so
// that the cluster can lose another as soon as this one says that it is ready.
func (c *Cluster) awaitVote(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, peerPatience)
	defer cancel()
	_ = poll(ctx, func() bool { // it serves all the same
		status := c.meta.group.Status()
		return slices.ContainsFunc(status.Members, func(m consensus.Member) bool { return m.Replica == status.Replica && m.Voter })
	})
}

// runningBoots returns the boot ids of the nodes that are up.
func (c *Cluster) runningBoots(ctx context.Context) (boots []uint64) {
	for _, r := range c.selfStatuses(ctx) {
		boots = append(boots, r.Boot)
	}
	return boots
}

func (c *Cluster) planBoot(plan *topology.Plan, running []uint64) error {
	if plan.Cluster() == nil {
		if err := c.planGenesis(plan); err != nil {
			return err
		}
	}
	self := *plan.Node(c.id.Name)
	if self.Generation != c.id.Generation {
		return errNoMajority // watchStanding finds out why
	}
	deleteTransientQueues(plan, self.Number)
	hasSurvivor := slices.ContainsFunc(plan.Nodes(), func(n *topology.Node) bool { return slices.Contains(running, n.Boot) })
	for _, x := range slices.Collect(plan.Exchanges()) {
		if !x.Durable && !hasSurvivor {
			plan.Delete(x)
		}
	}
	plan.DeleteAbandonedExchanges()
	plan.PairHoldingQueues()
	self.Boot, self.Drained = c.bootID, false
	plan.Restore(&self)
	return nil
}

// planGenesis plans a cluster's first change.
func (c *Cluster) planGenesis(plan *topology.Plan) error {
	isNew := plan.IsEmpty()
	plan.Restore(&topology.Cluster{ID: c.id.Cluster, FeatureLevel: c.id.RequiredLevel})
	for _, n := range c.id.Nodes {
		plan.Restore(n)
	}
	if isNew && c.options.Broker.Seed != nil {
		return c.options.Broker.Seed(plan)
	}
	c.placer(plan).takeOver()
	return nil
}

func deleteTransientQueues(plan *topology.Plan, node uint32) {
	for _, q := range slices.Collect(plan.Queues()) {
		if !q.Durable && q.Home == node {
			plan.Delete(q)
		}
	}
}

// watchStanding finds out, while the node has no leader, whether that is because
// the cluster does not accept it.
func (c *Cluster) watchStanding() {
	logEvery := rate.Sometimes{Interval: logInterval}
	for await.Sleep(c.ctx, choreInterval) {
		if c.booted.Load() && c.meta.group.Leader() != 0 {
			continue
		}
		peers := c.peersThatCount()
		found := probeAll(c.ctx, c.network, peers, probe{Name: c.id.Name})
		err := found.fatalRefusal(len(peers))
		for _, answer := range found.answers {
			if answer.Forgotten {
				err = fmt.Errorf("%w: node %q has been removed from it", ErrRefused, c.id.Name)
			} else if answer.Generation > c.id.Generation && err == nil {
				err = c.writeOff(errors.New("its data directory has been replaced"))
			}
		}
		if err != nil {
			c.fail(err)
			return
		}
		if len(found.refusals) > 0 {
			logEvery.Do(func() { c.log.Error("A peer refuses this node", "error", errors.Join(found.refusals...)) })
		}
	}
}

func (c *Cluster) answerProbe(_ context.Context, _ peer.Identity, p probe) (probeAnswer, error) {
	answer := probeAnswer{Name: c.id.Name, Cluster: c.id.Cluster, Replaces: c.id.Replaces}
	if c.meta.version.Load() == 0 {
		answer.Nodes, answer.Founders = c.id.Nodes, c.id.Founders
	} else if n := c.broker.State().Node(p.Name); n != nil {
		answer.Generation, answer.Forgotten = n.Generation, n.Forgotten
	}
	return answer, nil
}

// admit gives a data directory that holds no replica a place in the cluster.
func (c *Cluster) admit(ctx context.Context, _ peer.Identity, other config.Peer) (id nodeRecord, err error) {
	by := event.Itself("node " + other.Name + " has asked to join with a data directory that holds no replica")
	err = c.changeWithin(ctx, by, func(plan *topology.Plan) error {
		switch n := plan.Node(other.Name); {
		case n == nil || n.Forgotten:
			return amqp.Errorf(amqp.NotFound, "node '%s' has not been added to the cluster", other.Name)
		case c.network.Up(n.Number):
			return amqp.Errorf(amqp.PreconditionFailed, "another node called '%s' is running", other.Name)
		default:
			n = renew(plan, *n)
			id = nodeRecord{Cluster: c.id.Cluster, Name: n.Name, Number: n.Number, Generation: n.Generation, Nodes: plan.Nodes()}
			id.Replaces = c.id.Replaces
			if cluster := plan.Cluster(); cluster != nil {
				id.RequiredLevel = cluster.FeatureLevel
			}
			return nil
		}
	})
	return id, err
}

package cluster

import (
	"cmp"
	"context"
	"sync"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// The services that members offer each other.
const (
	awaitService    = "await"
	syncService     = "sync"
	reportService   = "report"
	groupsService   = "groups"
	handOverService = "hand-over"
	shedService     = "shed"
	replierService  = "replier"

	requireLevelService = "require-level"
)

// Handle offers a service to the cluster's nodes, this one included. Requests
// and responses travel as JSON. Callers are nodes, and are trusted: whoever
// makes a call has checked its user's permissions.
func Handle[Request, Response any](c *Cluster, service string, serve func(context.Context, Request) (Response, error)) {
	c.network.Handle(service, peer.Calls(func(ctx context.Context, _ peer.Identity, request Request) (Response, error) {
		return serve(ctx, request)
	}))
}

// Call uses a service that a node offers with Handle. Only the text of an error
// that the service returns arrives, as a *peer.CallError.
func Call[Response, Request any](ctx context.Context, c *Cluster, node, service string, request Request) (response Response, err error) {
	n, err := findNode(c.broker.State(), node)
	if err != nil {
		return response, err
	}
	if !c.network.Up(n.Number) {
		return response, amqp.Errorf(amqp.PreconditionFailed, "node '%s' is down", node)
	}
	return peer.Call[Response](ctx, c.network, n.Number, service, request)
}

// callAll makes a call to every node that is up, this one included, and returns
// by name the responses of those that answer in time.
func callAll[Response, Request any](ctx context.Context, c *Cluster, service string, request Request) map[string]Response {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	responses := make(map[string]Response)
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, n := range c.nodes() {
		if !c.network.Up(n.Number) {
			continue
		}
		calls.Go(func() {
			if response, err := peer.Call[Response](ctx, c.network, n.Number, service, request); err == nil {
				mu.Lock()
				defer mu.Unlock()
				responses[n.Name] = response
			}
		})
	}
	calls.Wait()
	return responses
}

// selfStatus is what a node says of itself.
type selfStatus struct {
	Boot  uint64
	Alarm string
	// KnownLevel is the highest feature level of its release. The first release leaves it out.
	KnownLevel topology.FeatureLevel
}

type replyAddress struct{ VHost, Name string }

func (c *Cluster) selfStatuses(ctx context.Context) map[string]selfStatus {
	ctx, cancel := context.WithTimeout(ctx, peerPatience)
	defer cancel()
	return callAll[selfStatus](ctx, c, reportService, struct{}{})
}

func (c *Cluster) offerServices() {
	c.network.HandleGuests(probeService, peer.Calls(c.answerProbe))
	c.network.HandleGuests(joinService, peer.Calls(c.admit))
	c.network.Handle(awaitService, peer.Calls(func(ctx context.Context, caller peer.Identity, version uint64) (struct{}, error) {
		// A node that has just started has its queues used as soon as it is ready.
		if err := poll(ctx, func() bool { return c.network.Up(caller.Number) }); err != nil {
			return struct{}{}, err
		}
		return struct{}{}, c.meta.awaitLive(ctx, version)
	}))
	Handle(c, syncService, func(ctx context.Context, version uint64) (struct{}, error) {
		if err := c.meta.awaitLive(ctx, version); err != nil {
			return struct{}{}, err
		}
		return struct{}{}, cmp.Or(c.store.Wait(c.store.Flush()), c.store.Err()) // a failed store ignores commits
	})
	Handle(c, reportService, func(context.Context, struct{}) (selfStatus, error) {
		r := selfStatus{Boot: c.bootID, KnownLevel: c.options.KnownLevel}
		if monitor := c.alarms.Load(); monitor != nil {
			r.Alarm = monitor.OwnReason()
		}
		return r, nil
	})
	Handle(c, replierService, func(_ context.Context, a replyAddress) (bool, error) {
		return c.broker.HasReplier(a.VHost, a.Name), nil
	})
	Handle(c, requireLevelService, c.requireLevel)
	Handle(c, groupsService, c.describeGroups)
	Handle(c, handOverService, c.transferLeaders)
	Handle(c, shedService, c.shed)
}

package mgmt

import (
	"context"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// peerPatience bounds the wait for a node that is up but slow. One that is
// down is not asked.
const peerPatience = 5 * time.Second

// service is something that only a node can say or do about itself. Its caller
// has checked the user's permissions.
type service[Request, Response any] struct {
	name  string
	serve func(*API, Request) Response
}

var (
	nodeStatsService   = service[struct{}, nodeStats]{"mgmt.report", (*API).nodeStats}
	connectionsService = service[selection, []*connection]{"mgmt.connections", (*API).describeConnections}
	closeService       = service[closeRequest, struct{}]{"mgmt.close", (*API).closeOwn}
	trendsService      = service[[]uint64, map[uint64]queueTrend]{"mgmt.queue-trends", (*API).queueTrends}
	exchangesService   = service[struct{}, []exchangeTraffic]{"mgmt.exchanges", (*API).exchangeTraffic}
	memoryService      = service[struct{}, memoryUse]{"mgmt.memory", (*API).memoryUse}
	loginsService      = service[loginRequest, []loginCounts]{"mgmt.logins", (*API).countLogins}
	storeFaultService  = service[struct{}, string]{"mgmt.store-fault", func(a *API, _ struct{}) string { return a.storeFault() }}
	resumeService      = service[struct{}, string]{"mgmt.resume-listeners", (*API).resumeHere}
	clientsService     = service[broker.ClientFilter, []broker.ClientInfo]{"mgmt.clients", func(a *API, f broker.ClientFilter) []broker.ClientInfo { return a.Broker.Clients(f) }}
	declareService     = service[declaration, declared]{"mgmt.declare", (*API).declareHere}
)

func (a *API) offerServices() {
	nodeStatsService.offer(a)
	connectionsService.offer(a)
	closeService.offer(a)
	trendsService.offer(a)
	exchangesService.offer(a)
	memoryService.offer(a)
	loginsService.offer(a)
	storeFaultService.offer(a)
	resumeService.offer(a)
	clientsService.offer(a)
	declareService.offer(a)
	trafficService.offer(a)
	eventsService.offer(a)
	tracingService.offer(a)
	findService.offer(a)
}

func (s service[Request, Response]) offer(a *API) {
	cluster.Handle(a.Cluster, s.name, func(_ context.Context, request Request) (Response, error) {
		return s.serve(a, request), nil
	})
}

func (s service[Request, Response]) ask(c *call, node string, request Request) (Response, error) {
	if node == c.Config.NodeName {
		return s.serve(c.API, request), nil
	}
	ctx, cancel := context.WithTimeout(c.r.Context(), peerPatience)
	defer cancel()
	return cluster.Call[Response](ctx, c.Cluster, node, s.name, request)
}

// askNamed asks the node in the path.
func (s service[Request, Response]) askNamed(c *call, request Request) (response Response, err error) {
	if err := c.checkNode(); err != nil {
		return response, err
	}
	response, err = s.ask(c, c.params["node"], request)
	if err != nil {
		return response, errSilent(c.params["node"])
	}
	return response, nil
}

func errSilent(node string) error { return unavailable("Node " + node + " does not answer") }

// askAll returns the responses of the nodes that answer, in order of name. This
// node always does.
func (s service[Request, Response]) askAll(c *call, request Request) []Response {
	answered, _ := s.poll(c, request)
	return answered
}

// poll is askAll that also names the nodes that do not answer.
func (s service[Request, Response]) poll(c *call, request Request) (answered []Response, silent []string) {
	nodes := c.nodeNames()
	responses, errs := make([]Response, len(nodes)), make([]error, len(nodes))
	var asking sync.WaitGroup
	for i, node := range nodes {
		asking.Go(func() { responses[i], errs[i] = s.ask(c, node, request) })
	}
	asking.Wait()
	for i, response := range responses {
		if errs[i] == nil {
			answered = append(answered, response)
		} else {
			silent = append(silent, nodes[i])
		}
	}
	return answered, silent
}

func (c *call) nodeNames() (names []string) {
	if c.Cluster == nil {
		return []string{c.Config.NodeName}
	}
	for _, n := range c.state.Nodes() {
		names = append(names, n.Name)
	}
	return names
}

// clusterStatus describes a lone broker as a cluster of one.
func (c *call) clusterStatus() cluster.Status {
	if c.Cluster != nil {
		return c.Cluster.Status(c.r.Context())
	}
	return cluster.Status{Metadata: c.onlyHere(), Nodes: []cluster.NodeStatus{{
		Name: c.Config.NodeName, Joined: true, Up: true, Drained: c.Control.Drained(), Queues: topology.Count(c.state.Queues()),
	}}}
}

// onlyHere is where a lone broker has everything.
func (a *API) onlyHere() cluster.GroupStatus {
	node := a.Config.NodeName
	return cluster.GroupStatus{Leader: node, Members: []cluster.MemberStatus{{Node: node, Online: true, Voter: true}}}
}

package mgmt

import (
	"cmp"
	"errors"
	"net/http"
	"slices"

	"github.com/stowmq/stowmq/internal/auth/pattern"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/event"
)

var errAlone = badRequest("This broker is not a node of a cluster: start it with --peers")

// hasMembers tells a quorum or stream queue, or one that a policy mirrors, from a plain one.
func hasMembers(q *queue.Queue) bool {
	def := q.Definition()
	return def.HasReplicatedType() || def.Replicated()
}

func memberOn(g cluster.GroupStatus, node string) (cluster.MemberStatus, bool) {
	i := slices.IndexFunc(g.Members, func(m cluster.MemberStatus) bool { return m.Node == node })
	if i < 0 {
		return cluster.MemberStatus{}, false
	}
	return g.Members[i], true
}

// spareVoters returns how many more voters a group can lose. It is negative
// if there is no majority.
func spareVoters(g cluster.GroupStatus) int {
	voters, online := 0, 0
	for _, m := range g.Members {
		if m.Voter {
			voters++
			if m.Online {
				online++
			}
		}
	}
	return online - (voters/2 + 1)
}

type memberView struct {
	Node string `json:"node"`
	// State is leader, follower, catching_up, leaving or down.
	State string `json:"state"`
	Voter bool   `json:"voter"`
	// Lag is absent while there is no leader to measure it.
	Lag *uint64 `json:"lag,omitempty"`
}

func viewMembers(g cluster.GroupStatus) []memberView {
	views := make([]memberView, len(g.Members))
	for i, m := range g.Members {
		views[i] = memberView{Node: m.Node, State: "follower", Voter: m.Voter}
		switch {
		case !m.Online:
			views[i].State = "down"
		case m.Node == g.Leader:
			views[i].State = "leader"
		case m.Leaving:
			views[i].State = "leaving"
		case !m.Voter:
			views[i].State = "catching_up"
		}
		if g.Leader != "" {
			views[i].Lag = &m.Lag
		}
	}
	return views
}

// raftView is a member under the names of RabbitMQ's quorum status.
type raftView struct {
	Node       string  `json:"Node Name"`
	State      string  `json:"Raft State"`
	Membership string  `json:"Membership"`
	Commit     *uint64 `json:"Commit Index,omitempty"`
	Term       *uint64 `json:"Term,omitempty"`
	Lag        *uint64 `json:"Lag,omitempty"`
}

func (c *call) showRaft(g cluster.GroupStatus) error {
	return list(c, viewMembers(g), func(m memberView) raftView {
		view := raftView{Node: m.Node, State: m.State, Membership: "non_voter", Lag: m.Lag}
		if m.Voter {
			view.Membership = "voter"
		}
		if g.Term > 0 && m.Lag != nil {
			view.Commit, view.Term = new(g.Commit-min(*m.Lag, g.Commit)), &g.Term
		}
		return view
	})
}

func getQuorumStatus(c *call) error {
	var q *queue.Queue
	if def := c.state.AnyQueue(c.params["vhost"], c.params["queue"]); def != nil {
		q = c.Broker.QueueByID(def.ID)
	}
	if q == nil {
		return errNotFound
	}
	if !hasMembers(q) {
		return badRequest("%s is neither a quorum queue nor mirrored by a policy, nor a stream", q.Definition())
	}
	return c.showRaft((&queueReader{call: c, queues: []*queue.Queue{q}}).place(q))
}

func getMetadataStatus(c *call) error { return c.showRaft(c.clusterStatus().Metadata) }

type memberChange func(c *cluster.Cluster, by event.Actor, vhost, queue, node string) error

func addMember(c *call) error { return c.changeMember((*cluster.Cluster).AddMember) }

func deleteMember(c *call) error { return c.changeMember((*cluster.Cluster).RemoveMember) }

func (c *call) changeMember(change memberChange) error {
	var body mgmtapi.Member
	if err := c.read(&body, maxBody); err != nil {
		return err
	}
	if err := c.needNode(body.Node); err != nil {
		return err
	}
	return c.done(false, change(c.Cluster, c.by(), c.params["vhost"], c.params["queue"], body.Node))
}

func (c *call) needNode(name string) error {
	switch {
	case c.Cluster == nil:
		return errAlone
	case !slices.Contains(c.nodeNames(), name):
		return badRequest("Node is not a cluster member")
	}
	return nil
}

func (c *call) readGroups(f mgmtapi.QueueFilter, vhosts []string) (*queueReader, error) {
	vhostPattern, vhostErr := pattern.Compile(f.VHostPattern)
	queuePattern, queueErr := pattern.Compile(f.QueuePattern)
	err, s := cmp.Or(vhostErr, queueErr), c.readQueuesWithHolding(vhosts...)
	matches := func(p pattern.Pattern, name string) (ok bool) {
		if err == nil {
			ok, err = p.Match(name)
		}
		return ok
	}
	s.queues = slices.DeleteFunc(s.queues, func(q *queue.Queue) bool {
		def := q.Definition()
		return !hasMembers(q) || cmp.Or(f.Type, def.Type) != def.Type || !matches(vhostPattern, def.VHost) || !matches(queuePattern, def.Name)
	})
	if err != nil {
		return nil, badRequest("%v", err)
	}
	return s, nil
}

func growQueues(c *call) error {
	var body mgmtapi.Growth
	if err := c.read(&body, maxBody); err != nil {
		return err
	}
	if body.Strategy != "all" && body.Strategy != "even" {
		return badRequest("strategy must be all or even")
	}
	return c.changeMembers(body.QueueFilter, (*cluster.Cluster).AddMember, func(members int, isMember bool) bool {
		return !isMember && (body.Strategy == "all" || members%2 == 0)
	})
}

func shrinkQueues(c *call) error {
	return c.changeMembers(mgmtapi.QueueFilter{}, (*cluster.Cluster).RemoveMember, func(_ int, isMember bool) bool { return isMember })
}

// changeMembers changes the membership of the node in the path for many queues.
// It goes on past those that refuse, and stops if the cluster cannot agree.
func (c *call) changeMembers(f mgmtapi.QueueFilter, change memberChange, wanted func(members int, isMember bool) bool) error {
	node := c.params["node"]
	if err := cmp.Or(c.needNode(node), c.needMajority()); err != nil {
		return err
	}
	s, err := c.readGroups(f, c.vhosts(c.mayEnter))
	if err != nil {
		return err
	}
	var refusals []string
	for _, def := range s.definitions() {
		if nodes := def.Nodes(); wanted(len(nodes), slices.Contains(nodes, c.state.Node(node).Number)) {
			err := translate(change(c.Cluster, c.by(), def.VHost, def.Name, node))
			if f, ok := errors.AsType[*failure](err); ok && f.status < http.StatusInternalServerError {
				refusals = append(refusals, f.reason)
			} else if err != nil {
				return err
			}
		}
	}
	if len(refusals) > 0 {
		return badRequest("%d of the queues could not be changed, starting with: %s", len(refusals), refusals[0])
	}
	return c.done(false, nil)
}

func rebalanceQueues(c *call) error {
	var f mgmtapi.QueueFilter
	if err := c.read(&f, maxBody); err != nil {
		return err
	}
	s, err := c.readGroups(f, c.vhosts(c.mayEnter))
	if err == nil && c.Cluster != nil {
		_, err = c.Cluster.Rebalance(c.r.Context(), s.definitions())
	}
	return c.done(false, err)
}

// judgeGroups fails if a queue is in trouble, and names those that the caller may see.
func (s *queueReader) judgeGroups(v verdict, reason string, inTrouble func(cluster.GroupStatus) bool) error {
	for _, q := range s.queues {
		def := q.Definition()
		if inTrouble(s.place(q)) {
			v.Reason = reason
			if s.mayEnter(def.VHost) {
				v.Queues = append(v.Queues, mgmtapi.TroubledQueue{Name: def.Name, Readable: def.String(), VHost: def.VHost, Type: def.Type})
			}
		}
	}
	v.Reason = cmp.Or(s.storeFault(), v.Reason)
	return s.sendVerdict(v)
}

func everyVHost(string) bool { return true }

// checkQuorumCritical passes on a single node, which has nothing to wait for.
func checkQuorumCritical(c *call) error {
	if len(c.nodeNames()) == 1 && c.storeFault() == "" {
		return c.send(http.StatusOK, verdict{Status: "ok", Reason: "single node cluster"})
	}
	s, err := c.readGroups(mgmtapi.QueueFilter{}, c.vhosts(everyVHost))
	if err != nil {
		return err
	}
	needsThisNode := func(g cluster.GroupStatus) bool {
		m, _ := memberOn(g, c.Config.NodeName)
		return m.Voter && spareVoters(g) < 1
	}
	var v verdict
	if needsThisNode(c.clusterStatus().Metadata) {
		v.Reason = "The definitions would lose their quorum if the target node is shut down"
	}
	return s.judgeGroups(v, "There are quorum queues that would lose their quorum if the target node is shut down", needsThisNode)
}

func checkLeaders(c *call) error {
	s, err := c.readGroups(mgmtapi.QueueFilter{QueuePattern: c.params["pattern"]}, c.vhosts(everyVHost))
	if err != nil {
		return err
	}
	return s.judgeGroups(verdict{}, "Detected quorum queues without an elected leader", func(g cluster.GroupStatus) bool { return g.Leader == "" })
}

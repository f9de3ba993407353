package mgmt

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/await"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/preview"
	"github.com/stowmq/stowmq/internal/model/topology"
)

const (
	maxCopies = 1000
	// searchTime is how long a node searches. It leaves room for the answer within peerPatience.
	searchTime = 3 * time.Second
	// A replicated queue that no node serves is asked for again, since it may be electing a leader.
	electionPatience = 3 * time.Second
	electionPause    = 200 * time.Millisecond
)

var findRoutes = []route{
	{get, "/api/messages", management, costly, findMessages},
	{get, "/api/messages/{vhost}", management, costly, findMessages},
}

// findService takes all the queues at once, since they share the node's tables of ids.
var findService = service[findRequest, findResponse]{"mgmt.find", (*API).findHere}

type findRequest struct {
	ID     []byte // which need not be the UTF-8 that a JSON string must be
	Queues []uint64
}

type findResponse struct {
	Node string
	// Findings has the queues that the node serves. It has none if its store has stopped.
	Findings map[uint64]*queue.Findings
}

func (a *API) findHere(r findRequest) findResponse {
	ctx, cancel := context.WithTimeout(context.Background(), searchTime)
	defer cancel()
	// One copy too many shows that there are more.
	findings, _ := a.Broker.Find(ctx, string(r.ID), r.Queues, maxCopies+1) // the caller reports the queues as not searched
	return findResponse{a.Config.NodeName, findings}
}

func findMessages(c *call) error {
	id := c.query.Get("id")
	if id == "" {
		return badRequest("id must be the message_id or correlation_id to look for, or the value of a queue's id header")
	}
	queues, err := c.searchable()
	if err != nil {
		return err
	}
	s := search{copies: []mgmtapi.FoundMessage{}, unserved: queues}
	s.ask(c, id)
	for began := time.Now(); s.awaitsElection(c) && time.Since(began) < electionPatience && await.Sleep(c.r.Context(), electionPause); {
		s.ask(c, id)
	}
	slices.SortFunc(s.copies, compareCopies)
	if gaps := s.gaps(c); len(gaps) > 0 {
		c.w.Header().Set(mgmtapi.IncompleteHeader, strings.Join(gaps, " "))
	}
	return c.send(http.StatusOK, s.copies[max(len(s.copies)-maxCopies, 0):])
}

// searchable returns what the caller may read in the vhost of the path, or else in all.
func (c *call) searchable() (all []*topology.Queue, err error) {
	// An administrator may enter a vhost without permissions there, but not read its messages.
	for _, vhost := range c.vhosts(func(name string) bool { return c.isOperator || c.hasPermissionIn(name) }) {
		var client *broker.Client
		client, err = c.clientIn(vhost)
		if err != nil {
			return nil, err
		}
		queues, err := client.Searchable()
		if err != nil {
			return nil, errSilentBackend
		}
		all = append(all, queues...)
	}
	return all, nil
}

// search gathers the nodes' findings.
type search struct {
	copies []mgmtapi.FoundMessage
	// unserved are the queues that no node has answered for.
	unserved        []*topology.Queue
	silent          []string
	unread, damaged shortfall
}

// shortfall is messages that were not compared with the id.
type shortfall struct {
	messages uint64
	queues   []*topology.Queue
}

func (f *shortfall) add(q *topology.Queue, messages uint64) {
	if messages > 0 {
		f.messages, f.queues = f.messages+messages, append(f.queues, q)
	}
}

// ask has all nodes search the unserved queues. During a change of leader two may answer for one, and the first counts.
func (s *search) ask(c *call, id string) {
	request := findRequest{ID: []byte(id)}
	for _, q := range s.unserved {
		request.Queues = append(request.Queues, q.ID)
	}
	var answers []findResponse
	answers, s.silent = findService.poll(c, request)
	state := c.Broker.State()
	s.unserved = slices.DeleteFunc(s.unserved, func(q *topology.Queue) bool {
		for _, answer := range answers {
			if findings := answer.Findings[q.ID]; findings != nil {
				s.add(q, answer.Node, findings)
				return true
			}
		}
		return state.Current(q) == nil // it has been deleted meanwhile
	})
}

func (s *search) add(q *topology.Queue, node string, findings *queue.Findings) {
	for i := range findings.Copies {
		s.copies = append(s.copies, viewCopy(q, node, &findings.Copies[i]))
	}
	s.unread.add(q, findings.Unread)
	s.damaged.add(q, findings.Damaged)
}

func (s *search) awaitsElection(c *call) bool {
	return c.Broker.HasQuorum() && slices.ContainsFunc(s.unserved, (*topology.Queue).Replicated)
}

// gaps says in what ways the answer is incomplete.
func (s *search) gaps(c *call) (gaps []string) {
	if !c.Broker.HasQuorum() {
		gaps = append(gaps, "This node cannot reach a majority, so it may not know of all queues.")
	}
	if len(s.unserved) > 0 {
		gaps = append(gaps, fmt.Sprintf("No node has answered for %s.", nameQueues(s.unserved)))
		if len(s.silent) > 0 {
			gaps = append(gaps, fmt.Sprintf("Nodes that do not answer: %s.", nameSome(s.silent)))
		}
	}
	switch {
	case len(s.copies) > maxCopies:
		gaps = append(gaps, fmt.Sprintf("There are more copies than the %d that an answer holds.", maxCopies))
	case s.unread.messages > 0:
		gaps = append(gaps, fmt.Sprintf("The search ended after %v with %s unread in %s. A stream, or a queue with retention or x-id-header, is indexed, and is searched whole once that has caught up.",
			searchTime, preview.Counted(s.unread.messages, "message"), nameQueues(s.unread.queues)))
	}
	if s.damaged.messages > 0 {
		gaps = append(gaps, fmt.Sprintf("Damage hides %s in %s.", preview.Counted(s.damaged.messages, "message"), nameQueues(s.damaged.queues)))
	}
	return gaps
}

func nameQueues(queues []*topology.Queue) string {
	names := make([]string, len(queues))
	for i, q := range queues {
		names[i] = q.Name
	}
	if len(names) == 1 {
		return "the queue " + nameSome(names)
	}
	return "the queues " + nameSome(names)
}

// nameSome returns a short list in printable ASCII, which suits a header whatever the names hold.
func nameSome(names []string) string {
	const most, longest = 3, 60
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, fmt.Sprintf("%+.*q", longest, name))
	}
	list := strings.Join(quoted, ", ")
	if len(names) > most {
		list += fmt.Sprintf(" and %d more", len(names)-most)
	}
	return list
}

// compareCopies orders by arrival. A dead letter can arrive within the millisecond
// in which its original did, and then comes after it.
func compareCopies(a, b mgmtapi.FoundMessage) int {
	return cmp.Or(a.ArrivedAt.Compare(b.ArrivedAt), cmp.Compare(countDeaths(a), countDeaths(b)),
		cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Queue, b.Queue), cmp.Compare(len(a.ID), len(b.ID)), cmp.Compare(a.ID, b.ID))
}

func countDeaths(m mgmtapi.FoundMessage) (count int64) {
	for _, d := range m.Deaths {
		count += d.Count
	}
	return count
}

func viewCopy(q *topology.Queue, node string, c *queue.Copy) mgmtapi.FoundMessage {
	view := mgmtapi.FoundMessage{
		VHost: q.VHost, DelayedExchange: q.HoldsFor, Node: node, ID: c.ID.String(), Matched: c.Matched.String(),
		State: c.State, WaitingFor: string(c.Wait), Reason: c.Cause,
		ArrivedAt: instantOf(c.Arrived), DueAt: instantOf(c.Due), EndedAt: instantOf(c.Ended),
		Deliveries: c.Deliveries, Deaths: make([]mgmtapi.Death, len(c.Deaths)),
		Exchange: c.Exchange, RoutingKey: c.Key, MessageID: c.MessageID, CorrelationID: c.CorrelationID, PayloadBytes: c.Size,
	}
	if !q.IsHolding() {
		view.Queue = q.Name
	}
	if q.IsStream() {
		view.Offset = new(c.ID.Place().Seq)
	}
	for i, d := range c.Deaths {
		view.Deaths[i] = mgmtapi.Death{Queue: d.Queue, Reason: d.Reason, Count: d.Count, Time: instantOf(1000 * d.First)}
	}
	return view
}

// instantOf takes Unix milliseconds, of which 0 stands for no time.
func instantOf(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}

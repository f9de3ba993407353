package mgmt

import (
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/ctlsock"
	"github.com/stowmq/stowmq/internal/eventlog"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// actorHeader names the operator of a request that another node has relayed.
const actorHeader = "X-Stowmq-Actor"

// by returns the caller, for the events of what the call does.
func (c *call) by() event.Actor {
	if !c.isOperator {
		return broker.ActorAt(c.user.Name, c.user.Origin)
	}
	if uid, pid, ok := ctlsock.Peer(c.r.RemoteAddr); ok {
		return eventlog.ProcessActor(event.Ctl, uid, pid)
	}
	var by event.Actor
	relayed, _ := url.QueryUnescape(c.r.Header.Get(actorHeader))
	_ = json.Unmarshal([]byte(relayed), &by) // a node of the first release names nobody
	by.Way = event.Ctl
	return by
}

// nameOperator adds the caller to a request that is to be relayed.
func (c *call) nameOperator(header http.Header) {
	by := c.by()
	by.From += "@" + c.Config.NodeName
	encoded, _ := json.Marshal(by) // strings always encode
	header.Set(actorHeader, url.QueryEscape(string(encoded)))
}

// change is broker.Broker.ChangeReviewed on the caller's behalf.
func (c *call) change(build func(*topology.Plan) error) error {
	return c.Broker.ChangeReviewed(c.by(), c.review, build)
}

// record records something that the caller has done, and that is no change of definitions.
func (c *call) record(e event.Event) {
	e.Actor = c.by()
	c.Broker.Events().Record(e)
}

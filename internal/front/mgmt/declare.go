package mgmt

import (
	"slices"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/definitions"
)

// declaration is a PUT of a queue. A queue is placed on the node that declares it,
// so one that names another node is passed on to that.
type declaration struct {
	VHost string
	broker.Caller
	Queue definitions.Queue
}

// declared is how a declaration ended. Status is 0 unless it failed.
type declared struct {
	Created      bool
	Status       int
	Kind, Reason string
}

func putQueue(c *call) error {
	var body struct {
		definitions.Queue
		Node string `json:"node"`
	}
	client, err := c.clientWith(&body)
	if err != nil {
		return err
	}
	body.Name = c.params["queue"]
	if body.Name == "" {
		return badRequest("queue name is empty")
	}
	// Scripts that were written for another cluster name nodes that this one lacks.
	if body.Node == c.Config.NodeName || !slices.Contains(c.nodeNames(), body.Node) {
		return c.done(declare(client, body.Queue))
	}
	outcome, err := declareService.ask(c, body.Node, declaration{c.params["vhost"], client.Caller(), body.Queue})
	switch {
	case err != nil:
		return errSilent(body.Node)
	case outcome.Status != 0:
		return &failure{outcome.Status, outcome.Kind, outcome.Reason}
	}
	return c.done(outcome.Created, nil)
}

func declare(client *broker.Client, q definitions.Queue) (created bool, err error) {
	status, err := client.DeclareQueue(*q.Record(), false)
	return status.Created, err
}

func (a *API) declareHere(request declaration) (outcome declared) {
	client, err := a.Broker.AsCaller(request.Caller, request.VHost)
	if err == nil {
		outcome.Created, err = declare(client, request.Queue)
	}
	if err != nil {
		f := asFailure(err)
		outcome.Status, outcome.Kind, outcome.Reason = f.status, f.kind, f.reason
	}
	return outcome
}

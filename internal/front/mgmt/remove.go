package mgmt

import (
	"net/http"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/mgmtapi"
)

// removeMessage refuses whatever might be a misplaced target, since it would else remove what was to be moved.
func removeMessage(c *call) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	if err := c.allowQuery("to", dryRunParam); err != nil {
		return err
	}
	removal := broker.Removal{To: c.query.Get("to"), DryRun: c.dryRun}
	removal.ID, err = readMessageID(c.params["id"])
	switch {
	case err != nil:
		return err
	case c.r.ContentLength != 0:
		return badRequest("a removal takes no body: name a queue to move the message to in the query, as to=QUEUE")
	case c.query.Has("to") && removal.To == "":
		return badRequest("to must be the name of a queue")
	}
	if removal.To != "" && !removal.DryRun {
		if err := c.mayPublish(); err != nil {
			return err
		}
	}
	if err := client.RemoveMessage(c.r.Context(), c.params["queue"], removal); err != nil || !removal.DryRun {
		return c.done(false, err)
	}
	result := mgmtapi.Removal{ID: removal.ID.String(), To: removal.To}
	if removal.To == "" {
		result.MessagesLost = 1
	}
	return c.send(http.StatusOK, result)
}

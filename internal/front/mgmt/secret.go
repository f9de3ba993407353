package mgmt

import (
	"net/http"

	"github.com/stowmq/stowmq/internal/mgmtapi"
)

func reloadSecret(c *call) error {
	if c.Cluster == nil {
		return badRequest("This broker is not a node of a cluster, and has no secret")
	}
	reload, err := c.Cluster.ReloadSecret(c.r.Context(), c.by())
	if err != nil {
		return err
	}
	return c.send(http.StatusOK, mgmtapi.ReloadedSecret{
		Uses: reload.Fingerprints[0], Accepts: reload.Fingerprints, Unchecked: orEmpty(reload.Unchecked),
	})
}

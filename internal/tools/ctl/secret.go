package ctl

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/stowmq/stowmq/internal/mgmtapi"
)

var reloadSecretCommand = command{
	name: "reload_cluster_secret", run: reloadSecret,
	summary: "Have this node read the cluster's secret again, and a second one that it accepts from others.\n\n" +
		"That one is in a file of the same name plus .accepted. To rotate, do each step on all nodes before the next, and\n" +
		"reload after each: put the new secret in that file; swap the two files; remove the old secret's file.\n" +
		"A reload that would cut the node off from another is refused",
}

func reloadSecret(c *call) error {
	c.banner("Reloading the cluster secret ...")
	r, err := c.do(http.MethodPost, mgmtapi.ReloadSecretPath, nil, nil)
	if err != nil {
		return badRequestAs(statusData, err)
	}
	var reloaded mgmtapi.ReloadedSecret
	if err := json.Unmarshal(r.body, &reloaded); err != nil {
		return err
	}
	if len(reloaded.Unchecked) > 0 {
		c.warn("these nodes are down, and need the same files before they start: " + strings.Join(reloaded.Unchecked, ", "))
	}
	if c.formatter == formatJSON {
		c.printJSON(r.body)
	} else {
		c.say("The node uses the secret with the fingerprint %s, and accepts %s.", reloaded.Uses, strings.Join(reloaded.Accepts, " and "))
	}
	return nil
}

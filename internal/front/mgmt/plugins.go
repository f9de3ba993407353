package mgmt

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/topology"
)

func (c *call) pluginChoiceFile() string { return filepath.Join(c.Config.DataDir, "plugins.json") }

// getPluginChoice takes a file that a crash has torn for none. That costs one
// more run of whatever disabled the plugins, so the file is not worth a sync.
func getPluginChoice(c *call) error {
	data, err := os.ReadFile(c.pluginChoiceFile())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var choice mgmtapi.PluginChoice
	_ = json.Unmarshal(data, &choice)
	choice.Disabled = slices.DeleteFunc(choice.Disabled, func(name string) bool { return name == mgmtapi.EventPlugin })
	if !c.hasEventExchange() {
		choice.Disabled = append(choice.Disabled, mgmtapi.EventPlugin)
		slices.Sort(choice.Disabled)
	}
	return c.show(choice)
}

func putPluginChoice(c *call) error {
	var choice mgmtapi.PluginChoice
	if err := c.read(&choice, maxBody); err != nil {
		return err
	}
	if err := c.setEventExchange(!slices.Contains(choice.Disabled, mgmtapi.EventPlugin)); err != nil {
		return err
	}
	data, err := json.Marshal(choice)
	if err != nil {
		return err
	}
	return c.done(false, os.WriteFile(c.pluginChoiceFile(), data, 0o600))
}

func (c *call) hasEventExchange() bool {
	return c.state.Exchange(c.Broker.EventVHost(), topology.EventExchange) != nil
}

// setEventExchange follows an operator who enables or disables its plugin.
func (c *call) setEventExchange(isWanted bool) error {
	if isWanted == c.hasEventExchange() {
		return nil
	}
	return c.change(func(plan *topology.Plan) error {
		vhost := c.Broker.EventVHost()
		switch {
		case !isWanted:
			plan.Delete(&topology.Exchange{VHost: vhost, Name: topology.EventExchange})
		case plan.VHost(vhost) == nil:
			return badRequest("the event exchange belongs in vhost '%s', which does not exist: add it, or set event_exchange.vhost", vhost)
		default:
			plan.OfferEventExchange(vhost)
		}
		return nil
	})
}

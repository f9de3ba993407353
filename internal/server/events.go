package server

import (
	"sync"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// declareEventExchange is for a configuration that asks for it.
func (in *instance) declareEventExchange() error {
	vhost := in.broker.EventVHost()
	return in.broker.Change(event.Actor{Way: event.Config}, func(plan *topology.Plan) error {
		// A default vhost that somebody has deleted stays so.
		if in.config.HouseRules.EventVHost != "" && plan.VHost(vhost) == nil {
			if err := plan.Put(&topology.VHost{Name: vhost}); err != nil {
				return err
			}
		}
		plan.OfferEventExchange(vhost)
		return nil
	})
}

// announceAlarms tells the event exchange of this node's alarms, which the monitor logs itself.
func (in *instance) announceAlarms() {
	var mu sync.Mutex
	wasRaised := make(map[string]bool)
	follow := func() {
		mu.Lock()
		defer mu.Unlock()
		in.broker.PauseFeeds(in.alarms.Reason() != "")
		status := in.alarms.Status()
		for source, isRaised := range map[string]bool{"memory": status.Memory, "disk": status.Disk} {
			if isRaised == wasRaised[source] {
				continue
			}
			wasRaised[source] = isRaised
			e := event.Event{Kind: event.AlarmCleared, Class: event.Notice, Actor: event.Itself(""), Details: amqp.Table{event.Text("source", source)}}
			if isRaised {
				e.Kind = event.AlarmSet
			}
			in.broker.Events().Record(e)
		}
	}
	follow()
	in.alarms.OnChange(follow)
}

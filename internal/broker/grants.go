package broker

import (
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// grantsOf compiles a user's permissions in a vhost. It returns nil if there are none.
func (b *Broker) grantsOf(state *topology.State, vhost, user string) *auth.Grants {
	grants, _ := state.Grants(vhost, user) // valid when they were set
	if grants != nil {
		grants.OnDisabled = func(why error) {
			b.log.Warn("Permission is disabled, and allows nothing until the client connects again", "vhost", vhost, "user", user, "reason", why)
		}
	}
	return grants
}

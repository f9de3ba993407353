package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/model/event"
)

// SecretReload is what ReloadSecret has done.
type SecretReload struct {
	// Fingerprints are as peer.Key gives them.
	Fingerprints []string
	// Unchecked are the nodes that were down, and so may be unable to connect.
	Unchecked []string
}

// ReloadSecret reads the files of the secret again, for all connections from now on. Those that
// are open stay, so no traffic is disturbed. It changes nothing unless the new secrets
// work with every node that is up, which keeps the steps of a rotation in their order.
func (c *Cluster) ReloadSecret(ctx context.Context, by event.Actor) (SecretReload, error) {
	key, err := peer.ReadKey(c.options.Config.SecretFile)
	if err != nil {
		return SecretReload{}, refuse("nothing was changed: %v", err)
	}
	reload := SecretReload{Fingerprints: key.Fingerprints()}
	for _, n := range c.nodes() {
		switch {
		case n.Number == c.id.Number:
		case !c.network.Up(n.Number):
			reload.Unchecked = append(reload.Unchecked, n.Name)
		default:
			if err := c.network.TryKey(ctx, n.Number, key); err != nil {
				return SecretReload{}, refuse("nothing was changed, since node '%s' %s", n.Name, explainTrial(err))
			}
		}
	}
	c.options.Key.Become(key)
	c.broker.Events().Record(event.Event{
		Kind: event.SecretReloaded, Actor: by, Name: c.id.Name, Details: amqp.Table{event.List("fingerprints", reload.Fingerprints)},
	})
	return reload, nil
}

func explainTrial(err error) string {
	if errors.Is(err, peer.ErrWrongSecret) {
		return "and this one would refuse each other. Each must accept the secret that the other uses: finish the previous step on all nodes first"
	}
	return fmt.Sprint("could not be asked: ", err)
}

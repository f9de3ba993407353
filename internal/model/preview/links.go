package preview

import (
	"fmt"
	"slices"

	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// ofLinks tells of the queues that links keep for themselves, which may be on other brokers and cannot be counted.
func ofLinks(cost *Cost, e edits, changes []exchangeChange) (said []string) {
	var keepers, federated []Object
	for _, c := range slices.Concat(e.asked, e.entailed) {
		next, _ := c.New.(*topology.Parameter)
		if old, ok := c.Old.(*topology.Parameter); ok && mayDropQueue(old, next) {
			keepers = append(keepers, Identify(old))
		}
	}
	for _, c := range changes {
		was, _ := policy.FederationOf(c.was.Definition) // an invalid one has no link
		is, _ := policy.FederationOf(c.is.Definition)
		if was.Key != "" && (c.next == nil || is != was) && topology.Count(cost.Before.Parameters(c.old.VHost, links.ComponentUpstream)) > 0 {
			federated = append(federated, Identify(c.old))
		}
	}
	if keepers != nil {
		said = append(said, fmt.Sprintf("Messages from an exchange that wait at the source of %s may be lost. They are not counted here.", named(keepers)))
	}
	if federated != nil {
		said = append(said, fmt.Sprintf("Messages that wait upstream for %s may be lost with the federation link. They are not counted here.", named(federated)))
	}
	return said
}

// mayDropQueue tells whether a link may give up its queue when its parameter changes. If that is deleted, next is nil.
func mayDropQueue(old, next *topology.Parameter) bool {
	switch old.Component {
	case links.ComponentShovel: // any change restarts it, and its queue is exclusive
		s, err := links.ParseShovel(old.Name, old.Value)
		return err == nil && s.Source.Exchange != nil
	case links.ComponentUpstream:
		return next == nil || upstreamExchange(old) != upstreamExchange(next)
	}
	return old.Component == links.ComponentUpstreamSet
}

func upstreamExchange(p *topology.Parameter) string {
	u, err := links.ParseUpstream(p.VHost, links.Member{Upstream: p.Name}, p.Value)
	if err != nil {
		return ""
	}
	return u.Exchange
}

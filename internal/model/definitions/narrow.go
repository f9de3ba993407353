package definitions

import (
	"cmp"
	"slices"

	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/preview"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/version"
)

// exchangesSuffix names the half of a narrowed policy that stays with the exchanges.
const exchangesSuffix = "-exchanges"

// isFromRabbitMQ goes by the version, since RabbitMQ does not always export its
// name, and its commercial editions have others.
func (d *Document) isFromRabbitMQ() bool {
	return d.RabbitMQVersion != "" && d.ProductName != version.Product
}

// narrow returns what to store for a record, so that a policy exported by RabbitMQ
// reaches no queue that it did not reach there. Other records stay as they are.
//
// Suppose that {"delivery-limit":5,"message-ttl":3000} matches every name. RabbitMQ's classic
// queues pass over it, and keep their backlogs for weeks. Ours take a delivery limit, so they
// would take the TTL too, and a backlog that was moved here would be gone in three seconds.
func (im *importer) narrow(doc *Document, r topology.Record) []topology.Record {
	p, isPolicy := r.(*topology.Policy)
	if !isPolicy || !doc.isFromRabbitMQ() {
		return []topology.Record{r}
	}
	there, applyTo, definition := policy.RabbitMQ(doc.RabbitMQVersion), cmp.Or(p.ApplyTo, "all"), p.Definition.Table()
	gained, kept := there.Overreach(applyTo, definition)
	if gained == "" {
		return []topology.Record{r}
	}
	why := "in RabbitMQ, " + gained + " queues pass over a policy that has " + there.Lacking(gained, definition)[0]
	copyFor := func(name, applyTo string) topology.Record {
		narrowed := *p
		narrowed.Name, narrowed.ApplyTo = name, applyTo
		return &narrowed
	}
	hadExchanges := !p.Operator && there.Reaches(policy.Exchange, applyTo, definition)
	switch {
	case kept == "" && hadExchanges:
		im.warnf("%s is narrowed to exchanges: %s", preview.Identify(p), why)
		return []topology.Record{copyFor(p.Name, "exchanges")}
	case kept == "":
		im.warnf("%s is skipped, since it applied to no queue: %s", preview.Identify(p), why)
		return nil
	}
	im.warnf("%s is narrowed to %s_queues: %s", preview.Identify(p), kept, why)
	records := []topology.Record{copyFor(p.Name, kept+"_queues")}
	if hadExchanges && im.governsExchanges(doc, p.VHost) {
		name := p.Name + exchangesSuffix
		for slices.ContainsFunc(doc.Policies, func(other Policy) bool { return other.Name == name }) {
			name += exchangesSuffix
		}
		im.warnf("%s goes on applying to exchanges under the name %q", preview.Identify(p), name)
		records = append(records, copyFor(name, "exchanges"))
	}
	return records
}

// governsExchanges tells whether it matters which policy a vhost's exchanges have.
// Even one that says nothing about them keeps those of lower priority away.
func (im *importer) governsExchanges(doc *Document, vhost string) bool {
	return slices.ContainsFunc(doc.Policies, func(p Policy) bool {
		_, hasAlternate := policy.Alternate(nil, policy.Applied{Definition: p.Definition})
		return hasAlternate && im.vhost(doc, p.VHost) == vhost
	})
}

package broker

import (
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/store"
)

// policyRulesKey is in the catalog once a release has opened the store whose queues pass
// over policies with keys that their type lacks.
const policyRulesKey = "u/policy-rules"

// logPolicyChanges names, at the first start after an upgrade, each queue that
// now has another policy. The caller holds b.changing.
func (b *Broker) logPolicyChanges() {
	if _, logged := b.store.Get(policyRulesKey); logged {
		return
	}
	for def := range b.State().Queues() {
		policies := b.vhosts[def.VHost].policies
		before, now := policies.AppliedUnder(policy.Rules{}, def.Type, def.Name), policies.Applied(def.Type, def.Name)
		if before.Policy != now.Policy || before.Operator != now.Operator {
			b.log.Warn("Queue has another policy since the upgrade: it passes over one with a key that its type lacks",
				"vhost", def.VHost, "queue", def.Name, "type", def.Type,
				"policy_before", before.Policy, "policy", now.Policy,
				"operator_policy_before", before.Operator, "operator_policy", now.Operator)
		}
	}
	var batch store.Batch
	batch.Put(policyRulesKey, []byte{1})
	b.store.Commit(&batch)
}

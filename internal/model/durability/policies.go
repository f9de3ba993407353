package durability

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// checkPolicy gives advice and no command. A key that begins to work may drop messages,
// and a policy that loses one may reach queues that it has passed over.
func (c *checker) checkPolicy(p *topology.Policy) {
	o := object{regularPolicy, p.VHost, p.Name}
	if p.Operator {
		o.kind = operatorPolicy
	}
	definition, applyTo := p.Definition.Table(), cmp.Or(p.ApplyTo, "all")
	idle, outOfReach := c.state.NotInEffect(definition), policy.OutOfReach(applyTo, definition)
	for _, field := range definition {
		key, reason, remedy := field.Name, "", "set the policy again without that key"
		switch meant := policy.Meant(key); {
		case !slices.Contains(idle, key) && !slices.Contains(outOfReach, key):
			continue
		case !slices.Contains(idle, key):
			reason = fmt.Sprintf(", since its apply-to '%s' and its other keys leave nothing that the key is for", applyTo)
			remedy = "move that key to a policy of its own, or change the policy's apply-to"
		case policy.IsForMirroring(key):
			reason, remedy = " on a lone broker", "run a cluster, or "+remedy
		case meant != "":
			remedy = fmt.Sprintf("set the policy again with '%s' in its place, if that was meant", meant)
		}
		f := o.finding(ineffectivePolicyKey, fmt.Sprintf("the key '%s' of %s has no effect%s", key, o, reason), remedy)
		f.ID = id(ineffectivePolicyKey, p.VHost, o.kind, p.Name, key)
		c.add(f)
	}
}

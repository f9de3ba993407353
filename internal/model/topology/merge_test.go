package topology_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/model/topology"
)

func TestOnlyIndependentPlansMerge(t *testing.T) {
	type build func(*topology.Plan) error
	declare := func(name string) build {
		return func(p *topology.Plan) error { return p.Put(&topology.Queue{VHost: "/", Name: name}) }
	}
	remove := func(name string) build {
		return func(p *topology.Plan) error {
			p.Delete(p.Queue("/", name))
			return nil
		}
	}
	bind := func(name string) build {
		return func(p *topology.Plan) error {
			return p.Put(&topology.Binding{VHost: "/", Source: "amq.direct", Destination: name})
		}
	}
	move := func(p *topology.Plan) error {
		p.Place(p.Queue("/", "old"), topology.Placement{Home: 2})
		return nil
	}
	addVHost := func(p *topology.Plan) error { return p.Put(&topology.VHost{Name: "v"}) }
	for name, test := range map[string]struct {
		builds []build
		merged int
	}{
		"different records":          {[]build{declare("a"), bind("a"), declare("b"), remove("old")}, 4},
		"declared and deleted":       {[]build{declare("a"), remove("a")}, 1},
		"deleted and declared":       {[]build{declare("a"), remove("old"), declare("old")}, 2},
		"a binding that goes along":  {[]build{bind("old"), remove("old")}, 1},
		"a record that is replaced":  {[]build{declare("a"), move}, 1},
		"another kind, as the first": {[]build{addVHost, declare("a")}, 1},
		"another kind, later":        {[]build{declare("a"), addVHost}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			plan := topology.NewState().Plan()
			plan.EnsureVHost("/")
			require.NoError(t, declare("old")(plan))
			var merger topology.Merger
			merged := 0
			for _, build := range test.builds {
				plan = plan.Sequel()
				require.NoError(t, build(plan))
				if !merger.Admit(plan) {
					break
				}
				merged++
			}
			require.Equal(t, test.merged, merged)
		})
	}
}

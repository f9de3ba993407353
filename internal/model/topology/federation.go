package topology

import (
	"encoding/json"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/router"
)

// typeArgument marks the fanout as which a router.FederationUpstream exchange is stored. The
// type itself would need a feature level: see protectedTag. A node of the first release
// routes it as a fanout, which does no harm, since a link checks each message's hops too.
const typeArgument = "x-stowmq-type"

// storedExchange is an Exchange without its methods.
type storedExchange Exchange

// MarshalJSON implements json.Marshaler.
func (x *Exchange) MarshalJSON() ([]byte, error) {
	stored := storedExchange(*x)
	if router.Type(x.Type) == router.FederationUpstream {
		args := x.Arguments.Table().Clone()
		args.Set(typeArgument, amqp.String(x.Type))
		stored.Type, stored.Arguments = string(router.Fanout), Arguments(args)
	}
	return json.Marshal(stored)
}

// UnmarshalJSON implements json.Unmarshaler.
func (x *Exchange) UnmarshalJSON(data []byte) error {
	err := json.Unmarshal(data, (*storedExchange)(x))
	x.takeMarkedType()
	return err
}

// takeMarkedType undoes what MarshalJSON does to the type.
func (x *Exchange) takeMarkedType() {
	const marked = router.FederationUpstream
	args := x.Arguments.Table()
	mark, _ := args.Get(typeArgument)
	if name, _ := mark.Text(); name == string(marked) && router.Type(x.Type) == router.Fanout && router.ValidateExchange(marked, args) == nil {
		args = args.Clone()
		args.Delete(typeArgument)
		x.Type, x.Arguments = name, Arguments(args)
	}
}

package policy

import (
	"errors"
	"fmt"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth/pattern"
)

// The keys by which a policy names its upstreams.
const (
	OneUpstream     = "federation-upstream"
	UpstreamSet     = "federation-upstream-set"
	UpstreamPattern = "federation-upstream-pattern"
)

// federationKeys are not among keys, whose checks a stored policy must pass too. The first
// release stored any value under them, and the rest of such a policy has to stay in effect.
var federationKeys = []string{OneUpstream, UpstreamSet, UpstreamPattern}

// Federation is how a policy names its upstreams. The zero value names none.
type Federation struct {
	// Key is OneUpstream, UpstreamSet or UpstreamPattern.
	Key, Value string
}

// FederationOf reads a definition's federation keys.
func FederationOf(definition amqp.Table) (Federation, error) {
	given := keysAmong(definition, federationKeys)
	switch {
	case len(given) == 0:
		return Federation{}, nil
	case len(given) > 1:
		return Federation{}, errors.New("cannot specify federation-upstream, federation-upstream-set or federation-upstream-pattern together")
	}
	value, ok := text(definition, given[0])
	if !ok {
		return Federation{}, fmt.Errorf("invalid value for '%s': %w", given[0], errNotText)
	}
	return Federation{Key: given[0], Value: value}, nil
}

// CheckFederation validates the federation keys of a policy that is being set.
func CheckFederation(definition amqp.Table, operator bool) error {
	f, err := FederationOf(definition)
	switch {
	case f.Key != "" && operator:
		return errNotForOperators(f.Key)
	case f.Key == UpstreamPattern:
		if _, err := pattern.Compile(f.Value); err != nil {
			return fmt.Errorf("invalid value for '%s': %w", f.Key, err)
		}
	}
	return err
}

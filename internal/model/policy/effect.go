package policy

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/stowmq/stowmq/internal/amqp"
)

// maxTypos is how many letters of a key may be wrong for Meant to recognise it.
const maxTypos = 2

// Meant returns the policy key that an unknown one resembles, or "".
func Meant(name string) (meant string) {
	_, isOfStreams := findStreamKey(name)
	if _, known := findKey(name); known || isOfStreams {
		return ""
	}
	name = strings.ReplaceAll(strings.TrimPrefix(strings.ToLower(name), "x-"), "_", "-")
	fewest := maxTypos + 1
	for _, k := range slices.Concat(keys, streamOnlyKeys) {
		if typos := levenshtein.ComputeDistance(name, k.name); k.use&inPolicy != 0 && typos < fewest {
			meant, fewest = k.name, typos
		}
	}
	return meant
}

// OutOfReach returns the keys of a definition that set something for queues, or for
// exchanges, while the policy holds for none of those whatever their names.
func OutOfReach(applyTo string, definition amqp.Table) (names []string) {
	reaches := func(kind string) bool { return Own.Reaches(kind, applyTo, definition) }
	for _, f := range definition {
		kinds := scopes["all"]
		switch k, _ := findKey(f.Name); {
		case k.use&argument != 0, IsForMirroring(f.Name):
			kinds = scopes["queues"]
		case slices.Contains(streamKeys, f.Name):
			kinds = scopes["streams"]
		case f.Name == alternateExchange:
			kinds = scopes["exchanges"]
		}
		if !slices.ContainsFunc(kinds, reaches) {
			names = append(names, f.Name)
		}
	}
	return names
}

// NamedExchanges returns the exchanges to which a policy's definition sends messages.
func NamedExchanges(definition amqp.Table) (names []string) {
	for _, key := range []string{"dead-letter-exchange", alternateExchange} {
		if name, ok := text(definition, key); ok {
			names = append(names, name)
		}
	}
	return names
}

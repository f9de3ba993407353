package migrate

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// selection is the queues that a run is about, in each of its vhosts.
type selection struct {
	// only is empty if all are wanted that skip does not name.
	only, skip []wildcard
}

// wildcard is a whole name in which * stands for any text.
type wildcard struct {
	flag, text string
	pattern    *regexp.Regexp
}

func newSelection(only, skip []string) (s selection, err error) {
	s.only, err = wildcards("--queue", only)
	if err == nil {
		s.skip, err = wildcards("--skip", skip)
	}
	return s, err
}

func wildcards(flag string, texts []string) ([]wildcard, error) {
	all := make([]wildcard, len(texts))
	for i, text := range texts {
		pattern, err := regexp.Compile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(text), `\*`, `.*`) + `$`)
		if err != nil {
			return nil, fmt.Errorf("%s %q: %w", flag, text, err)
		}
		all[i] = wildcard{flag, text, pattern}
	}
	return all, nil
}

func (s selection) has(queue string) bool {
	matches := func(w wildcard) bool { return w.pattern.MatchString(queue) }
	return (len(s.only) == 0 || slices.ContainsFunc(s.only, matches)) && !slices.ContainsFunc(s.skip, matches)
}

// checkSelection refuses a name that no queue has, since a mistyped --skip would
// move the very queue that was to stay.
func (m *migration) checkSelection(ctx context.Context, vhosts []string) error {
	given := slices.Concat(m.selection.only, m.selection.skip)
	if len(given) == 0 {
		return nil
	}
	queues, err := m.source.listQueues(ctx, vhosts)
	if err != nil {
		return err
	}
	for _, w := range given {
		if !slices.ContainsFunc(queues, func(q queue) bool { return w.pattern.MatchString(q.Name) }) {
			return fmt.Errorf("%s %q matches no queue at the source: give a whole name, in which * stands for any text", w.flag, w.text)
		}
	}
	return nil
}

// narrow leaves the vhosts and queues that are to be migrated, and the users who may enter
// those vhosts. What runs have made for themselves is no part of the definitions.
func (m *migration) narrow(doc document) error {
	everything, users := len(m.VHosts) == 0, make(map[string]bool)
	isOwn := func(name string) bool { return strings.HasPrefix(name, ownPrefix) }
	inScope := func(e entry) bool { return m.covers(e.VHost) && !isOwn(e.User) && !isOwn(e.Source) }
	keepPermission := func(e entry) bool {
		users[e.User] = users[e.User] || inScope(e)
		return inScope(e)
	}
	return errors.Join(
		doc.keep("vhosts", func(e entry) bool { return m.covers(e.Name) }),
		// The permissions come before the users, since they tell which of those to keep.
		doc.keep("permissions", keepPermission),
		doc.keep("topic_permissions", keepPermission),
		doc.keep("users", func(e entry) bool { return everything && !isOwn(e.Name) || users[e.Name] }),
		doc.keep("global_parameters", func(e entry) bool { return everything && e.Name != "internal_cluster_id" }),
		doc.keep("parameters", inScope),
		doc.keep("policies", inScope),
		doc.keep("queues", func(e entry) bool { return inScope(e) && m.selection.has(e.Name) }),
		doc.keep("bindings", func(e entry) bool {
			return inScope(e) && (e.DestinationType == "exchange" || m.selection.has(e.Destination))
		}),
		doc.keep("exchanges", func(e entry) bool {
			return inScope(e) && !isOwn(e.Name)
		}),
	)
}

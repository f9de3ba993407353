package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// This file reads the keys that come in families: lists, maps and groups of the form family.NAME.

// takeFamily takes the key family itself and every family.NAME.
func (l *loader) takeFamily(family string) []Setting {
	return l.take(func(key string) bool { return key == family || strings.HasPrefix(key, family+".") })
}

// list takes a list: either family.NAME keys with one item each, or the key
// family with items between commas, or none. The strongest layer that mentions
// the list supplies all of it. Each item is returned as a setting of its own,
// and source is zero if the list is not mentioned.
func (l *loader) list(family string) (items []Setting, source Setting) {
	members := strongest(l.takeFamily(family))
	if len(members) == 0 {
		return nil, Setting{}
	}
	source = members[0]
	if source.Key != family {
		return members, source
	}
	for _, s := range members[1:] {
		l.warn(s, "has no effect, because "+family+" is set")
	}
	if source.Value == "none" {
		return nil, source
	}
	for value := range strings.SplitSeq(source.Value, ",") {
		item := source
		item.Value = strings.TrimSpace(value)
		items = append(items, item)
	}
	return items, source
}

// strongest keeps the last value of each key in the strongest layer. Shorter
// keys come first, so that a family precedes its members and 2 precedes 10.
func strongest(settings []Setting) []Setting {
	byKey := map[string]Setting{}
	for _, s := range settings {
		if s.layer == settings[len(settings)-1].layer {
			byKey[s.Key] = s
		}
	}
	return slices.SortedFunc(maps.Values(byKey), func(a, b Setting) int { return shorterFirst(a.Key, b.Key) })
}

func shorterFirst(a, b string) int {
	return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}

// parseEach returns the distinct values of items.
func parseEach[T comparable](l *loader, items []Setting, parse func(string) (T, error)) []T {
	var values []T
	seen := map[T]bool{}
	for _, s := range items {
		if value, err := parse(s.Value); l.check(s, err) && !seen[value] {
			seen[value] = true
			values = append(values, value)
		}
	}
	return values
}

// members takes each PREFIXNAME = VALUE whose NAME is of one part. It is nil if there is none.
func (l *loader) members(prefix string) map[string]string {
	values := map[string]string{}
	for _, s := range l.take(func(key string) bool {
		rest, ok := strings.CutPrefix(key, prefix)
		return ok && !firstPartPattern.MatchString(rest)
	}) {
		values[memberName(s.Key, prefix)] = s.Value
	}
	if len(values) == 0 {
		return nil
	}
	return values
}

// memberName returns the NAME of prefix.NAME, in which a dot may be escaped.
func memberName(key, prefix string) string {
	return strings.ReplaceAll(strings.TrimPrefix(key, prefix), `\.`, ".")
}

// A group is the keys family.NAME.*, which describe one thing together.
type group struct {
	name, prefix string
	first        Setting
}

// groups returns the groups under family, which ends in a dot, by name.
func (l *loader) groups(family string) []group {
	byName := map[string]group{}
	for _, s := range slices.Backward(l.pending) {
		rest, inFamily := strings.CutPrefix(s.Key, family)
		if m := firstPartPattern.FindString(rest); inFamily && m != "" {
			byName[m] = group{name: memberName(strings.TrimSuffix(m, "."), ""), prefix: family + m, first: s}
		}
	}
	groups := slices.SortedFunc(maps.Values(byName), func(a, b group) int { return cmp.Compare(a.name, b.name) })
	for _, g := range groups {
		_, err := name(g.name)
		l.check(g.first, err)
	}
	return groups
}

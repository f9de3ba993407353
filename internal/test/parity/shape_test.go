//go:build parity

package parity

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// shape is what some JSON values have in common: those of one member in all the rows of a list, for example.
type shape struct {
	kinds    map[string]bool
	members  map[string]*shape
	elements *shape // nil if every array was empty
}

func shapeOf(text []byte) *shape {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	switch {
	case len(bytes.TrimSpace(text)) == 0:
		return &shape{kinds: map[string]bool{"nothing": true}}
	case !json.Valid(text) || decoder.Decode(&value) != nil:
		return &shape{kinds: map[string]bool{"text": true}}
	}
	return (*shape)(nil).with(value)
}

// with widens s, which may be nil, to cover a value.
func (s *shape) with(value any) *shape {
	if s == nil {
		s = &shape{kinds: map[string]bool{}, members: map[string]*shape{}}
	}
	switch value := value.(type) {
	case nil:
		s.kinds["null"] = true
	case bool:
		s.kinds["boolean"] = true
	case string:
		s.kinds["string"] = true
	case json.Number:
		s.kinds["number"] = true
	case []any:
		s.kinds["array"] = true
		for _, element := range value {
			s.elements = s.elements.with(element)
		}
	case map[string]any:
		s.kinds["object"] = true
		for name, member := range value {
			s.members[name] = s.members[name].with(member)
		}
	}
	return s
}

func (s *shape) kind() string { return strings.Join(slices.Sorted(maps.Keys(s.kinds)), " or ") }

// mismatches says where stow falls short of s. A member that only stow has is no mismatch, since clients skip what they do not know.
func (s *shape) mismatches(path string, stow *shape) (all []string) {
	switch {
	case stow == nil:
		return []string{path + " is missing"}
	case s.kind() != stow.kind():
		all = append(all, path+" is "+stow.kind()+", not "+s.kind())
	}
	if s.kinds["object"] && stow.kinds["object"] {
		for _, name := range slices.Sorted(maps.Keys(s.members)) {
			all = append(all, s.members[name].mismatches(path+"."+name, stow.members[name])...)
		}
	}
	switch {
	case !s.kinds["array"] || !stow.kinds["array"], s.elements == nil && stow.elements == nil:
	case s.elements == nil:
		all = append(all, path+" is not empty")
	case stow.elements == nil:
		all = append(all, path+" is empty")
	default:
		all = append(all, s.elements.mismatches(path+"[]", stow.elements)...)
	}
	return all
}

// compareJSON reports each key that StowMQ lacks, each type that differs, and each list that is empty on one side only.
func (d *differences) compareJSON(subject string, rabbit, stow []byte) {
	d.t.Helper()
	for _, mismatch := range shapeOf(rabbit).mismatches("$", shapeOf(stow)) {
		d.report(subject, "%s", mismatch)
	}
}

func TestShapesAreCompared(t *testing.T) {
	for _, c := range []struct {
		rabbit, stow string
		want         []string
	}{
		{`{"a":1,"b":[{"c":"x"}]}`, `{"a":2.5,"b":[{"c":"y"},{"c":"z","d":1}],"e":1}`, nil},
		{`{"a":1,"b":{"c":1}}`, `{"a":"1"}`, []string{"$.a is string, not number", "$.b is missing"}},
		{`[{"a":1},{"a":null,"b":true}]`, `[{"a":1}]`, []string{"$[].a is number, not null or number", "$[].b is missing"}},
		{`{"a":[],"b":[1]}`, `{"a":[1],"b":[]}`, []string{"$.a is not empty", "$.b is empty"}},
		{`[]`, `null`, []string{"$ is null, not array"}},
		{"\n", `[] and more`, []string{"$ is text, not nothing"}},
	} {
		require.Equal(t, c.want, shapeOf([]byte(c.rabbit)).mismatches("$", shapeOf([]byte(c.stow))), c.rabbit)
	}
}

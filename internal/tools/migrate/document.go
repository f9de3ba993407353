package migrate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/model/definitions"
)

// document is a definitions export. Its objects pass through as they are.
type document map[string]json.RawMessage

// sections are in an order in which each object comes after those that it needs.
var sections = []string{
	"users", "vhosts", "permissions", "exchanges", "topic_permissions", "global_parameters", "policies", "parameters", "queues", "bindings",
}

// entry is what matters here of an object in any section.
type entry struct {
	Name            string           `json:"name"`
	VHost           string           `json:"vhost"`
	User            string           `json:"user"`
	Type            string           `json:"type"`
	Component       string           `json:"component"`
	Exchange        string           `json:"exchange"`
	AutoDelete      definitions.Bool `json:"auto_delete"`
	Source          string           `json:"source"`
	Destination     string           `json:"destination"`
	DestinationType string           `json:"destination_type"`
	RoutingKey      string           `json:"routing_key"`
	PasswordHash    string           `json:"password_hash"`
	Tags            tagSet           `json:"tags"`
	Configure       string           `json:"configure"`
	Write           string           `json:"write"`
	Read            string           `json:"read"`
}

// tagSet is tags in a form that can be compared.
type tagSet string

func (s *tagSet) UnmarshalJSON(data []byte) error {
	var tags definitions.Tags
	err := json.Unmarshal(data, &tags)
	slices.Sort(tags)
	*s = tagSet(strings.Join(tags, ","))
	return err
}

// item is one object of a document.
type item struct {
	entry
	section string
	raw     json.RawMessage
}

// object names it as an import's report does. Bindings that differ only in their arguments share a name.
func (it *item) object() definitions.Object {
	o := definitions.Object{Kind: strings.TrimSuffix(it.section, "s"), VHost: it.VHost, Name: it.Name}
	switch it.section {
	case "permissions":
		o.Name = it.User
	case "topic_permissions":
		o.Name = it.User + "/" + it.Exchange
	case "policies":
		o.Kind = definitions.ComponentPolicy
	case "parameters":
		if it.Component == definitions.ComponentOperatorPolicy {
			o.Kind = it.Component
		} else {
			o.Name = it.Component + "/" + it.Name
		}
	case "bindings":
		o.Name = fmt.Sprintf("%s -> %s %s (key '%s')", it.Source, it.DestinationType, it.Destination, it.RoutingKey)
	}
	return o
}

func (it *item) isPolicy() bool {
	return it.section == "policies" || it.Component == definitions.ComponentOperatorPolicy
}

// ends returns what a binding leads from and to.
func (it *item) ends() [2]definitions.Object {
	return [2]definitions.Object{exchangeObject(it.VHost, it.Source), {Kind: it.DestinationType, VHost: it.VHost, Name: it.Destination}}
}

func (d document) section(name string) ([]item, error) {
	if d[name] == nil {
		return nil, nil
	}
	var objects []json.RawMessage
	var entries []entry
	if err := cmp.Or(json.Unmarshal(d[name], &objects), json.Unmarshal(d[name], &entries)); err != nil {
		return nil, fmt.Errorf("the exported %s: %w", name, err)
	}
	items := make([]item, len(objects))
	for i := range items {
		items[i] = item{entries[i], name, objects[i]}
	}
	return items, nil
}

// items returns all its objects, in the order of sections.
func (d document) items() (all []item, err error) {
	for _, name := range sections {
		items, err := d.section(name)
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
	}
	return all, nil
}

// with returns a document from the same broker that has these objects and no others.
func (d document) with(items []item) document {
	objects, other := make(map[string][]json.RawMessage), maps.Clone(d)
	for _, it := range items {
		objects[it.section] = append(objects[it.section], it.raw)
	}
	for _, name := range sections {
		other[name] = encode(append([]json.RawMessage{}, objects[name]...))
	}
	return other
}

// keep drops the other objects of a section.
func (d document) keep(section string, wanted func(entry) bool) error {
	items, err := d.section(section)
	if len(items) == 0 {
		return err
	}
	kept := []json.RawMessage{}
	for _, it := range items {
		if wanted(it.entry) {
			kept = append(kept, it.raw)
		}
	}
	d[section] = encode(kept)
	return nil
}

// encode is for what has been decoded from JSON, and so cannot fail.
func encode[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value)
	return data
}

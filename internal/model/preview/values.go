package preview

import (
	"encoding/json"
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// What stands in for a password.
const (
	noPassword       = "none"
	somePassword     = "set"
	replacedPassword = "replaced"
)

func valuesOfChange(c topology.Change) Values {
	switch c.New.(type) {
	case *topology.Queue, *topology.Exchange, *topology.Binding:
		if c.Old == nil { // an import may create a million, and none of them replaces anything
			return Values{}
		}
	}
	before, after := valuesOf(c.Old), valuesOf(c.New)
	if replacesPassword(c) {
		after.Set("password", amqp.String(replacedPassword))
	}
	return differences(before, after)
}

func replacesPassword(c topology.Change) bool {
	old, existed := c.Old.(*topology.User)
	u, stays := c.New.(*topology.User)
	return existed && stays && old.PasswordHash != "" && u.PasswordHash != "" && old.PasswordHash != u.PasswordHash
}

// valuesOf returns a record's settings under their names in the API. Those in its arguments, its
// definition or its value stand beside the others. It returns none for nil.
func valuesOf(record topology.Record) amqp.Table {
	switch r := record.(type) {
	case *topology.VHost:
		return amqp.Table{
			event.Text("description", r.Description), event.List("tags", r.Tags),
			event.Text("default_queue_type", r.DefaultQueueType), event.Flag("protected_from_deletion", r.Protected),
		}
	case *topology.User:
		password := somePassword
		if r.PasswordHash == "" {
			password = noPassword
		}
		return amqp.Table{event.Text("password", password), event.List("tags", r.Tags)}
	case *topology.Permission:
		return amqp.Table{event.Text("configure", r.Configure), event.Text("write", r.Write), event.Text("read", r.Read)}
	case *topology.TopicPermission:
		return amqp.Table{event.Text("write", r.Write), event.Text("read", r.Read)}
	case *topology.VHostLimit:
		return amqp.Table{event.Number("value", r.Value)}
	case *topology.UserLimit:
		return amqp.Table{event.Number("value", r.Value)}
	case *topology.Policy:
		return beside(r.Definition.Table(), event.Text("pattern", r.Pattern), event.Text("apply-to", r.ApplyTo), event.Number("priority", r.Priority))
	case *topology.Parameter:
		return parameterValues(r.Value)
	case *topology.GlobalParameter:
		return parameterValues(r.Value)
	case *topology.Queue:
		return beside(r.Arguments.Table(), event.Flag("durable", r.Durable))
	case *topology.Exchange:
		return beside(r.Arguments.Table(), event.Text("type", r.Type), event.Flag("durable", r.Durable))
	case *topology.Binding:
		return r.Arguments.Table()
	}
	return nil
}

// beside returns own and then the entries of a user's table, which may have the same names.
func beside(given amqp.Table, own ...amqp.Field) amqp.Table {
	values := amqp.Table(own)
	for _, f := range given {
		if slices.ContainsFunc(own, func(o amqp.Field) bool { return o.Name == f.Name }) {
			f.Name = "(" + f.Name + ")"
		}
		values = append(values, f)
	}
	return values
}

func parameterValues(value json.RawMessage) (values amqp.Table) {
	shown := links.WithoutSecrets(value)
	if json.Unmarshal(shown, &values) != nil {
		return amqp.Table{event.Text("value", string(shown))}
	}
	return values
}

func differences(before, after amqp.Table) Values {
	return Values{Old: without(before, after), New: without(after, before)}
}

// without returns the entries of t that other lacks or has otherwise.
func without(t, other amqp.Table) amqp.Table {
	others := make(map[string]amqp.Value, len(other))
	for _, f := range other {
		others[f.Name] = f.Value
	}
	var rest amqp.Table
	for _, f := range t {
		if v, ok := others[f.Name]; !ok || !v.Equal(f.Value) {
			rest = append(rest, f)
		}
	}
	return rest
}

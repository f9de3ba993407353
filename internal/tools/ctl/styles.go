package ctl

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/stowmq/stowmq/internal/amqp"
)

// style turns a field of the API, which may be absent, into a cell of a table
// and into a value of the JSON output.
type style struct {
	text func(json.RawMessage) string
	json func(json.RawMessage) json.RawMessage
}

// styleOf returns the style that rabbitmqctl gives to a column.
func styleOf(column string) style {
	switch column {
	case "arguments", "client_properties":
		return style{
			text: func(v json.RawMessage) string { return erlangTerm(amqp.TableValue(decodeTable(v))) },
			json: func(v json.RawMessage) json.RawMessage { return typedJSON(amqp.TableValue(decodeTable(v))) },
		}
	case "cluster_state":
		return objectStyle("[", "{%s, %s}", "]")
	case "metadata":
		return objectStyle("#{", "%s => %s", "}")
	case "definition", "value", "limits":
		return style{
			text: func(v json.RawMessage) string { return string(readableJSON(v)) },
			json: func(v json.RawMessage) json.RawMessage { return mustJSON(string(readableJSON(v))) },
		}
	}
	return style{text: plainText, json: plainJSON}
}

// objectStyle writes each member of an object by a format, between two brackets.
func objectStyle(opening, member, closing string) style {
	return style{json: plainJSON, text: func(v json.RawMessage) string {
		var object row
		_ = json.Unmarshal(v, &object) // an absent object is an empty one
		members := linesOf(slices.Sorted(maps.Keys(object)), func(name string) string { return fmt.Sprintf(member, name, plainText(object[name])) })
		return opening + strings.Join(members, ", ") + closing
	}}
}

func plainJSON(v json.RawMessage) json.RawMessage {
	if isAbsent(v) {
		return json.RawMessage(`""`)
	}
	return v
}

func isAbsent(v json.RawMessage) bool { return len(v) == 0 || string(v) == "null" }

func plainText(v json.RawMessage) string {
	var text string
	var list []string
	switch {
	case isAbsent(v):
		return ""
	case v[0] == '"' && !slices.Contains(v, '\\') && utf8.Valid(v):
		return string(v[1 : len(v)-1]) // the decoder would take most of the time of a long list
	case v[0] == '"' && json.Unmarshal(v, &text) == nil:
		return text
	case v[0] == '[' && json.Unmarshal(v, &list) == nil:
		return "[" + strings.Join(list, ", ") + "]"
	}
	return string(v)
}

// readableJSON undoes the API's escapes of <, > and &, and sorts keys.
func readableJSON(v json.RawMessage) json.RawMessage {
	var value amqp.Value
	if json.Unmarshal(v, &value) != nil {
		return v
	}
	return mustJSON(value)
}

func decodeTable(v json.RawMessage) (table amqp.Table) {
	_ = json.Unmarshal(v, &table) // an absent table is an empty one
	return table
}

// erlangTerm writes a table as [{"name",value},...].
func erlangTerm(v amqp.Value) string {
	var parts []string
	if table, ok := v.Table(); ok {
		for _, f := range table {
			parts = append(parts, "{"+string(mustJSON(f.Name))+","+erlangTerm(f.Value)+"}")
		}
	} else if items, ok := v.Array(); ok {
		for _, item := range items {
			parts = append(parts, erlangTerm(item))
		}
	} else {
		return string(mustJSON(v))
	}
	return "[" + strings.Join(parts, ",") + "]"
}

// typedJSON writes a table as [["name","type",value],...].
func typedJSON(v amqp.Value) json.RawMessage {
	table, ok := v.Table()
	if !ok {
		return mustJSON(v)
	}
	triples := make([][3]json.RawMessage, len(table))
	for i, f := range table {
		triples[i] = [3]json.RawMessage{mustJSON(f.Name), mustJSON(f.Value.TypeName()), typedJSON(f.Value)}
	}
	return mustJSON(triples)
}

package mgmt

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/stowmq/stowmq/internal/amqp"
)

// Callers name the parts of a view by dotted JSON paths. This file follows
// those through the view's own types, which costs far less than encoding a
// view only to take it apart again.

// maxColumns bounds the work that one query string can ask of each row.
const maxColumns = 256

// columns is a tree of the members that are wanted. An empty one wants all.
type columns map[string]columns

func (c *call) columns() columns {
	wanted := columns{}
	paths := strings.FieldsFunc(c.query.Get("columns"), func(r rune) bool { return r == ',' || r == ' ' })
	for _, path := range paths[:min(len(paths), maxColumns)] {
		wanted.add(path)
	}
	return wanted
}

func (cs columns) add(path string) {
	name, rest, nested := strings.Cut(path, ".")
	below, known := cs[name]
	switch {
	case !nested:
		cs[name] = nil
	case !known:
		cs[name] = columns{}
		cs[name].add(rest)
	case below != nil:
		below.add(rest)
	}
}

// pick returns something that encodes as the wanted members of view.
func (cs columns) pick(view any) any {
	v := reflect.Indirect(reflect.ValueOf(view))
	if len(cs) == 0 || !v.IsValid() {
		return view
	}
	if _, isTable := view.(amqp.Table); v.Kind() == reflect.Slice && !isTable {
		if v.Type().Elem().Kind() != reflect.Struct {
			return view
		}
		items := make([]any, v.Len())
		for i := range items {
			items[i] = cs.pick(v.Index(i).Interface())
		}
		return items
	}
	picked := make(map[string]any, len(cs))
	for name, below := range cs {
		if value, ok := member(view, name); ok {
			picked[name] = below.pick(value)
		}
	}
	return picked
}

// encoder returns a function that writes a line of JSON for what pick makes of a view.
// The members of a struct are written one by one, as a map for each would double a long list's time.
func (cs columns) encoder(w io.Writer) func(view any) error {
	whole, names := json.NewEncoder(w), slices.Sorted(maps.Keys(cs))
	labels := make([][]byte, len(names))
	for i, name := range names {
		labels[i], _ = json.Marshal(name) // any string can be encoded
	}
	var line bytes.Buffer
	values := json.NewEncoder(&line)
	return func(view any) error {
		if len(cs) == 0 || reflect.ValueOf(view).Kind() != reflect.Struct {
			return whole.Encode(cs.pick(view))
		}
		line.Reset()
		line.WriteByte('{')
		for i, name := range names {
			value, ok := member(view, name)
			if !ok {
				continue
			}
			if line.Len() > 1 {
				line.WriteByte(',')
			}
			line.Write(labels[i])
			line.WriteByte(':')
			if err := values.Encode(cs[name].pick(value)); err != nil {
				return err
			}
			line.Truncate(line.Len() - 1) // its newline
		}
		line.WriteString("}\n")
		_, err := line.WriteTo(w)
		return err
	}
}

// member returns what view encodes under a name.
func member(view any, name string) (any, bool) {
	switch view := view.(type) {
	case amqp.Value:
		table, _ := view.Table()
		return table.Get(name)
	case amqp.Table:
		return view.Get(name)
	case counters:
		return view.member(name)
	}
	v := reflect.Indirect(reflect.ValueOf(view))
	switch v.Kind() {
	case reflect.Map:
		v = v.MapIndex(reflect.ValueOf(name))
	case reflect.Struct:
		f, ok := fieldsOf(v.Type())[name]
		if !ok {
			return nil, false
		}
		// The field may be part of an embedded struct that is absent.
		v, _ = v.FieldByIndexErr(f.index)
		if v.IsValid() && f.optional && v.IsZero() {
			return nil, false
		}
	default:
		return nil, false
	}
	if !v.IsValid() {
		return nil, false
	}
	return v.Interface(), true
}

type field struct {
	index    []int
	optional bool
}

var fieldTables sync.Map // of map[string]field, by reflect.Type

func fieldsOf(t reflect.Type) map[string]field {
	if known, ok := fieldTables.Load(t); ok {
		return known.(map[string]field)
	}
	fields := make(map[string]field)
	for _, f := range reflect.VisibleFields(t) {
		if name, options, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[name] = field{f.Index, strings.HasPrefix(options, "omit")}
		}
	}
	fieldTables.Store(t, fields)
	return fields
}

// sortKey orders what is absent before numbers, and numbers before text.
type sortKey struct {
	rank   int
	number float64
	// whole tells apart the integers that round to one number.
	whole int64
	text  string
}

func (k sortKey) compare(other sortKey) int {
	return cmp.Or(cmp.Compare(k.rank, other.rank), cmp.Compare(k.number, other.number), cmp.Compare(k.whole, other.whole), cmp.Compare(k.text, other.text))
}

func sortKeyAt(view any, path string) sortKey {
	for name := range strings.SplitSeq(path, ".") {
		view, _ = member(view, name)
	}
	if value, ok := view.(amqp.Value); ok {
		view, ok = value.Int()
		if !ok {
			view = value.String()
		}
	}
	switch v := reflect.Indirect(reflect.ValueOf(view)); {
	case v.CanInt():
		return sortKey{rank: 1, number: float64(v.Int()), whole: v.Int()}
	case v.CanUint():
		return sortKey{rank: 1, number: float64(v.Uint()), whole: int64(min(v.Uint(), math.MaxInt64))}
	case v.CanFloat():
		return sortKey{rank: 1, number: v.Float()}
	case v.Kind() == reflect.Bool && v.Bool():
		return sortKey{rank: 1}
	case v.Kind() == reflect.String:
		return sortKey{rank: 2, text: v.String()}
	}
	return sortKey{}
}

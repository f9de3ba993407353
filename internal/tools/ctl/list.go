package ctl

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"github.com/tidwall/gjson"
)

// row is one object of an API's list.
type row map[string]json.RawMessage

// field follows a name with dots into nested objects. It is nil if absent.
func (r row) field(name string) json.RawMessage {
	outer, rest, isNested := strings.Cut(name, ".")
	if !isNested {
		return r[outer]
	}
	var inner row
	_ = json.Unmarshal(r[outer], &inner) // what is not an object has no fields
	return inner.field(rest)
}

func (r row) text(name string) string { return plainText(r.field(name)) }

// extend returns the members of a value that encodes as an object, with more of them.
func extend[T any](object T, more row) (all row) {
	_ = json.Unmarshal(mustJSON(object), &all) // it is an object
	maps.Copy(all, more)
	return all
}

type column struct {
	name string
	// field is the API's name for it.
	field string
	style style
}

// columnsOf reads a list of columns. NAME=FIELD is one that the API names otherwise.
func columnsOf(spec string) (columns []column) {
	for word := range strings.FieldsSeq(spec) {
		name, field, _ := strings.Cut(word, "=")
		columns = append(columns, column{name: name, field: cmp.Or(field, name), style: styleOf(name)})
	}
	return columns
}

func namesOf(columns []column) (names []string) {
	for _, col := range columns {
		names = append(names, col.name)
	}
	return names
}

func hasAny(columns []column, names ...string) bool {
	return slices.ContainsFunc(columns, func(col column) bool { return slices.Contains(names, col.name) })
}

// listing is a list whose columns are the command's arguments.
type listing struct {
	// defaults and others are the columns, as columnsOf reads them.
	defaults, others string
	// source prints the banner, and returns the API's path.
	source func(*call) (string, error)
	// flags, if set, declares the command's options.
	flags func(*pflag.FlagSet)
	// needs, if set, returns the fields that refine will read, as columnsOf reads them.
	needs func(c *call, chosen []column) string
	// refine, if set, drops the rows that were not asked for, and adds to the others what the API leaves unsaid.
	refine func(c *call, chosen []column, rows []row) ([]row, error)
}

func (l listing) command(name, summary string) command {
	return command{name: name, usage: "[COLUMN...]", summary: l.withColumns(summary), flags: l.flags, run: l.run}
}

// withColumns adds the names of the columns to a command's summary.
func (l listing) withColumns(summary string) string {
	summary += ".\n\nDefault columns: " + strings.Join(namesOf(columnsOf(l.defaults)), " ")
	if l.others != "" {
		summary += ".\nOthers: " + strings.Join(namesOf(columnsOf(l.others)), " ")
	}
	return summary
}

func (l listing) run(c *call) error {
	columns, err := l.choose(c.args)
	if err != nil {
		return err
	}
	target, err := l.source(c)
	if err != nil {
		return err
	}
	fetched := columns
	if l.needs != nil {
		fetched = append(columnsOf(l.needs(c, columns)), columns...)
	}
	rows, err := c.fetch(target, fetched)
	if err == nil && l.refine != nil {
		rows, err = l.refine(c, columns, rows)
	}
	if err != nil {
		return err
	}
	if c.lacksMajority {
		markUnknown(columns, rows)
	}
	return c.printRows(columns, rows)
}

func (l listing) allColumns() []column { return columnsOf(l.defaults + " " + l.others) }

// choose takes names with spaces or commas between them.
func (l listing) choose(args []string) (chosen []column, err error) {
	all := l.allColumns()
	known := namesOf(all)
	var unknown []string
	for name := range strings.FieldsSeq(strings.ReplaceAll(strings.Join(args, " "), ",", " ")) {
		if i := slices.Index(known, name); i < 0 {
			unknown = append(unknown, name)
		} else if !slices.Contains(namesOf(chosen), name) {
			chosen = append(chosen, all[i])
		}
	}
	switch {
	case unknown != nil:
		return nil, usagef("Info key(s) %s are not supported\nThe keys are: %s", strings.Join(unknown, ","), strings.Join(known, " "))
	case chosen == nil:
		return columnsOf(l.defaults), nil
	}
	return chosen, nil
}

func (c *call) fetch(target string, columns []column) ([]row, error) {
	var fields []string
	for _, col := range columns {
		fields = append(fields, col.field)
	}
	answer, err := c.open(http.MethodGet, target+"?columns="+strings.Join(fields, ","), nil, nil)
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close()
	return readRows(answer.Body)
}

// readRows takes a list apart as it arrives, so that a long one is done when the broker is.
func readRows(list io.Reader) (rows []row, err error) {
	decoder := json.NewDecoder(bufio.NewReaderSize(list, 32<<10))
	opening, err := decoder.Token()
	if err == nil && opening != json.Delim('[') {
		err = errors.New("the broker's answer is not a list")
	}
	for err == nil && decoder.More() {
		var object json.RawMessage
		err = decoder.Decode(&object)
		rows = append(rows, splitRow(object))
	}
	if err == nil {
		_, err = decoder.Token() // the closing bracket, which proves the list whole
	}
	return rows, err
}

// splitRow is json.Unmarshal for a valid object, without its reflection. The row points into the object.
func splitRow(object json.RawMessage) row {
	r := make(row)
	for name, value := range gjson.ParseBytes(object).ForEach {
		r[name.Str] = slices.Clip(object[value.Index:][:len(value.Raw)])
	}
	return r
}

// list prints a list whose columns are fixed.
func (c *call) list(target, spec string) error {
	columns := columnsOf(spec)
	rows, err := c.fetch(target, columns)
	if err != nil {
		return err
	}
	return c.printRecords(columns, rows)
}

// vhostSource is the source of a resource's list in the vhost of -p, which the
// banner names.
func vhostSource(resource, banner string) func(*call) (string, error) {
	return func(c *call) (string, error) {
		c.banner(banner, c.vhost)
		return path(resource, c.vhost), c.needVHost(c.vhost)
	}
}

// brokerSource is the source of a resource's list across all vhosts.
func brokerSource(resource, banner string) func(*call) (string, error) {
	return func(c *call) (string, error) {
		c.banner("%s", banner)
		return path(resource), nil
	}
}

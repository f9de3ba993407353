package ctl

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"maps"
	"strings"
	"text/tabwriter"

	"github.com/stowmq/stowmq/internal/tools/terminal"
)

const (
	formatTable  = "table"
	formatPretty = "pretty_table"
	formatJSON   = "json"
	formatCSV    = "csv"
)

var formatters = []string{formatTable, formatPretty, formatJSON, formatCSV}

func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = terminal.Printable(line)
	}
	return strings.Join(lines, "\n")
}

// sprintf is fmt.Sprintf with every string argument made printable.
func sprintf(format string, args ...any) string {
	safe := make([]any, len(args))
	for i, arg := range args {
		safe[i] = arg
		if text, ok := arg.(string); ok {
			safe[i] = terminal.Printable(text)
		}
	}
	return fmt.Sprintf(format, safe...)
}

// printf drops errors. Standard output keeps its own for Run, and a failure of
// standard error has nowhere to be reported.
func printf(w io.Writer, format string, args ...any) { _, _ = fmt.Fprintf(w, format, args...) }

// say prints a line of a command's result.
func (c *call) say(format string, args ...any) { printf(c.out, "%s\n", sprintf(format, args...)) }

// isQuiet tells whether the user has asked for results only.
func (c *call) isQuiet() bool { return c.quiet || c.silent }

// newMeter returns a meter of progress, which shows nothing to such a user.
func (c *call) newMeter(label string) *terminal.Meter {
	if c.isQuiet() {
		return terminal.NewMeter(io.Discard, label)
	}
	return terminal.NewMeter(c.errOut, label)
}

// banner prints a line that is only for people.
func (c *call) banner(format string, args ...any) {
	if !c.isQuiet() && c.formatter != formatJSON && c.formatter != formatCSV {
		c.say(format, args...)
		_ = c.out.Flush() // so that it shows during a wait; c.out keeps the error
	}
}

// watchedWriter notices whether anything is written.
type watchedWriter struct {
	io.Writer
	isUsed bool
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	w.isUsed = true
	return w.Writer.Write(p)
}

func (c *call) hasPrinted() bool { return c.out.Buffered() > 0 || c.written.isUsed }

// succeed reports the success of a command that has no other result.
func (c *call) succeed(format string, args ...any) { c.succeedWith(nil, format, args...) }

// succeedAsValue is succeed for a command whose JSON in rabbitmqctl calls the text a value.
func (c *call) succeedAsValue(text string) { c.succeedWith(row{"value": mustJSON(text)}, "%s", text) }

// succeedWith is succeed with more members for the JSON.
func (c *call) succeedWith(members row, format string, args ...any) {
	switch {
	case c.formatter == formatJSON:
		result := row{"message": mustJSON(fmt.Sprintf(format, args...))}
		maps.Copy(result, members)
		c.printResult(result)
	case !c.silent:
		c.say(format, args...)
	}
}

// printResult prints the JSON of a success, with the node if a broker names one.
func (c *call) printResult(members row) {
	result := row{"result": mustJSON("ok")}
	if node, err := c.nodeName(); err == nil {
		result["node"] = mustJSON(node)
	}
	maps.Copy(result, members)
	c.printJSON(mustJSON(result))
}

// printValue prints a result that is one line, or else the members of its JSON.
func (c *call) printValue(line string, members row) { c.printResultLines([]string{line}, members) }

// printLines prints a result as lines, or as a document if JSON is asked for.
func (c *call) printLines(lines []string, document json.RawMessage) {
	if c.formatter == formatJSON {
		c.printJSON(document)
		return
	}
	for _, line := range lines {
		c.say("%s", line)
	}
}

// printResultLines is printLines for the members of a success.
func (c *call) printResultLines(lines []string, members row) {
	if c.formatter == formatJSON {
		c.printResult(members)
	} else {
		c.printLines(lines, nil)
	}
}

func linesOf[T any](items []T, describe func(T) string) []string {
	lines := make([]string, len(items))
	for i, item := range items {
		lines[i] = describe(item)
	}
	return lines
}

// printJSON prints JSON and a newline. An encoder leaves some control characters
// as they are; they can only be in strings, where an escape means the same.
func (c *call) printJSON(data []byte) {
	for _, r := range string(bytes.TrimSpace(data)) {
		if r > '~' && terminal.Steers(r) {
			printf(c.out, `\u%04x`, r)
		} else {
			_, _ = c.out.WriteRune(r) // c.out keeps the error
		}
	}
	printf(c.out, "\n")
}

// mustJSON encodes a value whose type always encodes.
func mustJSON[T any](value T) json.RawMessage {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return bytes.TrimSpace(b.Bytes())
}

// printRecords is printRows for definitions, such as permissions and policies. If there
// are none, rabbitmqctl prints a blank line, which Ansible's modules count on.
func (c *call) printRecords(columns []column, rows []row) error {
	switch {
	case len(rows) == 0 && c.formatter == formatJSON:
		c.printJSON([]byte("[]"))
	case len(rows) == 0 && c.formatter == formatTable:
		c.say("")
	default:
		return c.printRows(columns, rows)
	}
	return nil
}

func (c *call) printRows(columns []column, rows []row) error {
	if c.formatter == formatJSON {
		c.printJSON(rowsAsJSON(columns, rows))
		return nil
	}
	lines := c.linesOfCells(columns, rows)
	switch c.formatter {
	case formatCSV:
		w := csv.NewWriter(c.out)
		for cells := range lines {
			_ = w.Write(cells) // w keeps the error
		}
		w.Flush()
		return w.Error()
	case formatTable:
		return writeTabbed(c.out, lines)
	}
	w := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
	return cmp.Or(writeTabbed(w, lines), w.Flush())
}

// linesOfCells yields the header, if there is to be one, and each row. It reuses the slice.
func (c *call) linesOfCells(columns []column, rows []row) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		cells := namesOf(columns)
		if len(rows) > 0 && !c.silent && !c.noHeaders && !yield(cells) {
			return
		}
		for _, r := range rows {
			for i, col := range columns {
				cells[i] = terminal.Printable(col.style.text(r.field(col.field)))
			}
			if !yield(cells) {
				return
			}
		}
	}
}

func writeTabbed(w io.Writer, lines iter.Seq[[]string]) error {
	var line []byte
	for cells := range lines {
		line = line[:0]
		for _, cell := range cells {
			line = append(append(line, cell...), '\t')
		}
		line[len(line)-1] = '\n'
		if _, err := w.Write(line); err != nil {
			return err
		}
	}
	return nil
}

// rowsAsJSON has an object on each line, with its keys in the columns' order.
func rowsAsJSON(columns []column, rows []row) []byte {
	data := []byte("[")
	for i, r := range rows {
		data = append(data, '\n')
		if i > 0 {
			data = append(data, ',')
		}
		for j, col := range columns {
			data = fmt.Appendf(data, `%c"%s":%s`, "{,"[min(j, 1)], col.name, col.style.json(r.field(col.field)))
		}
		data = append(data, '}')
	}
	return append(data, "\n]"...)
}

func (c *call) warn(text string) { printf(c.errOut, "Warning: %s\n", terminal.Printable(text)) }

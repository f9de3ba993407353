package telemetry

import (
	"bufio"
	"strconv"
	"strings"
)

// page writes the text format. Its writer remembers any error.
type page struct {
	out *bufio.Writer
	// name is the family that samples belong to.
	name string
	// isUnknown drops the samples without labels, which stand for many objects.
	isUnknown bool
}

// unknownIf has write leave out its sums if they are unknown. A 0 would say that there is nothing.
func (p *page) unknownIf(isUnknown bool, write func()) {
	before := p.isUnknown
	p.isUnknown = isUnknown
	write()
	p.isUnknown = before
}

// The types of a family.
const counter, gauge, untyped = "counter", "gauge", "untyped"

// family begins a counter if the name ends in _total, and otherwise a gauge.
func (p *page) family(name, help string) {
	if strings.HasSuffix(name, "_total") {
		p.begin(name, counter, help)
	} else {
		p.begin(name, gauge, help)
	}
}

func (p *page) begin(name, kind, help string) {
	p.name = name
	_, _ = p.out.WriteString("# HELP " + name + " " + help + "\n# TYPE " + name + " " + kind + "\n")
}

func (p *page) sample(labels string, value float64) { p.part("", labels, value) }

// part is sample for one of the series that make up a histogram.
func (p *page) part(suffix, labels string, value float64) {
	if p.isUnknown && labels == "" {
		return
	}
	line := append(append(append(append(p.out.AvailableBuffer(), p.name...), suffix...), labels...), ' ')
	// Nearly all values are whole, and those are much cheaper to format.
	if whole := int64(value); float64(whole) == value {
		line = strconv.AppendInt(line, whole, 10)
	} else {
		line = strconv.AppendFloat(line, value, 'f', -1, 64)
	}
	_, _ = p.out.Write(append(line, '\n'))
}

func (p *page) histogram(h histogram, help string) {
	p.begin(h.name, "histogram", help)
	h.set.WritePrometheus(p.out)
}

type number interface {
	int | int64 | uint64 | float64
}

// single writes a family that has one sample and no labels.
func single[N number](s *scrape, name string, value N, help string) {
	s.family(name, help)
	s.sample("", float64(value))
}

// row is what has been read of one object, with the labels that name it.
type row[T any] struct {
	labels string
	of     T
}

// each writes a family with a sample for each row.
func each[T any, N number](s *scrape, name string, rows []row[T], value func(*T) N, help string) {
	s.family(name, help)
	for i := range rows {
		s.sample(rows[i].labels, float64(value(&rows[i].of)))
	}
}

// folded is each, unless the scrape names no objects. Then it writes one sample for all rows.
func folded[T any, N number](s *scrape, name string, rows []row[T], value func(*T) N, fold func(a, b N) N, help string) {
	if s.perObject {
		each(s, name, rows, value, help)
		return
	}
	var all N
	for i := range rows {
		all = fold(all, value(&rows[i].of))
	}
	single(s, name, all, help)
}

// summed is folded for a gauge that adds up.
func summed[T any, N number](s *scrape, name string, rows []row[T], value func(*T) N, help string) {
	folded(s, name, rows, value, func(a, b N) N { return a + b }, help)
}

// counted is folded for a counter. It shows the node's own count, since a sum would
// go down whenever an object is deleted.
func counted[T any](s *scrape, name string, rows []row[T], value func(*T) uint64, ofNode uint64, help string) {
	if s.perObject {
		each(s, name, rows, value, help)
	} else {
		single(s, name, ofNode, help)
	}
}

func highest[N number](a, b N) N { return max(a, b) }

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// labels takes names and values in turn. One invalid byte would make Prometheus
// refuse the whole page.
func labels(pairs ...string) string {
	line := make([]byte, 0, 128)
	separator := byte('{')
	for i := 0; i < len(pairs); i += 2 {
		line = append(append(append(line, separator), pairs[i]...), `="`...)
		line = append(append(line, labelEscaper.Replace(strings.ToValidUTF8(pairs[i+1], "\uFFFD"))...), '"')
		separator = ','
	}
	return string(append(line, '}'))
}

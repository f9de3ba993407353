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
}

// family begins a counter if the name ends in _total, and otherwise a gauge.
func (p *page) family(name, help string) {
	if strings.HasSuffix(name, "_total") {
		p.begin(name, "counter", help)
	} else {
		p.begin(name, "gauge", help)
	}
}

func (p *page) begin(name, kind, help string) {
	p.name = name
	_, _ = p.out.WriteString("# HELP " + name + " " + help + "\n# TYPE " + name + " " + kind + "\n")
}

func (p *page) sample(labels string, value float64) {
	line := append(append(append(p.out.AvailableBuffer(), p.name...), labels...), ' ')
	_, _ = p.out.Write(append(strconv.AppendFloat(line, value, 'f', -1, 64), '\n'))
}

func (p *page) histogram(h histogram, help string) {
	p.begin(h.name, "histogram", help)
	h.set.WritePrometheus(p.out)
}

// single writes a family that has one sample and no labels.
func single[N int | int64 | uint64 | float64](p *page, name string, value N, help string) {
	p.family(name, help)
	p.sample("", float64(value))
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// labels takes names and values in turn. One invalid byte would make Prometheus
// refuse the whole page.
func labels(pairs ...string) string {
	var b strings.Builder
	separator := "{"
	for i := 0; i < len(pairs); i += 2 {
		b.WriteString(separator + pairs[i] + `="` + labelEscaper.Replace(strings.ToValidUTF8(pairs[i+1], "\uFFFD")) + `"`)
		separator = ","
	}
	return b.String() + "}"
}

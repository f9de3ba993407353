package loadgen

import (
	"fmt"
	"math"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

// FormatRate writes a rate as a whole number with thousands separators.
func FormatRate(rate float64) string { return humanize.Comma(int64(math.Round(rate))) }

// FormatLatency writes a wait in milliseconds, and "-" for none measured.
func FormatLatency(d time.Duration) string {
	if d == 0 {
		return "-"
	}
	return fmt.Sprintf("%.2f ms", milliseconds(d))
}

// Printable replaces what could control a terminal, in text from a broker.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func formatCount(n uint64) string { return humanize.Comma(int64(n)) }

func formatCores(cores float64) string { return fmt.Sprintf("%.2f cores", cores) }

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return formatCount(uint64(n)) + " " + noun
}

// table is rows of cells, which String aligns.
type table [][]string

func (t table) String() string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	for _, row := range t {
		_, _ = fmt.Fprintln(columns, strings.Join(row, "\t")) // a Builder never fails
	}
	_ = columns.Flush()
	return text.String()
}

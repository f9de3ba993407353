package loadgen

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"

	"github.com/stowmq/stowmq/internal/chart"
)

// Survey is a workload's capacity, and how durability and the confirm batch
// size change it.
type Survey struct {
	// Durability starts with the workload as given.
	Durability []*Capacity `json:"durability"`
	Batches    []*Capacity `json:"confirm_batches"`
}

// Survey searches for the capacity of w, of w in the other delivery mode, and
// of w with confirm batches of 1, 10, 100 and 1000.
func (s Search) Survey(ctx context.Context, options Options, w Workload) (*Survey, error) {
	var survey Survey
	for _, persistent := range []bool{w.Persistent, !w.Persistent} {
		v := variant{"transient", w}
		v.workload.Persistent = persistent
		if persistent {
			v.name = "durable"
		}
		capacity, err := s.Find(ctx, options, v.name, v.workload)
		if err != nil {
			return nil, err
		}
		survey.Durability = append(survey.Durability, capacity)
	}
	for _, size := range []int{1, 10, 100, 1000} {
		capacity, err := s.Find(ctx, options, fmt.Sprintf("batch of %d", size), w.InBatches(size))
		if err != nil {
			return nil, err
		}
		survey.Batches = append(survey.Batches, capacity)
	}
	return &survey, nil
}

// WriteText writes the first search in full and a line for each of the others.
func (s *Survey) WriteText(w io.Writer) error {
	if err := s.Durability[0].WriteText(w); err != nil {
		return err
	}
	rows := table{{"Variant", "Unthrottled msg/s", "Capacity", "Confidence"}}
	var notes string
	for _, c := range slices.Concat(s.Durability, s.Batches) {
		rows = append(rows, []string{c.Name, FormatRate(c.Unthrottled.Rate), c.verdict(), c.Confidence})
		if c != s.Durability[0] {
			for _, note := range c.Notes {
				notes += fmt.Sprintf("%s: %s\n", c.Name, note)
			}
		}
	}
	if notes != "" {
		notes = "\n" + notes
	}
	_, err := fmt.Fprintf(w, "\n%v%s", rows, notes)
	return err
}

//go:embed survey.html
var surveyHTML string

var surveyPage = template.Must(template.New("survey").Parse(surveyHTML))

type surveySection struct {
	Title               string
	Throughput, Latency template.HTML
	Searches            []surveySearch
}

type surveySearch struct {
	Name, Verdict, Workload string
	Trials                  table
	Grounds                 []string
	Usage                   string
}

// WriteHTML writes a page with plots that needs no other file and no script.
func (s *Survey) WriteHTML(w io.Writer) error {
	durability, err := newSurveySection("Durable against transient", s.Durability)
	if err != nil {
		return err
	}
	batches, err := newSurveySection("Confirm batch sizes", s.Batches)
	if err != nil {
		return err
	}
	main := s.Durability[0]
	return surveyPage.Execute(w, struct {
		Target, Verdict string
		Grounds         []string
		Workload        Workload
		Sections        []surveySection
	}{main.Unthrottled.target(), main.verdict(), main.grounds(), main.Unthrottled.Workload, []surveySection{durability, batches}})
}

func newSurveySection(title string, searches []*Capacity) (surveySection, error) {
	limit := searches[0].Limit
	section := surveySection{Title: title}
	bars := chart.Bars{Title: "Throughput, msg/s", Series: []string{fmt.Sprintf("p99 within %v", limit), "unthrottled"}}
	lines := chart.Lines{Title: "Latency at fixed rates", X: "offered msg/s", Y: "p99, ms", Limit: milliseconds(limit)}
	for _, c := range searches {
		section.Searches = append(section.Searches, surveySearch{c.Name, c.verdict(), c.Unthrottled.Workload.String(), c.trialTable(), c.grounds(), c.usageText()})
		bars.Groups = append(bars.Groups, chart.Group{Name: c.Name, Bars: []chart.Bar{
			{Length: float64(c.Rate), Label: FormatRate(float64(c.Rate))},
			{Length: c.Unthrottled.Rate, Label: FormatRate(c.Unthrottled.Rate)},
		}})
		line := chart.Line{Name: c.Name}
		for _, trial := range c.Trials {
			line.Points = append(line.Points, chart.Point{X: float64(trial.Workload.Rate), Y: milliseconds(trial.P99())})
		}
		slices.SortStableFunc(line.Points, func(a, b chart.Point) int { return cmp.Compare(a.X, b.X) })
		lines.Lines = append(lines.Lines, line)
	}
	throughput, err := bars.SVG()
	if err != nil {
		return section, err
	}
	latency, err := lines.SVG()
	// The charts escape their own text.
	section.Throughput, section.Latency = template.HTML(throughput), template.HTML(latency)
	return section, err
}

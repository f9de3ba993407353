package mgmt_test

import (
	"maps"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func withPrometheusPort(s *server.Server) { s.Config.Metrics.Addrs = []string{"127.0.0.1:0"} }

// atPrometheusPort returns the rig of a scraper who has no login.
func (r *rig) atPrometheusPort() *rig {
	scraper, broker := r.as(""), *r.broker
	broker.HTTPURL = "http://" + broker.Config.Metrics.Addrs[0]
	scraper.broker = &broker
	return scraper
}

// samples has the value of each series, written "name label=value label=value".
type samples map[string]float64

// scrape fails unless Prometheus's parser takes the page, and no series is on it twice.
func (r *rig) scrape(path string) samples {
	r.t.Helper()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(r.want(200, "GET "+path, "").body))
	r.NoError(err)
	all := make(samples)
	for name, family := range families {
		for _, m := range family.GetMetric() {
			series := name
			for _, label := range m.GetLabel() {
				series += " " + label.GetName() + "=" + label.GetValue()
			}
			r.NotContains(all, series)
			all[series] = m.GetGauge().GetValue() + m.GetCounter().GetValue() + m.GetUntyped().GetValue() + m.GetHistogram().GetSampleSum()
		}
	}
	return all
}

// awaitSums waits until the nodes' pages add up to want.
// It has to wait, since a client may have its answer before the node has counted it.
func awaitSums(nodes []*rig, path string, want samples) {
	nodes[0].t.Helper()
	var got samples
	amqptest.Eventually(func() bool {
		got = make(samples)
		for _, r := range nodes {
			for series, value := range r.scrape(path) {
				if _, isWanted := want[series]; isWanted {
					got[series] += value
				}
			}
		}
		return maps.Equal(want, got)
	})
	nodes[0].Equal(want, got, path)
}

func (r *rig) awaitSamples(path string, want samples) {
	r.t.Helper()
	awaitSums([]*rig{r}, path, want)
}

package mgmt_test

import (
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/stowmq/stowmq/internal/server"
)

func TestMetricsParseAndCoverTheRulesAndTheDashboard(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(s *server.Server) { s.Config.ClusterName = "bad\xff\nname" })
	const name = `a"b\c} 1`
	r.want(201, "PUT queues/%2F/"+url.PathEscape(name), "")
	r.dial().Send("", name, "m")

	var page string
	r.await("the message has an age", func() bool {
		page = r.as("").want(200, "GET /metrics", "").body
		return regexp.MustCompile(`oldest_message_age_seconds.* \d+\.\d+\n`).MatchString(page)
	})
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(page))
	r.NoError(err)
	for name, family := range families {
		r.NotEqual("UNTYPED", family.GetType().String(), name)
	}
	depth := families["rabbitmq_queue_messages_ready"].GetMetric()[0]
	r.Equal(name, depth.GetLabel()[1].GetValue())
	r.Equal(1.0, depth.GetGauge().GetValue())

	for _, file := range []string{"deploy/monitoring/alerts.yml", "deploy/monitoring/grafana-dashboard.json", "docs/monitoring.md"} {
		text, err := os.ReadFile("../../../" + file)
		r.NoError(err)
		used := regexp.MustCompile(`\b(?:rabbitmq|stowmq|process|go)_[a-z_]*[a-z]\b`).FindAllString(string(text), -1)
		r.NotEmpty(used, file)
		for _, name := range used {
			r.True(strings.Contains(page, "\n"+name+" ") || strings.Contains(page, "\n"+name+"{") || strings.Contains(page, "# TYPE "+name+" "), "%s uses %s", file, name)
		}
	}
}

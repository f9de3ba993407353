package mgmt_test

import (
	"bytes"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/server"
)

func TestMetricsParseAndCoverTheRulesAndTheDashboard(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(s *server.Server) { s.Config.ClusterName = "bad\xff\nname" })
	const name = `a"b\c} 1`
	r.want(201, "PUT queues/%2F/"+url.PathEscape(name), "")
	r.dial().Send("", name, "m")
	r.dial().Stream("log", nil) // some families are there only with a stream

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
		// The manual's first sections are about the other pages.
		if _, reference, isManual := bytes.Cut(text, []byte("\n## Metrics\n")); isManual {
			text = reference
		}
		used := regexp.MustCompile(`\b(?:rabbitmq|stowmq|process|go)_[a-z_]*[a-z]\b`).FindAllString(string(text), -1)
		r.NotEmpty(used, file)
		for _, name := range used {
			r.True(strings.Contains(page, "\n"+name+" ") || strings.Contains(page, "\n"+name+"{") || strings.Contains(page, "# TYPE "+name+" "), "%s uses %s", file, name)
		}
	}
}

func TestPrometheusPortHasTheMetricsAndNothingElse(t *testing.T) {
	t.Parallel()
	r := newRig(t, withPrometheusPort)
	r.want(201, "PUT queues/%2F/orders", "")
	r.dial().Send("", "orders", "m")
	scraper := r.atPrometheusPort()
	r.NotContains(scraper.want(200, "GET /metrics", "").body, "orders")
	scraper.awaitSamples("/metrics/", samples{"rabbitmq_queue_messages_ready": 1})
	scraper.as("nobody").awaitSamples("/metrics/per-object", samples{"rabbitmq_queue_messages_ready vhost=/ queue=orders": 1})
	for _, path := range []string{"/", "/api/overview", "/debug/pprof", "/metrics/other", "/metricsdetailed", "/per-object"} {
		scraper.as("guest").want(404, "GET "+path, "")
	}
	scraper.want(405, "POST /metrics", "")
	r.Equal("gzip", scraper.want(200, "GET /metrics", "", "Accept-Encoding", "gzip").header.Get("Content-Encoding"))
}

func TestPrometheusPortFollowsItsSettings(t *testing.T) {
	t.Parallel()
	r := newRig(t, withPrometheusPort, func(s *server.Server) {
		m := &s.Config.Metrics
		m.Path, m.PerObject, m.NeedsLogin = "/stats", true, true
	})
	r.want(201, "PUT queues/%2F/orders", "")
	r.addUser("watcher", "monitoring")
	r.addUser("clerk", "management")
	scraper := r.atPrometheusPort()
	scraper.as("watcher").awaitSamples("/stats", samples{"rabbitmq_queue_messages vhost=/ queue=orders": 0})
	scraper.as("watcher").want(200, "GET /stats/detailed", "")
	scraper.as("watcher").want(404, "GET /metrics", "")
	scraper.as("clerk").want(401, "GET /stats", "")
	r.NotEmpty(scraper.want(401, "GET /stats", "").header.Get("WWW-Authenticate"))
	for _, path := range []string{"/metrics", "/metrics/per-object", "/metrics/detailed", "/metrics/memory-breakdown"} {
		r.as("").want(401, "GET "+path, "")
		r.as("watcher").want(200, "GET "+path, "")
	}
}

func TestDetailedMetricsAreThoseAskedFor(t *testing.T) {
	t.Parallel()
	r := newRig(t, withPrometheusPort)
	for _, vhost := range []string{"one", "two", "three"} {
		r.want(201, "PUT vhosts/"+vhost, "")
		r.want(201, "PUT queues/"+vhost+"/q", "")
	}
	series := func(query string) (found []string) {
		for name := range r.atPrometheusPort().scrape("/metrics/detailed?" + query) {
			if name, isDetail := strings.CutPrefix(name, "rabbitmq_detailed_"); isDetail && !strings.HasPrefix(name, "queue_info") {
				found = append(found, name)
			}
		}
		return found
	}
	r.Empty(series(""))
	r.Empty(series("family=stream_consumer_metrics&family=nonsense"))
	r.Empty(series("family=queue_metrics&vhost=missing"))
	r.Len(series("family=queue_consumer_count"), 3)
	r.ElementsMatch([]string{"queue_consumers vhost=one queue=q", "queue_consumers vhost=two queue=q"},
		series("family=queue_consumer_count&family=queue_consumer_count&vhost=one&vhost=two"))
	r.ElementsMatch(series("family=queue_metrics"), series("family=queue_metrics&family=queue_consumer_count"))
}

func TestMetricsCountLogins(t *testing.T) {
	t.Parallel()
	r := newRig(t, withPrometheusPort)
	for _, login := range []amqp.Authentication{
		&amqp.PlainAuth{Username: "guest", Password: "wrong"}, &amqp.AMQPlainAuth{Username: "nobody"},
	} {
		_, err := amqp.DialConfig(r.url(""), amqp.Config{SASL: []amqp.Authentication{login}})
		r.Error(err)
	}
	r.dial()
	untagged := r.addUser("untagged", "")
	untagged.want(401, "GET whoami", "")
	r.as("nobody").want(401, "GET whoami", "")
	r.as("nobody").want(401, "GET /metrics", "")
	r.as("").want(401, "GET whoami", "")
	r.atPrometheusPort().awaitSamples("/metrics", samples{
		"rabbitmq_auth_attempts_failed_total protocol=amqp091": 2, "rabbitmq_auth_attempts_total protocol=amqp091": 3,
		"rabbitmq_auth_attempts_failed_total protocol=http": 3, "rabbitmq_auth_attempts_succeeded_total protocol=http": 2,
	})
}

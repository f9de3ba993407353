//go:build parity

package parity

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

// clusterOptions are those of one node of a cluster whose nodes listen for each other at peers.
func clusterOptions(t *testing.T, node int, peers []string, metricsAddr string) proc.Options {
	secret := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(secret, []byte(password), 0o600))
	var list []string
	for i, addr := range peers {
		list = append(list, fmt.Sprint("n", i, "=", addr))
	}
	return proc.Options{Args: []string{
		"--node-name", fmt.Sprint("n", node), "--peers", strings.Join(list, ","), "--cluster-secret-file", secret, "--metrics-addr", metricsAddr,
	}}
}

// job is some brokers as Prometheus scrapes them. Its name is also their namespace.
type job struct {
	name, path string
	targets    []string
	// identity has the labels of its first node's rabbitmq_identity_info.
	identity map[string]string
}

func newJob(t *testing.T, name, path string, targets []string) job {
	return job{name, path, targets, scrape(t, "http://"+targets[0]+path)["rabbitmq_identity_info"].series[0].labels}
}

// TestDashboards asks a real Prometheus for every panel of RabbitMQ's dashboards, and of StowMQ's own.
// It needs no RabbitMQ, but these, and is skipped without the first:
//
//	STOWMQ_PARITY_DASHBOARDS  deps/rabbitmq_prometheus/docker/grafana/dashboards in RabbitMQ's source
//	STOWMQ_PARITY_PROMETHEUS  the program; by default that on the PATH
func TestDashboards(t *testing.T) {
	dashboards := os.Getenv("STOWMQ_PARITY_DASHBOARDS")
	if dashboards == "" {
		t.Skip("STOWMQ_PARITY_DASHBOARDS does not name the folder of RabbitMQ's dashboards")
	}
	addrs := proc.FixedAddrs(t, 8)
	peers, ofCluster, ofLone := addrs[:3], addrs[3:6], addrs[6:7]
	brokers := []*proc.Broker{proc.New(t, proc.Options{Args: []string{"--metrics-addr", ofLone[0]}})}
	for i := range peers {
		brokers = append(brokers, proc.New(t, clusterOptions(t, i, peers, ofCluster[i])))
	}
	for _, b := range brokers {
		b.Launch()
	}
	var managementPorts []string
	for _, b := range brokers {
		b.AwaitReady()
		const shovel = `{"value":{"src-uri":"amqp://","src-queue":"shovelled","dest-uri":"amqp://"}}`
		require.Less(t, fetch(t, http.MethodPut, strings.Replace(b.HTTPURL, "//", "//guest:guest@", 1)+"/api/parameters/shovel/%2F/s", shovel).status, 300)
		managementPorts = append(managementPorts, strings.TrimPrefix(b.HTTPURL, "http://"))
	}
	jobs := []job{
		newJob(t, "lone", "/metrics", ofLone), newJob(t, "lone-per-object", "/metrics/per-object", ofLone),
		newJob(t, "cluster", "/metrics", ofCluster), newJob(t, "cluster-per-object", "/metrics/per-object", ofCluster),
		newJob(t, "stowmq", "/metrics", managementPorts[1:]),
	}
	p := startPrometheus(t, addrs[7], jobs)
	for _, b := range brokers {
		p.traffic = append(p.traffic, lightTraffic(t, b.URL))
	}

	for _, j := range jobs {
		for _, panel := range readPanels(t, filepath.Join(dashboards, "RabbitMQ-Overview.json")) {
			// Nothing stays unconfirmed, but the traffic moves every other panel.
			mayBeZero := strings.Contains(panel.Title, "unconfirmed")
			p.await(j, panel, func(answers [][]float64) bool {
				return !slices.ContainsFunc(answers, isEmpty) && (mayBeZero || slices.Max(slices.Concat(answers...)) > 0)
			})
		}
	}
	// Its panels have a query for each release of RabbitMQ, of which one answers.
	for _, panel := range readPanels(t, filepath.Join(dashboards, "RabbitMQ-Quorum-Queues-Raft.json")) {
		p.await(jobs[3], panel, func(answers [][]float64) bool { return !isEmpty(slices.Concat(answers...)) })
	}
	for _, panel := range readPanels(t, "../../../deploy/monitoring/grafana-dashboard.json") {
		p.await(jobs[4], panel, func(answers [][]float64) bool { return !slices.ContainsFunc(answers, isEmpty) })
	}
	for _, j := range jobs {
		// Dashboards find a cluster's nodes by its name.
		ofJob := `rabbitmq_identity_info{job="` + j.name + `",rabbitmq_cluster="` + j.identity["rabbitmq_cluster"] + `"}`
		require.Len(t, p.query(ofJob), len(j.targets), j.name)
	}
}

func isEmpty(values []float64) bool { return len(values) == 0 }

// lightTraffic returns a function that does one of everything that a dashboard counts. It
// leaves a publisher, a consumer, and messages that are ready and unacknowledged.
func lightTraffic(t *testing.T, address string) func() {
	quorum := amqp.Table{"x-queue-type": "quorum"}
	standing := amqptest.Dial(t, address)
	standing.Send("", standing.DurableQueue("backlog", quorum), "ready", "unacknowledged")
	standing.Take("backlog")
	standing.Subscribe(standing.DurableQueue("idle", nil), "", nil)
	return func() {
		c := amqptest.Dial(t, address)
		c.Offer("", "nowhere", true, amqp.Publishing{})
		c.Send("", "nowhere", "dropped")
		c.Send("", c.DurableQueue("work", quorum), "1", "2")
		c.Must(c.Take("work").Reject(true))
		c.Must(c.Take("work").Ack(false))
		c.Expect("work", "2")

		_, err := c.QueueDeclare("passing", false, false, true, false, nil)
		c.Must(err)
		for _, autoAck := range []bool{true, false} {
			deliveries, err := c.Consume("passing", "reader", autoAck, false, false, false, nil)
			c.Must(err)
			c.Send("", "passing", "m")
			c.Receive(deliveries, "m")
			c.Must(c.Cancel("reader", false))
		}
		c.Must(c.Conn.Close())
	}
}

type panel struct {
	Title   string
	Targets []struct{ Expr string }
	Panels  []panel
}

// readPanels returns those that have queries.
func readPanels(t *testing.T, path string) (all []panel) {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	var dashboard panel
	require.NoError(t, json.Unmarshal(data, &dashboard))
	for waiting := dashboard.Panels; len(waiting) > 0; waiting = append(waiting[1:], waiting[0].Panels...) {
		if p := waiting[0]; len(p.Targets) > 0 && p.Targets[0].Expr != "" {
			all = append(all, p)
		}
	}
	require.NotEmpty(t, all, path)
	t.Logf("%s has %d panels", filepath.Base(path), len(all))
	return all
}

type prometheus struct {
	t       *testing.T
	url     string
	traffic []func()
}

func program(t *testing.T, variable, name string) string {
	if path := os.Getenv(variable); path != "" {
		return path
	}
	path, err := exec.LookPath(name)
	if err != nil {
		t.Skipf("%s is not on the PATH, and %s is not set", name, variable)
	}
	return path
}

func startPrometheus(t *testing.T, addr string, jobs []job) *prometheus {
	dir, settings := t.TempDir(), "global: {scrape_interval: 2s}\nscrape_configs:\n"
	for _, j := range jobs {
		settings += fmt.Sprintf("  - {job_name: %s, metrics_path: %s, static_configs: [{targets: ['%s'], labels: {namespace: %[1]s}}]}\n",
			j.name, j.path, strings.Join(j.targets, "','"))
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(settings), 0o600))
	cmd := exec.CommandContext(t.Context(), program(t, "STOWMQ_PARITY_PROMETHEUS", "prometheus"), "--log.level=warn",
		"--config.file="+filepath.Join(dir, "prometheus.yml"), "--storage.tsdb.path="+dir, "--web.listen-address="+addr)
	cmd.Stderr = t.Output()
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // it has been killed
	p := &prometheus{t: t, url: "http://" + addr}
	require.Eventually(t, func() bool {
		response, err := client.Get(p.url + "/-/ready") //nolint:noctx // The client has a timeout.
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}, patience, 100*time.Millisecond)
	return p
}

// query returns the values that are numbers.
func (p *prometheus) query(expression string) (values []float64) {
	answer := fetch(p.t, http.MethodGet, p.url+"/api/v1/query?query="+url.QueryEscape(expression), "")
	require.Equal(p.t, http.StatusOK, answer.status, "%s: %s", expression, answer.body)
	var body struct {
		Data struct {
			Result []struct{ Value [2]json.RawMessage }
		}
	}
	require.NoError(p.t, json.Unmarshal(answer.body, &body))
	for _, result := range body.Data.Result {
		value, err := strconv.ParseFloat(strings.Trim(string(result.Value[1]), `"`), 64)
		require.NoError(p.t, err)
		if !math.IsNaN(value) {
			values = append(values, value)
		}
	}
	return values
}

// await keeps the traffic going until the answers to a panel's queries are good.
func (p *prometheus) await(j job, panel panel, isGood func(answers [][]float64) bool) {
	// Grafana offers the values of the identity's labels, and the first is chosen.
	variables := strings.NewReplacer(
		"$rabbitmq_cluster", j.identity["rabbitmq_cluster"], "$endpoint", j.identity["rabbitmq_endpoint"], "$namespace", j.name,
		"$instance", strings.Join(j.targets, "|"), "$__rate_interval", "1m", "$__range", "10m")
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Second) {
		var answers [][]float64
		for _, target := range panel.Targets {
			answers = append(answers, p.query(variables.Replace(target.Expr)))
		}
		if isGood(answers) {
			return
		}
		require.True(p.t, time.Now().Before(deadline), "%s: the panel %q has %v", j.name, panel.Title, answers)
		for _, step := range p.traffic {
			step()
		}
	}
}

// TestPromtool has promtool, from the PATH or STOWMQ_PARITY_PROMTOOL, check every page, and check and test the alert rules.
func TestPromtool(t *testing.T) {
	promtool := program(t, "STOWMQ_PARITY_PROMTOOL", "promtool")
	for verb, file := range map[string]string{"check": "alerts.yml", "test": "alerts_test.yml"} {
		output, err := exec.CommandContext(t.Context(), promtool, verb, "rules", "../../../deploy/monitoring/"+file).CombinedOutput()
		require.NoError(t, err, "%s", output)
	}

	addrs := proc.FixedAddrs(t, 2)
	b, port := proc.Start(t, clusterOptions(t, 0, addrs[:1], addrs[1])), "http://"+addrs[1]
	lightTraffic(t, b.URL)()
	for _, page := range []string{
		b.HTTPURL + "/metrics", port + "/metrics", port + "/metrics/per-object", port + "/metrics/memory-breakdown",
		port + "/metrics/detailed?family=" + strings.Join(detailedFamilies, "&family="),
	} {
		cmd := exec.CommandContext(t.Context(), promtool, "check", "metrics")
		cmd.Stdin = bytes.NewReader(fetch(t, http.MethodGet, page, "").body)
		output, err := cmd.CombinedOutput()
		require.True(t, err == nil || len(output) > 0, "%s: %v", page, err)
		for line := range strings.Lines(string(output)) {
			// It dislikes the endings of some names that are RabbitMQ's.
			require.Regexp(t, `^rabbitmq_\w+ .*"_(total|count)" suffix\n$`, line, page)
		}
	}
}

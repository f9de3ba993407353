package config

const (
	metricsPort    = "15692"
	metricsTLSPort = "15691"
	// defaultMetricsPath is where the HTTP listeners have the metrics, whatever Metrics.Path is.
	defaultMetricsPath = "/metrics"
)

// Metrics are the settings of RabbitMQ's Prometheus plugin.
type Metrics struct {
	// Addrs and TLSAddrs serve the metrics and nothing else.
	Addrs, TLSAddrs []string
	TLS             TLS
	// Path is where those listeners have the metrics. It has no final slash, so
	// it is empty for the root.
	Path string
	// PerObject makes a plain scrape describe each queue, connection and channel.
	PerObject bool
	// NeedsLogin keeps the metrics to users who may monitor, on every listener.
	NeedsLogin bool
}

func (l *loader) readMetrics() {
	m := &l.cfg.Metrics
	l.renameMetricsListener()
	l.readSingleAddress(&m.Addrs, "listeners.metrics", "prometheus.tcp", metricsPort)
	secure := l.readSingleAddress(&m.TLSAddrs, "listeners.metrics_tls", "prometheus.ssl", metricsTLSPort)
	l.readTLS(&m.TLS, "prometheus.ssl")
	if !secure.given() && m.TLS.hasKeyPair() {
		m.TLSAddrs = []string{":" + metricsTLSPort}
	}
	if len(m.TLSAddrs) > 0 && !m.TLS.hasKeyPair() {
		l.fail(secure, "a TLS listener needs prometheus.ssl.certfile and prometheus.ssl.keyfile")
	}
	l.readURLPath(&m.Path, "prometheus.path")
	set(l, &m.PerObject, boolean, "prometheus.return_per_object_metrics")
	set(l, &m.NeedsLogin, boolean, "prometheus.authentication.enabled")
}

// renameMetricsListener maps prometheus.tcp.listener, which is an address or
// none, to the list that says the same.
func (l *loader) renameMetricsListener() {
	for i, s := range l.pending {
		if s.Key == "prometheus.tcp.listener" {
			l.pending[i].Key = "listeners.metrics"
		}
	}
}

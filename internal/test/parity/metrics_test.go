//go:build parity

package parity

import (
	"bytes"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

// detailedFamilies are all that RabbitMQ's detailed page can be asked for.
var detailedFamilies = strings.Fields(`connection_churn_metrics node_coarse_metrics node_metrics node_persister_metrics
	auth_attempt_metrics auth_attempt_detailed_metrics queue_coarse_metrics queue_consumer_count queue_metrics
	queue_delivery_metrics queue_exchange_metrics exchange_metrics channel_metrics channel_exchange_metrics
	channel_process_metrics channel_queue_metrics channel_queue_exchange_metrics connection_coarse_metrics connection_metrics
	stream_consumer_metrics ra_metrics vhost_status exchange_bindings exchange_names`)

// A report reads "PAGE: FAMILY WHAT". The detailed page's prefix is left out, so that one row serves all pages.
var acceptedMetrics = []accepted{
	{"StowMQ does not run on Erlang", []string{
		"*: erlang_vm_* is missing",
		"*: rabbitmq_erlang_{gc_reclaimed_bytes_total,gc_runs_total,net_ticktime_seconds,processes_limit,processes_used} is missing",
		"*: rabbitmq_erlang_scheduler_{context_switches_total,run_queue} is missing",
		"*: rabbitmq_{queue,channel,connection}_process_reductions_total is missing",
		"*: rabbitmq_build_info lacks the label {erlang,prometheus_client,prometheus_plugin}_version",
		"*: rabbitmq_memory_{atom_table,code_module,other_ets_table,quorum_queue_ets_table,modern_metadata_store_ets_table}_bytes is missing",
	}},
	{"The release of StowMQ is given as RabbitMQ gives that of a product built on it", []string{
		"*: rabbitmq_build_info adds the label product_{name,version}",
	}},
	{"Go has one heap, so these parts are not measured, and lie in other_system", []string{
		"*: rabbitmq_memory_client_connection_{reader,writer,channel,other}_bytes is missing",
		"*: rabbitmq_memory_{classic_metadata_store,modern_metadata_store,management_stats_db,metrics,message_index,plugin}_bytes is missing",
		"*: rabbitmq_memory_quorum_queue_dlx_erlang_process_bytes is missing",
	}},
	{"Streams have no processes, and their segments show only on a node that serves one", []string{
		"*: rabbitmq_stream_segments is missing",
		"*: rabbitmq_memory_{stream,stream_coordinator,stream_replica_reader}_erlang_process_bytes is missing",
	}},
	{"Traffic is counted for each queue and exchange, and not for each channel too; the sums are the same", []string{
		"*: rabbitmq_channel_get_{total,ack_total,empty_total} lacks the label channel",
		"*: rabbitmq_channel_messages_{acked,delivered,delivered_ack,redelivered,published,unroutable_dropped,unroutable_returned}_total lacks the label channel",
		"*: rabbitmq_queue_messages_published_total lacks the label channel",
	}},
	{"One confirm covers publishes to any exchanges, so confirms are counted for each channel and for the node", []string{
		"*: rabbitmq_channel_messages_confirmed_total {lacks the label vhost,lacks the label exchange,sum is *}",
		"/metrics/{per-object,detailed*}: rabbitmq_exchange_messages_confirmed_total is missing",
	}},
	{"A queue knows which of its ready messages are persistent, but not which of the unacknowledged ones", []string{
		"*: rabbitmq_queue_messages_{persistent,persistent_bytes} sum is *",
	}},
	{"All queues share one log and one cache, which the stowmq_store families describe", []string{
		"*: rabbitmq_queue_messages_{ram,ram_bytes,ready_ram,unacked_ram,paged_out,paged_out_bytes} is missing",
		"*: rabbitmq_queue_disk_{reads,writes}_total is missing",
		"*: rabbitmq_{msg_store_read,msg_store_write,queue_index_read_ops,queue_index_write_ops,schema_db_disk_tx,schema_db_ram_tx}_total is missing",
		"*: rabbitmq_raft_{batches,bytes_written,entries,max_num_segments,mem_tables,num_segments,open_segments,segments,wal_files,writes} is missing",
		"*: rabbitmq_raft_{read_cache,read_closed_mem_tbl,read_mem_table,read_ops,read_segment,write_ops,write_resends} is missing",
	}},
	{"These count the inner steps of RabbitMQ's Raft library, and its dashboard uses none of them", []string{
		"*: rabbitmq_raft_aer_{received_follower,received_follower_empty,replies_fail,replies_success} is missing",
		"*: rabbitmq_raft_{checkpoint_bytes_written,checkpoint_index,checkpoints,checkpoints_promoted,checkpoints_written,release_cursors} is missing",
		"*: rabbitmq_raft_{aux_commands,command_flushes,commands,invalid_reply_mode_commands,consistent_queries,local_queries,last_index} is missing",
		"*: rabbitmq_raft_{elections,pre_vote_elections,fetch_term,term_and_voted_for_updates,effective_machine_version,forced_gcs} is missing",
		"*: rabbitmq_raft_{dropped_sends,msgs_sent,rpcs_sent,send_msg_effects_sent,reserved_1,reserved_2} is missing",
		"*: rabbitmq_raft_{snapshot_bytes_written,snapshot_installed,snapshots_sent,snapshots_written} is missing",
	}},
	{"Of the disk's work, only syncs and the bytes written are counted", []string{
		"*: rabbitmq_io_{read_bytes,read_ops,read_time_seconds,reopen_ops,seek_ops,seek_time_seconds,write_ops,write_time_seconds}_total is missing",
	}},
	{"A connection counts bytes, and not packets", []string{
		"*: rabbitmq_connection_{incoming_packets_total,outgoing_packets_total,pending_packets} is missing",
	}},
	{"There is no such alarm: stowmq_connections_limit keeps connections within the descriptors", []string{
		"*: rabbitmq_alarms_file_descriptor_limit is missing",
	}},
	{"A dead letter is counted once, when it has reached its queue; stowmq_queue_dead_letters_held has those that wait", []string{
		"*: rabbitmq_global_messages_dead_lettered_confirmed_total is missing",
	}},
	{"Prometheus measures its scrapes itself", []string{"*: telemetry_scrape_{duration_seconds,size_bytes} is missing"}},
	{"HEAD has the status of GET", []string{"HEAD /metrics: status is 200, not 204"}},
}

// TestMetrics compares the first node of two, since only a queue with several members has a Raft group.
func TestMetrics(t *testing.T) {
	addrs := proc.FixedAddrs(t, 4)
	proc.New(t, clusterOptions(t, 1, addrs[:2], addrs[3])).Launch()
	startPair(t, clusterOptions(t, 0, addrs[:2], addrs[2]))
	rabbitURL, stowURL := strings.TrimSuffix(setting(t, "STOWMQ_PARITY_METRICS_URL"), "/"), "http://"+addrs[2]
	d := expectDifferences(t, acceptedMetrics)
	awaitChannelMetrics(t, rabbitURL)

	pages := []string{"/metrics", "/metrics/per-object", "/metrics/memory-breakdown", "/metrics/detailed"}
	for _, name := range detailedFamilies {
		pages = append(pages, "/metrics/detailed?family="+name)
	}
	for _, page := range pages {
		compareFamilies(d, page, scrape(t, rabbitURL+page), scrape(t, stowURL+page))
	}
	for _, page := range []string{"/metrics/per-object", "/metrics/detailed?family=exchange_bindings&family=exchange_names&family=vhost_status"} {
		compareSums(d, page, scrape(t, rabbitURL+page), scrape(t, stowURL+page))
	}
	for _, name := range []string{vhost, emptyVHost, "missing"} {
		page := "/metrics/detailed?family=queue_coarse_metrics&family=queue_delivery_metrics&family=exchange_metrics&family=unknown&vhost=" + name
		d.compare(page, "the list of vhosts", vhostsIn(scrape(t, rabbitURL+page)), vhostsIn(scrape(t, stowURL+page)))
	}
	for _, request := range []string{"GET /metrics/", "GET /metrics/default", "HEAD /metrics", "GET /metrics/other", "GET /", "GET /api/overview", "POST /metrics"} {
		method, path, _ := strings.Cut(request, " ")
		d.compare(request, "status", fetch(t, method, rabbitURL+path, "").status, fetch(t, method, stowURL+path, "").status)
	}
}

// awaitChannelMetrics waits for what RabbitMQ's channels report only every few seconds.
func awaitChannelMetrics(t *testing.T, address string) {
	require.Eventually(t, func() bool {
		return bytes.Contains(fetch(t, http.MethodGet, address+"/metrics/per-object", "").body, []byte("\nrabbitmq_channel_consumers{"))
	}, patience, time.Second)
}

type family struct {
	kind   string
	series []series
}

type series struct {
	labels map[string]string
	value  float64
}

// scrape returns the families that have samples.
func scrape(t *testing.T, address string) map[string]family {
	t.Helper()
	answer := fetch(t, http.MethodGet, address, "")
	require.Equal(t, http.StatusOK, answer.status, address)
	parser := expfmt.NewTextParser(model.LegacyValidation)
	parsed, err := parser.TextToMetricFamilies(bytes.NewReader(answer.body))
	require.NoError(t, err, address)
	families := make(map[string]family)
	for name, from := range parsed {
		f := family{kind: strings.ToLower(from.GetType().String())}
		for _, m := range from.GetMetric() {
			s := series{make(map[string]string), m.GetGauge().GetValue() + m.GetCounter().GetValue() + m.GetUntyped().GetValue()}
			for _, label := range m.GetLabel() {
				s.labels[label.GetName()] = label.GetValue()
			}
			f.series = append(f.series, s)
		}
		families[name] = f
	}
	return families
}

func (f family) labelKeys() map[string]bool {
	keys := make(map[string]bool)
	for _, s := range f.series {
		for key := range s.labels {
			keys[key] = true
		}
	}
	return keys
}

// compareFamilies ignores the families that only StowMQ has.
func compareFamilies(d *differences, page string, rabbit, stow map[string]family) {
	for _, name := range slices.Sorted(maps.Keys(rabbit)) {
		short := strings.Replace(name, "rabbitmq_detailed_", "rabbitmq_", 1)
		own, isServed := stow[name]
		if !isServed {
			d.report(page, "%s is missing", short)
			continue
		}
		d.compare(page, short+" type", rabbit[name].kind, own.kind)
		there, here := rabbit[name].labelKeys(), own.labelKeys()
		for key := range there {
			if !here[key] {
				d.report(page, "%s lacks the label %s", short, key)
			}
		}
		for key := range here {
			if !there[key] {
				d.report(page, "%s adds the label %s", short, key)
			}
		}
	}
}

// sums adds up the series of the suite's vhost by queue and exchange, and leaves out sums of 0.
func (f family) sums() map[string]float64 {
	sums := make(map[string]float64)
	for _, s := range f.series {
		if s.value != 0 && (s.labels["vhost"] == vhost || s.labels["queue_vhost"] == vhost) {
			sums[s.labels["exchange"]+">"+s.labels["queue"]] += s.value
		}
	}
	return sums
}

// varies matches the families whose values depend on timing, or on how a broker is built.
var varies = regexp.MustCompile(`_raft_|_(memory_bytes|timestamp|capacity|utilisation)$`)

// compareSums checks that the same traffic gives a dashboard the same figures.
func compareSums(d *differences, page string, rabbit, stow map[string]family) {
	for _, name := range slices.Sorted(maps.Keys(rabbit)) {
		if own, isServed := stow[name]; isServed && !varies.MatchString(name) {
			d.compare(page, name+" sum", rabbit[name].sums(), own.sums())
		}
	}
}

func vhostsIn(families map[string]family) []string {
	names := make(map[string]bool)
	for _, f := range families {
		for _, s := range f.series {
			names[s.labels["vhost"]] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

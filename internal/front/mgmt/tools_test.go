package mgmt_test

import (
	"encoding/json"
	"math"
	"net/url"
	"regexp"
	"strings"
	"testing"
)

// What well-known tools require, by their source. Each line is a path, a type and
// the members that must have it. A member in a list must be in all its rows, and the list may not be empty.
var requiredByTools = map[string]string{
	"NServiceBus 10 and 11": `
		overview                          version rabbitmq_version
		overview                          bool    disable_stats
		feature-flags                     string  name state
		queues/%2F/safe                   string  name type policy
		queues/%2F/safe                   object  arguments effective_policy_definition
		queues/%2F/safe                   u32     delivery_limit effective_policy_definition.delivery-limit messages message_stats.ack
		queues/%2F/?page=1&page_size=500  u32     page page_count items.messages
		queues/%2F/safe/bindings          string  source destination destination_type routing_key properties_key`,
	"Telegraf": `
		overview           u64    message_stats.publish message_stats.deliver_get queue_totals.messages object_totals.queues
		overview           string listeners.protocol
		nodes              u64    disk_free disk_free_limit fd_total fd_used mem_limit mem_used proc_total proc_used run_queue sockets_total sockets_used uptime gc_num gc_bytes_reclaimed io_write_bytes
		nodes              number gc_num_details.rate io_write_bytes_details.rate
		nodes              bool   running mem_alarm disk_free_alarm
		nodes/NODE/memory  u64    memory.total.rss memory.binary memory.queue_procs memory.other_system
		queues             u64    memory consumers message_bytes message_bytes_ram message_stats.publish head_message_timestamp`,
	"rabbitmqadmin 2": `
		overview                string cluster_name node erlang_version erlang_full_version product_name product_version listeners.node listeners.ip_address
		overview                object cluster_tags node_tags
		overview                u32    statistics_db_event_queue churn_rates.queue_declared listeners.port
		nodes                   u32    uptime run_queue processors fd_total proc_total
		nodes                   u64    mem_limit disk_free_limit
		nodes                   string name os_pid rates_mode enabled_plugins applications.name applications.description applications.version
		nodes                   bool   mem_alarm disk_free_alarm being_drained
		nodes/NODE/memory       string memory.strategy
		nodes/NODE/memory       u64    memory.total.rss memory.total.allocated memory.total.erlang memory.allocated_unused memory.reserved_unallocated
		nodes/NODE/memory       u64    memory.connection_readers memory.connection_writers memory.connection_channels memory.connection_other
		nodes/NODE/memory       u64    memory.queue_procs memory.quorum_queue_procs memory.stream_queue_procs memory.stream_queue_replica_reader_procs memory.stream_queue_coordinator_procs
		nodes/NODE/memory       u64    memory.plugins memory.metadata_store memory.other_proc memory.metrics memory.mgmt_db memory.mnesia memory.quorum_ets
		nodes/NODE/memory       u64    memory.metadata_store_ets memory.other_ets memory.binary memory.msg_index memory.code memory.atom memory.other_system
		auth/attempts/NODE      u64    auth_attempts auth_attempts_failed auth_attempts_succeeded
		feature-flags           string name state desc doc_url stability provided_by
		connections             string name node protocol user
		connections             object client_properties
		channels                u32    number consumer_count prefetch_count messages_unacknowledged messages_unconfirmed connection_details.peer_port
		consumers               u64    prefetch_count consumer_timeout channel_details.number channel_details.peer_port
		consumers               object arguments
		queues/detailed         bool   durable auto_delete exclusive
		queues/detailed         object arguments
		exchanges               object arguments
		bindings                object arguments
		users                   string name tags password_hash
		policies                string name vhost pattern apply-to
		definitions             string users.password_hash vhosts.name queues.vhost policies.apply-to`,
	"Datadog and Zabbix": `
		overview                version management_version
		nodes/NODE?memory=true  u64     fd_used disk_free mem_used mem_limit run_queue sockets_used sockets_total uptime memory.binary
		queues                  number  consumer_utilisation messages_details.rate message_stats.redeliver_details.rate
		aliveness-test/%2F      string  status`,
	"KEDA": `
		queues/%2F?page=1&use_regex=true&pagination=false&name=%5Esa&page_size=100  u64     page_count items.messages items.messages_ready
		queues/%2F/safe                                                             number  message_stats.publish_details.rate message_stats.deliver_get_details.rate`,
}

var threeNumbers = regexp.MustCompile(`^\d+\.\d+\.\d+$`)

func hasType(value any, kind string) bool {
	switch value := value.(type) {
	case bool:
		return kind == "bool"
	case string:
		return kind == "string" || kind == "version" && threeNumbers.MatchString(value)
	case float64:
		isWhole := value >= 0 && value == math.Trunc(value)
		return kind == "number" || isWhole && (kind == "u64" || kind == "u32" && value <= math.MaxUint32)
	case map[string]any:
		return kind == "object"
	}
	return false
}

// valuesAt follows a dotted path into all rows of the lists on its way. What is absent yields nil.
func valuesAt(value any, path string) (found []any) {
	if rows, isList := value.([]any); isList && len(rows) > 0 {
		for _, row := range rows {
			found = append(found, valuesAt(row, path)...)
		}
		return found
	}
	if path == "" {
		return []any{value}
	}
	name, rest, _ := strings.Cut(path, ".")
	object, _ := value.(map[string]any)
	return valuesAt(object[name], rest)
}

func TestToolsFindWhatTheyRequire(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	client := r.dial()
	client.DurableQueue("safe", quorum)
	r.want(201, "PUT policies/%2F/nsb.safe.delivery-limit", `{"pattern":"^safe$","apply-to":"quorum_queues","definition":{"delivery-limit":100000},"priority":0}`)
	r.NoError(client.Qos(1, 0, false))
	client.Subscribe("safe", "tag", nil)
	for range 2 {
		r.want(200, "POST exchanges/%2F/amq.default/publish", stamped("safe", "7"))
	}
	r.awaitBody("queues", `"head_message_timestamp":7`)

	for tool, lines := range requiredByTools {
		for line := range strings.Lines(strings.TrimSpace(lines)) {
			words := strings.Fields(line)
			path, kind := strings.ReplaceAll(words[0], "NODE", url.PathEscape(r.broker.Config.NodeName)), words[1]
			var body any
			r.NoError(json.Unmarshal([]byte(r.want(200, "GET "+path, "").body), &body))
			for _, member := range words[2:] {
				for _, value := range valuesAt(body, member) {
					r.True(hasType(value, kind), "%s needs %s of %s as %s, and it is %#v", tool, member, path, kind, value)
				}
			}
		}
	}
}

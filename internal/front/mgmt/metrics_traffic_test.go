package mgmt_test

import (
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func TestMetricsCountEachQueuesTraffic(t *testing.T) {
	t.Parallel()
	r := newRig(t, withPrometheusPort)
	c, scraper := r.dial(), r.atPrometheusPort()
	c.DurableExchange("both", "fanout", nil)
	c.DurableQueue("dead", nil)
	c.Bind(c.DurableQueue("a", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}), "", "both")
	c.Bind(c.DurableQueue("b", quorum), "", "both")
	c.DurableQueue("b", quorum)
	c.Send("both", "", "1", "2", "3", "4", "5")
	c.Send("", "a", strings.Repeat("6", 101))
	c.Offer("amq.direct", "lost", false, amqp.Publishing{}, amqp.Publishing{})
	c.Offer("amq.direct", "lost", true, amqp.Publishing{})

	c.Must(c.Take("a").Reject(false))
	c.Must(c.Take("a").Reject(true))
	c.Must(c.Take("a").Ack(false))
	r.Len(c.Drain("a"), 4)
	c.Must(c.Receive(c.Subscribe("b", "", nil), "1", "2", "3", "4", "5")[3].Ack(true))
	c.AwaitDepth("dead", 1)
	_, err := c.Consume("dead", "", true, false, false, false, nil)
	c.Must(err)

	const a, b, dead = " vhost=/ queue=a", " vhost=/ queue=b", " vhost=/ queue=dead"
	ofQueues := samples{
		"rabbitmq_queue_get_ack_total" + a: 3, "rabbitmq_queue_get_total" + a: 4, "rabbitmq_queue_get_empty_total" + a: 1,
		"rabbitmq_queue_messages_redelivered_total" + a: 1, "rabbitmq_queue_messages_acked_total" + a: 1,
		"rabbitmq_queue_messages_delivered_ack_total" + b: 5, "rabbitmq_queue_messages_acked_total" + b: 4,
		"rabbitmq_queue_messages_delivered_total" + dead: 1, "rabbitmq_queue_messages_acked_total" + dead: 0,
	}
	scraper.awaitSamples("/metrics/per-object", ofQueues)
	r.awaitSamples("/metrics", ofQueues)
	r.awaitSamples("/metrics", samples{
		"rabbitmq_queue_messages_published_total" + a: 6, "rabbitmq_queue_messages_published_total" + b: 5,
		"rabbitmq_queue_messages_published_total" + dead: 0, "rabbitmq_global_messages_routed_total": 6,
	})
	scraper.awaitSamples("/metrics/per-object", samples{
		"rabbitmq_queue_exchange_messages_published_total vhost=/ exchange=both queue=a":       5,
		"rabbitmq_queue_exchange_messages_published_total vhost=/ exchange= queue=a":           1,
		"rabbitmq_exchange_messages_published_total vhost=/ exchange=both":                     5,
		"rabbitmq_exchange_messages_unroutable_dropped_total vhost=/ exchange=amq.direct":      2,
		"rabbitmq_exchange_messages_unroutable_returned_total vhost=/ exchange=amq.direct":     1,
		"rabbitmq_queue_info vhost=/ queue=b queue_type=rabbit_quorum_queue membership=leader": 1,
	})

	const protocol = " protocol=amqp091"
	ofNode := samples{
		"rabbitmq_queue_messages_published_total": 11, "rabbitmq_queue_messages_acked_total": 5,
		"rabbitmq_global_messages_routed_total" + protocol: 11, "rabbitmq_global_messages_received_confirm_total" + protocol: 9,
		"rabbitmq_global_messages_delivered_total" + protocol + " queue_type=rabbit_classic_queue":                                8,
		"rabbitmq_global_messages_delivered_total" + protocol + " queue_type=rabbit_quorum_queue":                                 5,
		"rabbitmq_global_messages_dead_lettered_rejected_total queue_type=rabbit_classic_queue dead_letter_strategy=at_most_once": 1,
		"rabbitmq_message_size_bytes" + protocol:                                                                                  106, "rabbitmq_queues_declared_total": 4, "rabbitmq_queues_created_total": 3,
	}
	scraper.awaitSamples("/metrics", ofNode)
	scraper.awaitSamples("/metrics", samples{"rabbitmq_global_publishers" + protocol: 1, "rabbitmq_global_consumers" + protocol: 2, "rabbitmq_channel_messages_unacked": 1})
	r.Contains(scraper.want(200, "GET /metrics", "").body, `le="100.0"} 8`+"\n"+`rabbitmq_message_size_bytes_bucket{protocol="amqp091",le="1000.0"} 9`)

	// The node's counters outlive the objects that they have counted for.
	received := scraper.scrape("/metrics")["rabbitmq_connection_incoming_bytes_total"]
	r.Positive(received)
	c.Must(c.Conn.Close())
	r.want(204, "DELETE queues/%2F/a", "")
	r.want(204, "DELETE queues/%2F/b", "")
	scraper.awaitSamples("/metrics", samples{"rabbitmq_global_publishers" + protocol: 0, "rabbitmq_global_consumers" + protocol: 0, "rabbitmq_queues_deleted_total": 2})
	scraper.awaitSamples("/metrics", ofNode)
	r.GreaterOrEqual(scraper.scrape("/metrics")["rabbitmq_connection_incoming_bytes_total"], received)
}

// A transaction is one batch, whatever the network does, so this is certain to mix routes in one.
func TestMetricsTellTheRoutesOfOneBatchApart(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	c.DurableQueue("a", nil)
	c.DurableQueue("b", nil)
	c.Must(c.Tx())
	kept := samples{}
	for i := range 40 {
		exchange := c.DurableExchange("x"+strconv.Itoa(i), "fanout", nil)
		c.Bind("a", "", exchange)
		c.Post(exchange, "", "1", "2", "3")
		c.Post("", "b", "1", "2")
		c.Post(exchange, "", "4")
		kept["rabbitmq_queue_exchange_messages_published_total vhost=/ exchange="+exchange+" queue=a"] = 4
	}
	c.Must(c.TxCommit())
	r.awaitSamples("/metrics/per-object", kept)

	c.Must(c.ExchangeDelete("x0", false, false))
	r.NotContains(r.want(200, "GET /metrics/per-object", "").body, `exchange="x0"`)
	r.awaitSamples("/metrics", samples{
		"rabbitmq_queue_messages_published_total vhost=/ queue=a": 160, "rabbitmq_queue_messages_published_total vhost=/ queue=b": 80,
	})
}

func TestMetricsOfAClusterCountOnceAndOutliveALeader(t *testing.T) {
	t.Parallel()
	c, rigs := startCluster(t, func(s *server.Server) { s.Config.Metrics.PerObject = true }, withPrometheusPort)
	var nodes []*rig
	for _, r := range rigs {
		nodes = append(nodes, r.atPrometheusPort())
	}
	home := rigs[0].dial()
	home.DurableQueue("plain", nil)
	home.DurableQueue("safe", quorum)
	home.DurableExchange("history", "x-recent-history", nil)
	home.Bind("plain", "", "history")
	c.AwaitMembers("safe", c.Nodes...)
	want := samples{"rabbitmq_queues_created_total": 2, "rabbitmq_queues": 2}
	for _, r := range rigs {
		r.dial().Send("history", "", "h")
	}
	home.Expect("plain", "h", "h", "h")
	want["rabbitmq_queue_exchange_messages_published_total vhost=/ exchange=history queue=plain"] = 3
	for _, name := range []string{"plain", "safe"} {
		for _, r := range rigs {
			r.dial().Send("", name, "m")
		}
		reader := rigs[2].dial()
		reader.Must(reader.Receive(reader.Subscribe(name, "", nil), "m", "m", "m")[2].Ack(true))
		reader.Must(reader.Close())
		want["rabbitmq_queue_exchange_messages_published_total vhost=/ exchange= queue="+name] = 3
		want["rabbitmq_queue_messages_delivered_ack_total vhost=/ queue="+name] = 3
		want["rabbitmq_queue_messages_acked_total vhost=/ queue="+name] = 3
	}
	const info = "rabbitmq_queue_info vhost=/ queue=safe queue_type=rabbit_quorum_queue membership="
	want[info+"leader"], want[info+"follower"] = 1, 2
	awaitSums(nodes, "/metrics", want)

	const safe = " vhost=/ queue=safe"
	r, leader := rigs[0], c.Leader("safe")
	before := nodes[1].scrape("/metrics")
	r.Positive(before["rabbitmq_raft_commit_index"+safe])
	r.Positive(before["rabbitmq_raft_last_written_index"+safe])
	r.asOperator().want(204, "POST stowmq/nodes/"+leader.Name+"/drain", "")
	r.True(amqptest.Eventually(func() bool {
		return nodes[1].scrape("/metrics")["rabbitmq_raft_term"+safe] > before["rabbitmq_raft_term"+safe]
	}), "the queue has another leader")
	awaitSums(nodes, "/metrics", want)

	rigs[1].want(204, "DELETE queues/%2F/safe", "")
	awaitSums(nodes, "/metrics", samples{"rabbitmq_queues_deleted_total": 1, "rabbitmq_queues": 1})
}

package mgmt_test

import (
	"net/url"
	"testing"
)

func stamped(key, timestamp string) string {
	return `{"routing_key":"` + key + `","payload":"m","payload_encoding":"string","properties":{"delivery_mode":2,"timestamp":` + timestamp + `}}`
}

func TestHeadTimestampFollowsTheHead(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const head = "queues/%2F/q?columns=head_message_timestamp"
	r.want(201, "PUT queues/%2F/q", `{"durable":true}`)
	r.wantJSON(head, `{"head_message_timestamp":null}`)
	for _, timestamp := range []string{"20", "null", "10"} {
		r.want(200, "POST exchanges/%2F/amq.default/publish", stamped("q", timestamp))
	}
	r.restart()
	for _, timestamp := range []string{"20", "null", "10"} {
		r.awaitBody(head, ":"+timestamp+"}")
		r.want(200, "POST queues/%2F/q/get", take("1", "ack_requeue_false"))
	}
	r.wantJSON(head, `{"head_message_timestamp":null}`)
	r.wantJSON("queues/%2F/q?columns=message_stats.get,message_stats.get_no_ack", `{"message_stats":{"get":0,"get_no_ack":3}}`)
}

func TestMemoryBreakdownAddsUp(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	client := r.dial()
	client.Send("", client.DurableQueue("q", nil), "m")
	answer := r.want(200, "GET nodes/"+url.PathEscape(r.broker.Config.NodeName)+"/memory", "")
	memory, sum := decode[struct{ Memory map[string]any }](r, answer).Memory, 0.0
	for _, part := range memory {
		bytes, _ := part.(float64)
		sum += bytes
	}
	total := memory["total"].(map[string]any)
	r.Equal(max(total["allocated"].(float64), total["rss"].(float64)), sum)
	r.Positive(memory["queue_procs"])
	r.Zero(memory["quorum_queue_procs"])
}

func TestLoginsAreCountedFromTheirReset(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	attempts := "auth/attempts/" + url.PathEscape(r.broker.Config.NodeName)
	r.True(r.canConnect(""))
	r.want(204, "DELETE "+attempts, "")
	r.False(r.as("stranger").canConnect(""))
	r.as("stranger").want(401, "GET whoami", "")
	r.wantJSON(attempts, `[
		{"protocol":"amqp091","auth_attempts":1,"auth_attempts_failed":1,"auth_attempts_succeeded":0},
		{"protocol":"http","auth_attempts":2,"auth_attempts_failed":1,"auth_attempts_succeeded":1}]`)
}

func TestProbesNeedNoLogin(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	probe := r.as("")
	for _, check := range []string{"is-in-service", "ready-to-serve-clients", "below-node-connection-limit", "reached-target-cluster-size"} {
		probe.want(200, "GET health/checks/"+check, "")
	}
	probe.want(401, "GET health/checks/alarms", "")
	r.asOperator().want(204, "POST stowmq/listeners/suspend", "")
	probe.want(503, "GET health/checks/ready-to-serve-clients", "")
	r.want(503, "GET health/checks/protocol-listener/amqp", "")
}

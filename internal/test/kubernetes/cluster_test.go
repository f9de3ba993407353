//go:build helm

package kubernetes_test

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

var quorum = amqp.Table{"x-queue-type": "quorum"}

// foundingTime is longer than a node leaves the founding of a cluster to another.
const foundingTime = 4 * time.Second

func install(t *testing.T, values string) *kubelet {
	t.Helper()
	k := newKubelet(t)
	k.apply(values)
	pods := k.pods[:k.statefulSet().Spec.Replicas]
	k.create(pods...)
	k.awaitReady(pods...)
	return k
}

func (k *kubelet) dial(p *pod) *amqptest.Client { return amqptest.Dial(k.t, k.url(p)) }

// awaitCopies waits until each queue is on all three nodes.
func (k *kubelet) awaitCopies() {
	k.t.Helper()
	for _, p := range k.pods {
		out, err := k.ctl(p, "await_online_quorum_plus_one")
		k.NoError(err, out)
	}
}

// awaitWaiting waits until a pod says that it waits for another.
func (k *kubelet) awaitWaiting(p, other *pod) {
	k.t.Helper()
	k.await(p.name+" waits for "+other.name, func() bool {
		time.Sleep(20 * time.Millisecond)
		_, page := get(p.addr("metrics"), "/metrics")
		return strings.Contains(page, `stowmq_cluster_waiting_for{peer="`+other.name+`"} 1`)
	})
	k.True(p.passes(p.Liveness))
	k.False(p.passes(p.Readiness))
}

func TestARollingRestartLosesNothingConfirmed(t *testing.T) {
	t.Parallel()
	k := install(t, "")
	k.dial(k.pods[0]).DurableQueue("orders", quorum)
	tr := k.startTraffic("orders")
	k.awaitConfirms(tr)

	const changed = "{configuration: heartbeat = 17, metrics: {podMonitor: {enabled: true}}}"
	before := k.statefulSet().Spec.Template
	k.apply(changed)
	k.NotEqual(before, k.statefulSet().Spec.Template, "a new configuration begins a rollout")
	k.rollOut()
	k.awaitConfirms(tr)
	tr.stop()

	client, stored := k.dial(k.pods[1]), make(map[string]int)
	depth := client.Depth("orders")
	deliveries := client.Subscribe("orders", "check", nil)
	for range depth {
		d := amqptest.Next(t, deliveries)
		stored[string(d.Body)]++
		k.NoError(d.Ack(false))
	}
	for _, body := range tr.confirmed {
		k.Equal(1, stored[body], "copies of message %s", body)
	}
	k.Empty(tr.nacked)
	t.Logf("%d of %d publishes were confirmed", len(tr.confirmed), tr.sent.Load())

	annotations := k.statefulSet().Spec.Template.Metadata.Annotations
	monitored := k.manifest.find("PodMonitor", name).Spec.PodMetricsEndpoints[0]
	port, err := strconv.Atoi(annotations["prometheus.io/port"])
	k.NoError(err)
	for _, p := range k.pods {
		for _, target := range [][2]string{{p.addrs[port], annotations["prometheus.io/path"]}, {p.addr(monitored.Port), monitored.Path}} {
			status, page := get(target[0], target[1])
			k.Equal(http.StatusOK, status)
			k.Contains(page, "\nstowmq_cluster_nodes_up 3\n")
			k.Contains(page, `rabbitmq_cluster="`+name+`"`)
		}
		out, err := k.ctl(p, "environment")
		k.NoError(err, out)
		k.Regexp(`heartbeat +17s`, out)
	}
}

func TestPodsComeBackInAnyOrderAndWithEmptyVolumes(t *testing.T) {
	t.Parallel()
	k := install(t, "quorumWaitSeconds: 1")
	p0, p1, p2 := k.pods[0], k.pods[1], k.pods[2]
	client := k.dial(p0)
	client.Send("", client.DurableQueue("orders", quorum), "1", "2")
	k.awaitCopies()

	k.delete(k.pods...) // the hooks of the last ones find no majority
	k.create(p2)
	k.awaitWaiting(p2, p0)
	k.create(p0, p1)
	k.awaitReady(k.pods...)
	k.Equal(2, k.dial(p1).Depth("orders"))

	k.crash(k.pods...)
	k.loseVolume(p0)
	k.create(p0)
	k.awaitWaiting(p0, p1)
	k.create(p1)
	k.awaitWaiting(p0, p2)
	k.awaitWaiting(p1, p2)
	k.create(p2)
	k.awaitReady(k.pods...)
	k.Equal(2, k.dial(p0).Depth("orders"))

	k.crash(k.pods...)
	k.loseVolume(p0)
	k.loseVolume(p1)
	k.create(k.pods...)
	k.awaitWaiting(p0, p1)
	k.awaitWaiting(p2, p0)
	out, err := k.ctl(p2, "cluster_status")
	k.NoError(err, out)
	k.Contains(out, "has yet to join")

	k.apply("{quorumWaitSeconds: 1, rescue: true}")
	k.delete(k.pods...)
	k.create(k.pods...)
	for _, command := range [][]string{{"stowmq", "backup", "-"}, {"stowmq", "force-alone", "--yes"}} {
		out, err := k.command(p2.sandbox, command...).CombinedOutput()
		k.NoError(err, "%q", out)
	}
	k.apply("quorumWaitSeconds: 1")
	k.crash(k.pods...)
	k.create(k.pods...)
	k.awaitReady(k.pods...)
	k.dial(p0).Expect("orders", "1", "2")
}

// The new pods are a majority, and are there first. The same holds if two of three volumes are lost.
func TestTwoEmptyPodsWaitForTheOneWithTheData(t *testing.T) {
	t.Parallel()
	k := install(t, "replicas: 1")
	p0, p1, p2 := k.pods[0], k.pods[1], k.pods[2]
	client := k.dial(p0)
	client.Send("", client.DurableQueue("orders", quorum), "1")
	k.rollOut()

	k.apply("replicas: 3")
	k.create(p1, p2)
	time.Sleep(foundingTime)
	k.awaitWaiting(p1, p0)
	k.awaitWaiting(p2, p0)
	k.dial(p0).Send("", "orders", "2")

	k.NoError(k.delete(p0)[0])
	k.create(p0)
	k.awaitReady(k.pods...)
	k.awaitCopies()
	k.crash(p0)
	k.dial(p2).Expect("orders", "1", "2")

	k.apply("replicas: 1")
	refused := k.prepare(p0.name, k.statefulSet().Spec.Template, "=:5672", "=none", "=:15672", "=none", "=:15692", "=none")
	out, err := k.command(refused, append(refused.Command, refused.Args...)...).CombinedOutput()
	k.Error(err, "a node's volume does not run alone")
	k.Contains(string(out), "cluster")
}

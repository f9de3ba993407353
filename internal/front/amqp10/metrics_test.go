package amqp10_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	wire "github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/server"
)

// gauges returns the samples of AMQP 1.0 on the Prometheus port, without the start of their names.
func (r rig) gauges() (samples []string) {
	response, err := http.Get("http://" + r.broker.Config.Metrics.Addrs[0] + "/metrics")
	r.NoError(err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	r.NoError(err)
	for line := range strings.SplitSeq(string(page), "\n") {
		if sample, ok := strings.CutPrefix(line, "stowmq_amqp10_"); ok {
			samples = append(samples, sample)
		}
	}
	return samples
}

func TestGaugesCountConnectionsSessionsAndLinks(t *testing.T) {
	t.Parallel()
	r := start(t, func(s *server.Server) { s.Config.Metrics.Addrs = []string{"127.0.0.1:0"} })
	r.attach(sender(0, "/queues/q"))
	r.attach(sender(1, ""))
	r.attach(receiver(2, "/queues/q"))
	other := dial(t, r.broker.Addr)
	other.write(new(wire.Begin).AppendFrame(nil, 1))
	other.expect(wire.DescriptorBegin)
	r.Equal([]string{"connections 2", "sessions 3", `links{role="sender"} 2`, `links{role="receiver"} 1`}, r.gauges())

	other.write(new(wire.Close).AppendFrame(nil))
	other.expect(wire.DescriptorClose)
	r.send(&wire.End{})
	r.expect(wire.DescriptorEnd)
	r.Equal([]string{"connections 1", "sessions 0", `links{role="sender"} 0`, `links{role="receiver"} 0`}, r.gauges())
}

package mgmt_test

import (
	"io"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
	"github.com/stowmq/stowmq/internal/vfs"
)

// anonymousAt calls a port without a login, once that answers.
func anonymousAt(t *testing.T, addr string) *rig {
	t.Helper()
	r := &rig{require.New(t), t, &servertest.Broker{HTTPURL: "http://" + addr}, "", &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
	r.await("the port is open", func() bool { return takesTCP(addr) })
	return r
}

func takesTCP(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	return err == nil && conn.Close() == nil
}

func (r *rig) wantProbes(ready bool) {
	r.t.Helper()
	anyone := r.as("")
	r.JSONEq(`{"status":"ok"}`, anyone.want(200, "GET /health/live", "").body)
	if ready {
		r.JSONEq(`{"status":"ok"}`, anyone.want(200, "GET /health/ready", "").body)
	} else {
		r.JSONEq(`{"status":"failed"}`, anyone.want(503, "GET /health/ready", "").body)
	}
}

// heldDisk makes a recovery last until it is released.
type heldDisk struct {
	vfs.FS
	released chan struct{}
}

func (d heldDisk) Lock(name string) (io.Closer, error) {
	<-d.released
	return d.FS.Lock(name)
}

func TestProbesAnswerDuringARecovery(t *testing.T) {
	t.Parallel()
	addrs, disk := proc.FixedAddrs(t, 2), heldDisk{vfs.OS, make(chan struct{})}
	_, await := servertest.Launch(t, func(s *server.Server) {
		s.Store.FS, s.Config.Web.PathPrefix = disk, "/mq"
		s.Config.HTTPAddrs, s.Config.Metrics.Addrs = []string{addrs[0]}, []string{addrs[1]}
	})
	release := sync.OnceFunc(func() { close(disk.released) })
	defer release()
	site, metrics := anonymousAt(t, addrs[0]), anonymousAt(t, addrs[1])
	for _, r := range []*rig{site, metrics} {
		r.wantProbes(false)
		r.want(503, "GET /metrics", "")
	}
	site.want(200, "GET /mq/health/live", "")
	site.Contains(site.want(503, "GET /mq/", "").body, "<title>StowMQ")
	site.want(200, "GET /mq/js/main.js", "")
	site.Contains(site.as("guest").want(503, "GET overview", "").body, `"error":"booting"`)
	metrics.want(404, "GET overview", "")

	release()
	require.NoError(t, await())
	site.wantProbes(true)
	metrics.wantProbes(true)
	for range 40 { // more scrapers than the port has room for, which never hang up
		leaky := *metrics
		leaky.client = &http.Client{Transport: new(http.Transport), Timeout: 30 * time.Second}
		leaky.want(200, "GET /health/live", "")
		t.Cleanup(leaky.client.CloseIdleConnections)
	}
	site.want(200, "OPTIONS /health/ready", "")
	site.as("guest").want(200, "GET overview", "")
}

func TestADrainedNodeIsNotReadyAndRefusesTCP(t *testing.T) {
	t.Parallel()
	addrs := proc.FixedAddrs(t, 2)
	_, nodes := startCluster(t, func(s *server.Server) {
		if s.Config.NodeName == "n0" {
			s.Config.AMQPAddrs = addrs[:1]
		}
	})
	lone := newRig(t, func(s *server.Server) { s.Config.NodeName, s.Config.AMQPAddrs = "n0", addrs[1:] })
	// A node is drained from another, as when it follows its record.
	for r, operator := range map[*rig]*rig{lone: lone.asOperator(), nodes[0]: nodes[1].asOperator()} {
		client := r.dial()
		operator.want(204, "POST stowmq/nodes/n0/drain", "")
		r.wantProbes(false)
		r.False(takesTCP(r.broker.Addr))
		r.Contains(client.CloseReason().Reason, "maintenance mode")
		r.asOperator().want(204, "POST stowmq/listeners/resume", "")
		r.False(takesTCP(r.broker.Addr), "only revive ends a drain")

		squatter, err := net.Listen("tcp", r.broker.Addr)
		r.NoError(err)
		r.Contains(operator.do("POST stowmq/nodes/n0/revive", "").body, "address already in use")
		r.wantProbes(false)
		r.NoError(squatter.Close())
		operator.want(204, "POST stowmq/nodes/n0/revive", "")
		r.wantProbes(true)
		r.True(r.canConnect(""))
	}
}

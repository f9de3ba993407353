//go:build haproxy

package clustered

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

// clientIP is on loopback, but is not the address that HAProxy connects from.
const clientIP = "127.0.0.7"

// startHAProxy runs the sample configuration, as edit changes it, and returns its address.
func (c *cluster) startHAProxy(edit *strings.Replacer) string {
	sample, err := os.ReadFile("../../../../deploy/haproxy.cfg")
	require.NoError(c.t, err)
	path, addr := filepath.Join(c.t.TempDir(), "haproxy.cfg"), proc.FixedAddrs(c.t, 1)[0]
	require.NoError(c.t, os.WriteFile(path, []byte(edit.Replace(string(sample))), 0o600))

	var log bytes.Buffer
	cmd := exec.CommandContext(c.t.Context(), "haproxy", "-db", "-f", path)
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{"AMQP_BIND=" + addr}, &log, &log
	for i, node := range c.nodes {
		cmd.Env = append(cmd.Env, fmt.Sprintf("NODE%d=%s", i+1, node.Addr))
	}
	require.NoError(c.t, cmd.Start())
	c.t.Cleanup(func() {
		_ = cmd.Wait() // the end of the test has killed it
		c.t.Log(log.String())
	})
	require.True(c.t, amqptest.Eventually(func() bool {
		conn, err := dialThrough(addr, "shop")
		return err == nil && conn.Close() == nil
	}))
	return addr
}

func dialThrough(addr, user string) (*amqp.Connection, error) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(clientIP)}}
	return amqp.DialConfig("amqp://"+user+":"+user+"@"+addr+"/", amqp.Config{Dial: dialer.Dial})
}

func (c *cluster) ctl(node int, args ...string) {
	c.t.Helper()
	out, status := proc.Run(c.t, append([]string{"ctl", "--data-dir", c.nodes[node].DataDir}, args...)...)
	require.Zero(c.t, status, out)
}

func (c *cluster) get(node int, path string, into any) (status int) {
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodGet, c.nodes[node].HTTPURL+path, nil)
	require.NoError(c.t, err)
	request.SetBasicAuth("guest", "guest")
	response, err := http.DefaultClient.Do(request)
	require.NoError(c.t, err)
	defer response.Body.Close()
	if into != nil {
		require.NoError(c.t, json.NewDecoder(response.Body).Decode(into))
	}
	return response.StatusCode
}

func TestBehindHAProxy(t *testing.T) {
	c := newCluster(t)
	conf := filepath.Join(t.TempDir(), "stowmq.conf")
	require.NoError(t, os.WriteFile(conf, []byte("proxy_protocol = true\n"), 0o600))
	for _, node := range c.nodes {
		node.Args = append(node.Args, "--config", conf)
	}
	c.start(0, 1, 2)
	c.ctl(0, "add_user", "shop", "shop")
	c.ctl(0, "set_permissions", "shop", ".*", ".*", ".*")

	var ownPorts []string
	for i, node := range c.nodes {
		server := fmt.Sprintf(`"${NODE%d}"`, i+1)
		ownPorts = append(ownPorts, server, server+" port "+node.HTTPURL[strings.LastIndex(node.HTTPURL, ":")+1:])
	}
	sample := c.startHAProxy(strings.NewReplacer(ownPorts...))
	plain := c.startHAProxy(strings.NewReplacer("send-proxy-v2", "send-proxy", "option httpchk", "#", "port 15672", ""))
	for _, addr := range []string{sample, plain} {
		conn, err := dialThrough(addr, "shop")
		require.NoError(t, err)
		want := conn.LocalAddr().String() + " -> " + addr
		require.True(t, amqptest.Eventually(func() bool {
			var connections []struct{ Name string }
			c.get(0, "/api/connections", &connections)
			return len(connections) == 1 && connections[0].Name == want
		}), "no connection is named %s", want)
		require.NoError(t, conn.Close())

		_, err = dialThrough(addr, "guest")
		require.ErrorContains(t, err, "ACCESS_REFUSED", "a proxied client was taken for loopback")
	}
	_, err := amqp.Dial("amqp://shop:shop@" + c.nodes[0].Addr + "/")
	require.Error(t, err, "a client without a header was let in")

	c.ctl(1, "drain")
	require.Equal(t, http.StatusServiceUnavailable, c.get(1, "/health/ready", nil))
	for _, addr := range []string{sample, plain} {
		for range 30 {
			client := amqptest.Dial(t, "amqp://shop:shop@"+addr+"/")
			client.Send("", client.DurableQueue("orders", quorum), "an order")
		}
	}
	amqptest.Dial(t, "amqp://shop:shop@"+sample+"/").AwaitDepth("orders", 60)
}

package mgmt

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// OperatorService is the stream service on which a node serves OperatorHandler to the others.
const OperatorService = "mgmt.operator"

// relayPath has the path and query of the request for the other node as one segment.
const relayPath = "/api/stowmq/nodes/{node}/relay/{target}"

// relay passes an operator's request to another node over the cluster's connections,
// and streams its answer back.
func relay(c *call) error {
	target, err := url.ParseRequestURI(c.params["target"])
	if err != nil {
		return badRequest("the target is not a path")
	}
	node := c.state.Node(c.params["node"])
	if c.Cluster == nil || node == nil {
		return unavailable(fmt.Sprintf("The cluster has no node %s", c.params["node"]))
	}
	// The other node sets the pace, as for a backup. If it is lost, the connection closes.
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Time{}) // fails only for a writer that has none
	c.r.Body = watchUpload(c)
	var failed error
	proxy := httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			c.nameOperator(r.Out.Header)
			r.Out.URL = target
			r.Out.URL.Scheme, r.Out.URL.Host = "http", "localhost"
		},
		Transport: &http.Transport{
			DisableKeepAlives: true, DisableCompression: true,
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				ctx, cancel := context.WithTimeout(ctx, peerPatience)
				defer cancel()
				return c.Cluster.DialStream(ctx, node.Number, OperatorService)
			},
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { failed = unreachable(node, err) },
		ErrorLog:     slog.NewLogLogger(c.Logger.Handler(), slog.LevelDebug),
	}
	proxy.ServeHTTP(c.w, c.r)
	return failed
}

func unreachable(node *topology.Node, cause error) error {
	reason := fmt.Sprintf("Node %s does not answer: %v", node.Name, cause)
	if errors.Is(cause, peer.ErrNoService) {
		reason = fmt.Sprintf("Node %s is still starting, or runs a release that takes no commands from other nodes. Run this on its host", node.Name)
	}
	return &failure{http.StatusBadGateway, "node_unreachable", reason}
}

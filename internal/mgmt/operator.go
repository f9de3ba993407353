package mgmt

import (
	"net/http"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/stowmq/stowmq/internal/topology"
	"github.com/stowmq/stowmq/internal/version"
)

type statusView struct {
	PID             int         `json:"pid"`
	Version         string      `json:"version"`
	RabbitMQVersion string      `json:"rabbitmq_version"`
	Node            string      `json:"node"`
	ClusterName     string      `json:"cluster_name"`
	DataDir         string      `json:"data_directory"`
	Listeners       []listener  `json:"listeners"`
	Alarms          []alarmView `json:"alarms"`
	resources
	Totals statusTotals `json:"totals"`
}

type statusTotals struct {
	objectTotals
	VHosts   int   `json:"vhosts"`
	Messages int64 `json:"messages"`
}

func getStatus(c *call) error {
	dir, err := filepath.Abs(c.Config.DataDir)
	if err != nil {
		return err
	}
	totals, queues := c.totals()
	return c.show(statusView{
		os.Getpid(), version.Version, version.RabbitMQ, c.Config.NodeName, c.ClusterName(), dir, c.listeners(), c.alarms(), c.resources(),
		statusTotals{totals, topology.Count(c.state.VHosts()), backlogOf(queues).Messages},
	})
}

func shutDown(c *call) error {
	c.Shutdown()
	return c.done(false, nil)
}

func checkPassword(c *call) error {
	var body struct{ Username, Password string }
	if err := c.read(&body, maxBody); err != nil {
		return err
	}
	user := c.Broker.Authenticate(body.Username, body.Password, netip.IPv6Loopback())
	if user == nil {
		return &failure{http.StatusUnauthorized, "not_authorized", "invalid credentials"}
	}
	return c.show(identity{user.Name, user.Tags, true})
}

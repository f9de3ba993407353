package mgmt

import (
	"log/slog"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/version"
)

// Control is what an operator can do to the process around the broker.
type Control struct {
	// Shutdown asks the process to end, and Stop asks it to close the broker and
	// stand by. Neither waits.
	Shutdown, Stop func()
	// Settings returns the configuration as Tune has left it.
	Settings func() config.Config
	// Tune changes settings until the process ends.
	Tune func(Tuning) error
	// SuspendListeners closes the AMQP ports, or with false opens them again.
	SuspendListeners   func(bool) error
	ListenersSuspended func() bool
	// Drain closes the clients and the AMQP ports of a lone broker, or with false undoes that.
	// A node follows its record instead.
	Drain   func(bool) error
	Drained func() bool
	// Listening tells whether the AMQP ports are open.
	Listening func() bool
}

// Tuning has the settings that can change while the broker runs. One that is nil stays.
type Tuning struct {
	MemoryWatermark, DiskFreeLimit *config.Threshold
	WatchDisk                      *bool
	LogLevel                       *slog.Level
}

var operatorRoutes = []route{
	{get, "/api/stowmq/status", operator, cheap, getStatus},
	{get, mgmtapi.PhasePath, operator, cheap, getPhase},
	{post, mgmtapi.ShutdownPath, operator, cheap, shutDown},
	{post, "/api/stowmq/stop", operator, cheap, stopBroker},
	{post, mgmtapi.StartPath, operator, cheap, startBroker},
	{get, "/api/stowmq/environment", operator, cheap, getEnvironment},
	{patch, "/api/stowmq/settings", operator, cheap, patchSettings},
	{post, "/api/stowmq/listeners/suspend", operator, cheap, suspendListeners},
	{post, "/api/stowmq/listeners/resume", operator, cheap, resumeListeners},
	{get, "/api/stowmq/certificates", operator, cheap, listCertificates},
	{post, "/api/stowmq/collect-garbage", operator, cheap, collectGarbage},
	{get, "/api/stowmq/plugins", operator, cheap, getPluginChoice},
	{put, "/api/stowmq/plugins", operator, cheap, putPluginChoice},
	{post, "/api/stowmq/authenticate", operator, cheap, checkPassword},
	{post, mgmtapi.ReloadSecretPath, operator, cheap, reloadSecret},
	{get, "/api/stowmq/metadata", operator, cheap, getMetadataStatus},
	{put, "/api/stowmq/nodes/{node}", operator, cheap, addNode},
	{del, "/api/stowmq/nodes/{node}", operator, cheap, forgetNode},
	{post, "/api/stowmq/nodes/{node}/replace", operator, cheap, replaceNode},
	{post, "/api/stowmq/nodes/{node}/drain", operator, cheap, drainNode},
	{post, "/api/stowmq/nodes/{node}/revive", operator, cheap, reviveNode},
	{get, relayPath, operator, cheap, relay},
	{put, relayPath, operator, cheap, relay},
	{patch, relayPath, operator, cheap, relay},
	{post, relayPath, operator, cheap, relay},
	{del, relayPath, operator, cheap, relay},
}

func getStatus(c *call) error {
	dir, err := filepath.Abs(c.Config.DataDir)
	if err != nil {
		return err
	}
	sum, settings := c.sumNodeStats(), c.Control.Settings()
	totals, queues := c.totals(&sum.nodeStats)
	return c.show(mgmtapi.NodeStatus{
		Status: mgmtapi.Status{
			PID: os.Getpid(), Version: version.Version, RabbitMQVersion: version.RabbitMQ,
			Node: c.Config.NodeName, Nodes: c.nodeNames(), ClusterName: c.ClusterName(), DataDir: dir,
			Listeners: c.listeners(), Alarms: c.alarms(), Resources: c.resources(),
			Totals: mgmtapi.StatusTotals{ObjectTotals: totals, VHosts: topology.Count(c.state.VHosts()), Messages: queues.messages()},
		},
		OS: runtime.GOOS, Drained: c.Control.Drained(), Suspended: c.Control.ListenersSuspended(),
		WatermarkFraction: settings.MemoryWatermark.Fraction, ClusterListeners: sum.Listeners, ClusterAlarms: sum.Alarms,
	})
}

func checkPassword(c *call) error {
	var body mgmtapi.Credentials
	if err := c.read(&body, maxBody); err != nil {
		return err
	}
	origin := auth.Origin{Way: string(event.Ctl), From: netip.AddrPortFrom(netip.IPv6Loopback(), 0)}
	user, err := c.Broker.Login(c.r.Context(), auth.Credentials{Name: body.Username, Password: body.Password, Origin: origin})
	if err != nil {
		return &failure{http.StatusUnauthorized, "not_authorized", "invalid credentials"}
	}
	return c.show(whoAmI{user.Name, orEmpty(user.Tags), user.Authn == auth.Internal})
}

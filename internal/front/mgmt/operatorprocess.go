package mgmt

import (
	"runtime/debug"

	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/mgmtapi"
)

func getPhase(c *call) error {
	return c.show(mgmtapi.NodePhase{Node: c.Config.NodeName, Phase: mgmtapi.Running, Nodes: c.nodeNames(), WaitingFor: c.waitingFor()})
}

func shutDown(c *call) error {
	c.Control.Shutdown()
	return c.done(false, nil)
}

func stopBroker(c *call) error {
	c.Control.Stop()
	return c.done(false, nil)
}

// startBroker has nothing to do, since the request has reached a broker.
func startBroker(c *call) error { return c.done(false, nil) }

func collectGarbage(c *call) error {
	debug.FreeOSMemory()
	return c.done(false, nil)
}

func suspendListeners(c *call) error { return c.done(false, c.Control.SuspendListeners(true)) }

func resumeListeners(c *call) error { return c.done(false, c.resumeOn(c.Config.NodeName)) }

// resumeOn passes over a node that does not answer. One that is down starts with its ports open.
func (c *call) resumeOn(node string) error {
	if fault, _ := resumeService.ask(c, node, struct{}{}); fault != "" {
		return unavailable(fault)
	}
	return nil
}

func (a *API) resumeHere(struct{}) (fault string) {
	if err := a.Control.SuspendListeners(false); err != nil {
		return err.Error()
	}
	return ""
}

// maxMemoryMultiple keeps a threshold in bytes far from overflowing.
const maxMemoryMultiple = 1000

func patchSettings(c *call) error {
	var body mgmtapi.Settings
	if err := c.read(&body, maxBody); err != nil {
		return err
	}
	if !isThreshold(body.MemoryWatermark, 1) {
		return badRequest("the memory watermark must be a size, or a fraction from 0 to 1")
	}
	if !isThreshold(body.DiskFreeLimit, maxMemoryMultiple) {
		return badRequest("the disk free limit must be a size, or from 0 to %d times the memory", maxMemoryMultiple)
	}
	tuning := Tuning{
		MemoryWatermark: (*config.Threshold)(body.MemoryWatermark), DiskFreeLimit: (*config.Threshold)(body.DiskFreeLimit),
		WatchDisk: body.WatchDisk,
	}
	if body.LogLevel != nil {
		level, err := config.ParseLogLevel(*body.LogLevel)
		if err != nil {
			return badRequest("log level: %v", err)
		}
		tuning.LogLevel = &level
	}
	return c.done(false, c.Control.Tune(tuning))
}

func isThreshold(t *mgmtapi.Threshold, mostFraction float64) bool {
	const mostBytes = 1 << 60
	return t == nil || t.Bytes >= 0 && t.Bytes <= mostBytes && t.Fraction >= 0 && t.Fraction <= mostFraction && (t.Bytes == 0 || t.Fraction == 0)
}

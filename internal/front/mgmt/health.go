package mgmt

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// verdict is a health check's answer. One with a reason is a failure.
type verdict struct {
	Status    string                  `json:"status"`
	Reason    string                  `json:"reason,omitzero"`
	Alarms    []mgmtapi.Alarm         `json:"alarms,omitempty"`
	Port      int                     `json:"port,omitzero"`
	Ports     []int                   `json:"ports,omitzero"`
	Protocols []string                `json:"protocols,omitzero"`
	Expired   []certificate           `json:"expired,omitzero"`
	Queues    []mgmtapi.TroubledQueue `json:"queues,omitempty"`
	Online    int                     `json:"online,omitzero"`
	Target    int                     `json:"target,omitzero"`
	// Missing is a port, or a list of protocols.
	Missing any `json:"missing,omitzero"`
}

const noListener = "No active listener"

func (c *call) sendVerdict(v verdict) error {
	if v.Reason != "" {
		v.Status = "failed"
		return c.send(http.StatusServiceUnavailable, v)
	}
	v.Status = "ok"
	return c.send(http.StatusOK, v)
}

func checkAlarms(c *call) error {
	return c.judgeAlarms(verdict{Alarms: c.sumNodeStats().Alarms, Reason: c.majorityFault()})
}

func checkLocalAlarms(c *call) error { return c.judgeAlarms(verdict{Alarms: c.alarms()}) }

func (c *call) judgeAlarms(v verdict) error {
	if len(v.Alarms) > 0 {
		v.Reason = "There are alarms in effect in the cluster"
	}
	return c.sendVerdict(v)
}

// storeFault is also the fault of the vhosts and of the metadata, which live in the store.
func (a *API) storeFault() string {
	if err := a.Broker.Store().Err(); err != nil {
		return queue.StorageFailure(err).Detail
	}
	return ""
}

func (a *API) connectionFault() string {
	if open, _ := a.Sessions.Open(); open >= a.Sessions.MaxConnections() {
		return "node connection limit is reached"
	}
	return ""
}

func checkStore(c *call) error { return c.sendVerdict(verdict{Reason: c.storeFault()}) }

func checkNamedStore(c *call) error {
	if err := c.checkNode(); err != nil {
		return err
	}
	fault, err := storeFaultService.askNamed(c, struct{}{})
	if err != nil {
		fault = err.Error()
	}
	return c.sendVerdict(verdict{Reason: fault})
}

// checkClusterSize takes the cluster's members for the target.
func checkClusterSize(c *call) error {
	nodes := c.clusterStatus().Nodes
	v := verdict{Target: len(nodes)}
	for _, n := range nodes {
		if n.Up {
			v.Online++
		}
	}
	if v.Online < v.Target {
		v.Reason = fmt.Sprintf("target cluster size not reached: %d of %d nodes are online", v.Online, v.Target)
	}
	return c.sendVerdict(v)
}

func checkStoreHasData(c *call) error {
	if topology.Count(c.state.VHosts()) == 0 {
		return c.sendVerdict(verdict{Reason: "There are no virtual hosts"})
	}
	return checkStore(c)
}

// serviceFault says why clients should use another node.
func (a *API) serviceFault() string {
	switch {
	case a.Control.Drained():
		return "The node is drained for maintenance"
	case !a.Broker.HasQuorum():
		return "The node cannot reach a majority of the cluster"
	case a.storeFault() != "":
		return "The node cannot write to its disk" // the cause may name a file, and anyone may ask
	}
	return ""
}

func checkService(c *call) error { return c.sendVerdict(verdict{Reason: c.serviceFault()}) }

func checkConnectionRoom(c *call) error { return c.sendVerdict(verdict{Reason: c.connectionFault()}) }

// activeListeners leaves out those that are suspended, or closed for a drain.
func (a *API) activeListeners() []mgmtapi.Listener {
	return slices.DeleteFunc(a.listeners(), func(l mgmtapi.Listener) bool {
		return strings.HasPrefix(l.Protocol, "amqp") && !a.Control.Listening()
	})
}

// readinessFault says why a load balancer should send no client here.
func (a *API) readinessFault() string {
	fault := cmp.Or(a.serviceFault(), a.connectionFault())
	if len(a.Config.AMQPAddrs)+len(a.Config.AMQPSAddrs) == 0 || !a.Control.Listening() {
		return cmp.Or(fault, noListener)
	}
	return fault
}

func checkReadiness(c *call) error { return c.sendVerdict(verdict{Reason: c.readinessFault()}) }

func checkPort(c *call) error {
	port, err := strconv.Atoi(c.params["port"])
	if err != nil {
		return badRequest("Invalid port")
	}
	var ports []int
	for _, l := range c.activeListeners() {
		ports = append(ports, l.Port)
	}
	if !slices.Contains(ports, port) {
		return c.sendVerdict(verdict{Reason: noListener, Missing: port, Ports: ports})
	}
	return c.sendVerdict(verdict{Port: port})
}

var protocolAliases = map[string]string{
	"amqp091": "amqp", "amqp0-9-1": "amqp", "amqp-0-9-1": "amqp", "amqp0_9_1": "amqp", "amqps": "amqp/ssl", "amqp091/ssl": "amqp/ssl",
	"amqp10": "amqp", "amqp1.0": "amqp", "amqp1_0": "amqp", "amqp10/ssl": "amqp/ssl",
	"http_api": "http", "management": "http", "management_ui": "http", "ui": "http",
	"prometheus": "http/prometheus",
}

func checkProtocols(c *call) error {
	var v verdict
	for _, l := range c.activeListeners() {
		v.Protocols = slices.Compact(append(v.Protocols, l.Protocol))
	}
	missing := slices.DeleteFunc(strings.Split(strings.ToLower(c.params["protocols"]), ","), func(name string) bool {
		return slices.Contains(v.Protocols, cmp.Or(protocolAliases[name], name))
	})
	if len(missing) > 0 {
		v.Reason, v.Missing = noListener, missing
	}
	return c.sendVerdict(v)
}

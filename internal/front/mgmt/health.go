package mgmt

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/lazyqueue"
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

type certificate struct {
	Node      string    `json:"node"`
	File      string    `json:"certfile"`
	ExpiresOn time.Time `json:"expires_on"`
}

var daysIn = map[string]int{"days": 1, "weeks": 7, "months": 30, "years": 365}

func checkCertificates(c *call) error {
	within, err := strconv.ParseUint(c.params["within"], 10, 16)
	days, known := daysIn[c.params["unit"]]
	if err != nil || !known {
		return badRequest("expected a number of days, weeks, months or years")
	}
	var v verdict
	for _, l := range c.Config.Listeners() {
		if l.TLS == nil {
			continue
		}
		expiry, err := firstExpiry(l.TLS)
		if err != nil {
			return c.sendVerdict(verdict{Reason: err.Error()})
		}
		found := certificate{c.Config.NodeName, l.TLS.CertFile, expiry}
		if expiry.Before(time.Now().AddDate(0, 0, int(within)*days)) && !slices.Contains(v.Expired, found) {
			v.Reason, v.Expired = "Certificates expiring", append(v.Expired, found)
		}
	}
	return c.sendVerdict(v)
}

// firstExpiry covers both the file and what a handshake sends. That has the
// intermediates of the authorities' file, and is the old chain after a renewal has failed.
func firstExpiry(settings *config.TLS) (time.Time, error) {
	data, err := os.ReadFile(settings.CertFile)
	if err != nil {
		return time.Time{}, err
	}
	var all []*x509.Certificate
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		// The file may hold the key as well.
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			all = append(all, cert)
		}
	}
	if all == nil {
		return time.Time{}, fmt.Errorf("%s holds no certificate", settings.CertFile)
	}
	if settings.Served != nil {
		all = append(all, settings.Served()...)
	}
	return slices.MinFunc(all, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter, nil
}

// testAliveness sends a message through a queue of its own. Tests take turns, so
// that none deletes the queue under another.
func testAliveness(c *call) error {
	const name = "aliveness-test"
	// It is a GET in name only.
	asChange := *c.r
	asChange.Method = post
	if c.origins.Check(&asChange) != nil {
		return errCrossSite
	}
	client, err := c.client()
	if err != nil {
		return err
	}
	if err := c.mayPublish(); err != nil {
		return c.sendVerdict(verdict{Reason: err.Error()})
	}
	c.alivenessTest.Lock()
	defer c.alivenessTest.Unlock()
	status, err := client.DeclareQueue(topology.Queue{Name: name}, false)
	if err != nil {
		return err
	}
	v := verdict{Reason: "The test message did not come back"}
	_, err = client.Publish(amqp.AppendRoute(nil, "", name), new(amqp.Properties).Append(nil), []byte("test_message"))
	if err == nil {
		err = client.Take(c.r.Context(), name, 1, lazyqueue.AutoAck, func(*broker.Fetched) bool {
			v.Reason = ""
			return false
		})
	}
	if status.Created {
		_, deleteErr := client.DeleteQueue(name, false, false)
		err = cmp.Or(err, deleteErr)
	}
	if err != nil {
		return err
	}
	return c.sendVerdict(v)
}

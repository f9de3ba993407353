package telemetry

import (
	"bufio"
	"slices"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/alarm"
	"github.com/stowmq/stowmq/internal/backup"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/front/amqpport"
	"github.com/stowmq/stowmq/internal/linking"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Sources are what is measured. Each of its Write methods writes a whole page.
type Sources struct {
	Broker   *broker.Broker
	Cluster  *cluster.Cluster // nil on a lone broker
	Sessions *amqpport.Server
	Alarms   *alarm.Monitor
	Commits  *Commits
	Backups  *backup.Service
	Links    *linking.Manager
	Config   *config.Config

	ClusterName string
	Started     time.Time
	// Capacity estimates the share of the time in which a queue could deliver at once.
	Capacity func(queueID uint64, now lazyqueue.Stats) float64
	// Status and Replicas ask the other nodes, so only a page that needs them calls them.
	Status   func() cluster.Status
	Replicas func() []Replica
}

// scrape is the writing of one page.
type scrape struct {
	Sources
	page
	state *topology.State
	// prefix begins the names of the families that are in groups.
	prefix string
	// perObject gives each object a series of its own, which reveals its name.
	perObject bool
	// vhosts, unless it is nil, are the only ones whose queues and exchanges are wanted.
	vhosts []string
	// untypedKind is the type of the families that RabbitMQ gives none.
	untypedKind string

	// These are read at most once for a page.
	missesQueues func() bool
	served       func() []row[queueReading]
	connections  func() []amqpport.ConnectionInfo
}

func (sources Sources) newScrape(out *bufio.Writer, perObject bool) *scrape {
	s := &scrape{
		Sources: sources, page: page{out: out}, state: sources.Broker.State(),
		prefix: "rabbitmq_", perObject: perObject, untypedKind: untyped,
	}
	s.served, s.connections = sync.OnceValue(s.readServedQueues), sync.OnceValue(s.Sessions.Connections)
	s.Status = sync.OnceValue(s.Status)
	s.missesQueues = sync.OnceValue(s.hasStrandedQueues)
	return s
}

func (s *scrape) wants(vhost string) bool { return s.vhosts == nil || slices.Contains(s.vhosts, vhost) }

func everyVHost(string) bool { return true }

// group is what RabbitMQ's detailed page calls a family.
type group struct {
	name  string
	write func(*scrape)
}

// groups are on the aggregated and the per-object page, and on the detailed one by name.
var groups = []group{
	{"connection_churn_metrics", (*scrape).writeChurn},
	{"node_coarse_metrics", (*scrape).writeNodeUse},
	{"node_metrics", (*scrape).writeNodeLimits},
	{"node_persister_metrics", (*scrape).writeDiskWork},
	{"auth_attempt_metrics", (*scrape).writeLogins},
	{"queue_coarse_metrics", (*scrape).writeDepths},
	{"queue_metrics", (*scrape).writeQueueFigures},
	{"queue_delivery_metrics", (*scrape).writeQueueEvents},
	{"queue_exchange_metrics", (*scrape).writeQueueInflows},
	{"exchange_metrics", (*scrape).writeExchangeTraffic},
	{"channel_metrics", (*scrape).writeChannels},
	{"channel_exchange_metrics", (*scrape).writeChannelTraffic},
	{"channel_queue_metrics", (*scrape).writeChannelEvents},
	{"channel_queue_exchange_metrics", (*scrape).writeChannelInflows},
	{"connection_coarse_metrics", (*scrape).writeConnectionBytes},
	{"connection_metrics", (*scrape).writeConnectionChannels},
}

// detailedGroups are on the detailed page only.
var detailedGroups = []group{
	{"ra_metrics", (*scrape).writeRaft},
	{"vhost_status", (*scrape).writeVHosts},
	{"exchange_bindings", (*scrape).writeExchangeBindings},
	{"exchange_names", (*scrape).writeExchangeNames},
}

// WriteStandard writes RabbitMQ's aggregated page, or its per-object one, with StowMQ's own metrics.
func (sources Sources) WriteStandard(out *bufio.Writer, perObject bool) {
	s := sources.newScrape(out, perObject)
	for _, g := range groups {
		g.write(s)
	}
	if perObject {
		s.writeQueueInfo()
	}
	s.writeRaft()
	s.writeSessions()
	s.writeMessagesByKind()
	s.writeCommon()
}

// WriteDetailed writes RabbitMQ's detailed page, which has only the named groups. A name that
// is no group's selects nothing, so one scrape job can serve both brokers. vhosts is nil for all.
func (sources Sources) WriteDetailed(out *bufio.Writer, names, vhosts []string) {
	s := sources.newScrape(out, true)
	s.prefix, s.vhosts = "rabbitmq_detailed_", vhosts
	asks := func(name string) bool { return slices.Contains(names, name) }
	for _, g := range slices.Concat(groups, detailedGroups) {
		if asks(g.name) {
			g.write(s)
		}
	}
	// It is a part of queue_metrics, and no family may be on a page twice.
	if asks("queue_consumer_count") && !asks("queue_metrics") {
		s.writeQueueConsumers()
	}
	if asks("queue_coarse_metrics") || asks("queue_consumer_count") || asks("queue_metrics") {
		s.writeQueueInfo()
	}
	s.writeIdentity("detailed")
}

// WriteManagement writes the page of the management port. It names no connection, channel
// or exchange's traffic, and its counts of messages have no labels.
func (sources Sources) WriteManagement(out *bufio.Writer, perQueue bool) {
	s := sources.newScrape(out, perQueue)
	s.untypedKind = gauge
	s.writeChurn()
	s.writeNodeUse()
	s.writeNodeLimits()
	s.writeLogins()
	s.writeDepths()
	s.writeQueueConsumers()
	s.writeQueueBytes()
	s.writeQueuePublishes()
	s.writeQueueEvents()
	s.writeMessages()
	s.writeCommon()
}

// writeCommon writes what the standard pages and that of the management port have alike.
func (s *scrape) writeCommon() {
	if s.perObject {
		s.writeIdentity("per-object")
	} else {
		s.writeIdentity("aggregated")
	}
	s.writeTotals()
	s.writeAlarms()
	s.writeProcess()
	s.writeCertificates()
	s.writeSizes()
	s.writeFates()
	s.writeStore()
	s.writeBackups()
	s.writeUnpublished()
	s.writeOwnQueueFigures()
	s.writeDelayed()
	s.writeNodes()
	s.writeReplicas()
	s.writeLinks()
}

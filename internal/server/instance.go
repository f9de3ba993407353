package server

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/alarm"
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/front/amqpport"
	"github.com/stowmq/stowmq/internal/front/mgmt"
	"github.com/stowmq/stowmq/internal/front/telemetry"
	"github.com/stowmq/stowmq/internal/linking"
	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/version"
	"github.com/stowmq/stowmq/netio"
)

const (
	// goodbyeTimeout is how long clients have to answer the broker's close.
	goodbyeTimeout = 5 * time.Second
	// reservedDescriptors are kept from AMQP clients, for the store and for HTTP.
	reservedDescriptors = 128 + maxHTTPConnections
	// refusalRoom is how many clients past the connection limit are told why.
	refusalRoom = 16
)

// instance is an open data directory and all that serves it.
type instance struct {
	// config's addresses get their real ports as they are bound.
	config *config.Config
	log    *slog.Logger
	// process outlives the instance.
	process *process

	broker   *broker.Broker
	cluster  *cluster.Cluster // nil on a lone broker
	commits  *telemetry.Commits
	alarms   *alarm.Monitor
	links    *linking.Manager
	sessions *amqpport.Server
	sockets  *netio.Server
	ports    clientPorts

	api *mgmt.API
	// operators serve the control socket, and the commands that other nodes relay.
	operators     httpServers
	abortRequests context.CancelFunc

	storeFailed   chan error
	clusterFailed <-chan error
	stopAsked     chan struct{}
	stopTasks     context.CancelFunc
	tasks         sync.WaitGroup
}

// start loads the configured definitions only at a boot. Recovering from a failed
// write is none, and must not bring back what was deleted since.
func (s *Server) start(running context.Context, p *process, isBoot bool) (*instance, error) {
	began := time.Now()
	cfg := &s.Config
	// Buffers keep to the configured watermark, whatever an operator sets later.
	memoryLimit := cfg.MemoryWatermark.Resolve(p.totalMemory)
	in := &instance{
		config: cfg, log: s.Logger, process: p, commits: telemetry.NewCommits(), operators: httpServers{log: s.Logger},
		storeFailed: make(chan error, 1), stopAsked: make(chan struct{}, 1),
	}

	storage := s.Store
	storage.Dir, storage.Logger = cfg.DataDir, s.Logger
	storage.MaxPinned = cmp.Or(storage.MaxPinned, memoryLimit/4)
	storage.OnCommit = in.commits.Observe
	storage.OnFailure = func(err error) { in.storeFailed <- err }
	rules := cfg.HouseRules
	rules.EventVHost = cmp.Or(rules.EventVHost, cfg.DefaultVHost)
	err := s.openBroker(running, in, broker.Options{
		Store: storage, Logger: s.Logger, NodeName: cfg.NodeName, KeepsEvents: true, FrameMax: cfg.FrameMax, Seed: in.seed,
		DefaultQueueType: cfg.DefaultQueueType, LoopbackUsers: cfg.LoopbackUsers, LoginChain: p.logins.chain,
		HouseRules: rules, Interceptors: cfg.Interceptors,
	})
	if err != nil {
		return nil, err
	}

	watermark, diskFreeLimit := p.limits()
	in.alarms = alarm.New(alarm.Options{
		MemoryLimit: watermark, DiskFreeLimit: diskFreeLimit, Logger: s.Logger,
		FreeDisk: func() (uint64, error) { return storage.FS.FreeSpace(cfg.DataDir) },
		MakeRoom: in.broker.Store().MakeRoom,
	})
	tellStore := func() { in.broker.Store().SetLowDisk(in.alarms.Status().Disk) }
	tellStore()
	in.alarms.OnChange(tellStore)
	in.announceAlarms()
	var ctx context.Context
	ctx, in.stopTasks = context.WithCancel(context.Background())
	in.tasks.Go(func() { in.alarms.Run(ctx) })

	if isBoot && cfg.LoadDefinitions != "" {
		err = definitions.LoadAtBoot(in.broker, cfg.LoadDefinitions, cfg.SkipUnchangedDefinitions, in.log)
	}
	if err == nil && isBoot && cfg.EventExchange {
		err = in.declareEventExchange()
	}
	if err == nil {
		err = in.listen(memoryLimit)
	}
	if err != nil {
		_ = in.close(errShutdown) // the first error is the one that explains
		return nil, err
	}
	in.links = linking.Start(linking.Options{
		Broker: in.broker, Cluster: in.cluster, Alarms: in.alarms, Logger: in.log,
		NodeName: cfg.NodeName, ClusterName: in.clusterName, MaxMessageSize: int(cfg.MaxMessageSize),
	})
	in.serveHTTP(ctx)
	in.servePeerOperators()
	in.logStartup(time.Since(began))
	return in, nil
}

func (in *instance) logStartup(took time.Duration) {
	cfg := in.config
	attrs := []any{"version", version.Version, "node", cfg.NodeName, "data_dir", cfg.DataDir, "took", took.Round(time.Millisecond)}
	for _, l := range []struct {
		name  string
		addrs []string
	}{
		{"amqp", cfg.AMQPAddrs}, {"amqps", cfg.AMQPSAddrs}, {"http", cfg.HTTPAddrs}, {"https", cfg.HTTPSAddrs},
		{"metrics", cfg.Metrics.Addrs}, {"metrics_tls", cfg.Metrics.TLSAddrs},
	} {
		if len(l.addrs) > 0 {
			attrs = append(attrs, l.name, strings.Join(l.addrs, ","))
		}
	}
	in.log.Info("Server startup complete", attrs...)
}

// seed declares the vhost and the user of a new data directory, unless it is to
// get its own from definitions.
func (in *instance) seed(plan *topology.Plan) error {
	cfg := in.config
	if cfg.Cluster.Lacking != "" {
		// Each node would otherwise become a broker of its own, behind one address.
		return fmt.Errorf("it is new, and the configuration asks for a cluster:\n%s", cfg.Cluster.Lacking)
	}
	if cfg.LoadDefinitions != "" {
		return nil
	}
	may := cfg.DefaultPermissions
	return cmp.Or(
		plan.Put(&topology.VHost{Name: cfg.DefaultVHost, Description: "Default virtual host"}),
		plan.Put(&topology.User{Name: cfg.DefaultUser, PasswordHash: auth.HashPassword(cfg.DefaultPass), Tags: cfg.DefaultUserTags}),
		plan.Put(&topology.Permission{VHost: cfg.DefaultVHost, User: cfg.DefaultUser, Configure: may.Configure, Write: may.Write, Read: may.Read}),
	)
}

func (in *instance) clusterName() string {
	var name string
	if p := in.broker.State().GlobalParameter("cluster_name"); p != nil {
		_ = json.Unmarshal(p.Value, &name) // anything but a string is no name
	}
	first := in.config.NodeName
	if nodes := in.broker.State().Nodes(); len(nodes) > 0 {
		first = nodes[0].Name // the same on every node
	}
	return cmp.Or(name, in.config.ClusterName, first)
}

// close stops serving, tells clients why, and closes the data directory.
func (in *instance) close(reason *amqp.Error) error {
	if in.sockets != nil {
		in.sockets.StopAccepting()
	}
	in.stopHTTP()
	if in.links != nil {
		in.links.Close()
	}
	ctx, cancel := context.WithTimeout(context.Background(), goodbyeTimeout)
	defer cancel()
	if in.sockets != nil {
		in.sessions.Shutdown(ctx, reason, in.sockets.Close)
	}
	in.stopTasks()
	in.tasks.Wait()
	return in.closeBroker()
}

package config

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// Describe writes the settings for an operator to read, without the passwords.
func (c *Config) Describe(w io.Writer) error {
	var out strings.Builder
	line := func(label, format string, args ...any) {
		fmt.Fprintf(&out, "%-22s %s\n", label, fmt.Sprintf(format, args...))
	}
	listenerTLS := func(addrs []string, t TLS) {
		if len(addrs) == 0 {
			return
		}
		line("  certificate", "%q, key %q", t.CertFile, t.KeyFile)
		line("  client certificates", "verified %t, required %t, authorities %q", t.VerifyPeer, t.RequirePeerCert, t.CAFile)
		if t.MaxIntermediates != nil {
			line("  depth", "%d", *t.MaxIntermediates)
		}
		line("  session resumption", "%t", !t.NoResumption)
		line("  versions", "%s to %s", tls.VersionName(t.MinVersion), tls.VersionName(t.MaxVersion))
		for _, id := range t.CipherSuites {
			line("  cipher suite", "%s", tls.CipherSuiteName(id))
		}
	}
	line("data directory", "%q", c.DataDir)
	line("node name", "%q", c.NodeName)
	line("cluster name", "%q", c.ClusterName)
	line("tags", "cluster %q, node %q", pairs(c.ClusterTags), pairs(c.NodeTags))
	if c.Cluster.Enabled() {
		line("cluster", "%q, secret in %q", c.Cluster.Addr, c.Cluster.SecretFile)
		for _, peer := range c.Cluster.Peers {
			line("  peer", "%q at %q", peer.Name, peer.Addr)
		}
		if c.Cluster.AllFound {
			line("  founded", "only by all peers")
		}
	}
	line("AMQP", "%q", c.AMQPAddrs)
	line("AMQPS", "%q", c.AMQPSAddrs)
	listenerTLS(c.AMQPSAddrs, c.TLS)
	line("HTTP", "%q", c.HTTPAddrs)
	line("HTTPS", "%q", c.HTTPSAddrs)
	listenerTLS(c.HTTPSAddrs, c.ManagementTLS)
	line("path prefix", "%q", c.Web.PathPrefix)
	line("allowed origins", "%q, remembered for %v", c.Web.AllowedOrigins, c.Web.PreflightMaxAge)
	line("added headers", "%q", pairs(c.Web.Headers))
	line("locked over HTTP", "operator policies %t, queue members %t", c.Web.LockOperatorPolicies, c.Web.LockQueueMembers)
	line("metrics", "%q", c.Metrics.Addrs)
	line("metrics over TLS", "%q", c.Metrics.TLSAddrs)
	listenerTLS(c.Metrics.TLSAddrs, c.Metrics.TLS)
	line("scrapes", "path %q, per object %t, login needed %t", c.Metrics.Path, c.Metrics.PerObject, c.Metrics.NeedsLogin)
	c.Logins.describe(line)
	line("login mechanisms", "%q", c.AuthMechanisms)
	line("certificate login", "%s", c.CertLoginFrom)
	if c.CertLoginFrom == LoginFromSubjectAlternativeName {
		line("  name", "type %s, index %d", c.CertLoginName.Kind, c.CertLoginName.Index)
	}
	line("anonymous user", "%q", c.Anonymous.User)
	line("default user", "%q, tags %q", c.DefaultUser, c.DefaultUserTags)
	p := c.DefaultPermissions
	line("default permissions", "configure %q, write %q, read %q", p.Configure, p.Write, p.Read)
	line("default vhost", "%q", c.DefaultVHost)
	line("loopback users", "%q", c.LoopbackUsers)
	line("default queue type", "%s", c.DefaultQueueType)
	c.describeHouseRules(line)
	line("message interceptors", "arrival time %v, node %v, sending time %t", c.Interceptors.Arrival, c.Interceptors.Node, c.Interceptors.Sending)
	line("definitions", "%q", c.LoadDefinitions)
	if c.SkipUnchangedDefinitions {
		line("  imported", "only after a change")
	}
	line("PROXY protocol", "%t", c.ProxyProtocol)
	line("heartbeat", "%v", c.Heartbeat)
	line("handshake timeout", "%v", c.HandshakeTimeout)
	line("TLS handshake timeout", "%v", cmp.Or(c.TLSHandshakeTimeout, c.HandshakeTimeout))
	line("consumer timeout", "%v", c.ConsumerTimeout)
	line("frame max", "%d", c.FrameMax)
	line("channel max", "%d", c.ChannelMax)
	line("channel max per node", "%d", c.MaxChannels)
	line("consumer max", "%d", c.MaxConsumers)
	line("connection max", "%d", c.MaxConnections)
	line("max message size", "%v", Threshold{Bytes: c.MaxMessageSize})
	line("max transaction size", "%v", Threshold{Bytes: c.MaxTransactionSize})
	line("max unfinished bytes", "%v", Threshold{Bytes: c.MaxUnfinishedBytes})
	if c.TotalMemory > 0 {
		line("total memory", "%v", Threshold{Bytes: c.TotalMemory})
	}
	line("memory watermark", "%v", c.MemoryWatermark)
	line("disk free limit", "%v", c.DiskFreeLimit)
	line("log level", "%v", c.LogLevel)
	line("log as JSON", "%t", c.LogAsJSON)
	line("event exchange", "in %q, declared at boot %t", cmp.Or(c.HouseRules.EventVHost, c.DefaultVHost), c.EventExchange)
	_, err := io.WriteString(w, out.String())
	return err
}

func (c *Config) describeHouseRules(line func(label, format string, args ...any)) {
	h := &c.HouseRules
	line("cluster limits", "vhosts %d, exchanges %d, queues %d", h.MaxVHosts, h.MaxExchanges, h.MaxQueues)
	line("quorum queues", "%d members, may be declared as classic %t", h.InitialGroup(&topology.Queue{}).Count, h.QuorumPassesForClassic)
	line("balance new queues", "%t", h.BalanceQueues)
	for _, d := range h.NewVHosts.Limits {
		line("new vhosts' limits", "in %q: connections %d, queues %d", d.VHostPattern, d.MaxConnections, d.MaxQueues)
	}
	for _, d := range h.NewVHosts.OperatorPolicies {
		definition, _ := json.Marshal(d.Definition.Table()) // numbers and strings always encode
		line("new vhosts' policy", "in %q: %q on %s %q, %s", d.VHostPattern, d.Name, d.ApplyTo, d.QueuePattern, definition)
	}
	for _, d := range h.NewVHosts.Users {
		line("new vhosts' user", "in %q: %q, tags %q, configure %q, write %q, read %q", d.VHostPattern, d.Name, d.Tags, d.Configure, d.Write, d.Read)
	}
}

// pairs returns NAME=VALUE for each entry, by name.
func pairs(m map[string]string) (list []string) {
	for _, name := range slices.Sorted(maps.Keys(m)) {
		list = append(list, name+"="+m[name])
	}
	return list
}

// String gives the amount as an operator would say it.
func (t Threshold) String() string {
	if t.Fraction > 0 {
		return strconv.FormatFloat(t.Fraction, 'f', -1, 64) + " of total memory"
	}
	return fmt.Sprintf("%d (%s)", t.Bytes, humanize.IBytes(uint64(t.Bytes)))
}

// describe is its part of Config.Describe.
func (c *Logins) describe(line func(label, format string, args ...any)) {
	names := func(steps []auth.Step) (names []string) {
		for _, step := range steps {
			names = append(names, strings.Join(slices.Compact([]string{step.Authn, step.Authz}), " with rights from "))
		}
		return names
	}
	line("login back ends", "%q", names(c.Steps))
	if len(c.WebSteps) > 0 {
		line("back ends over HTTP", "%q", names(c.WebSteps))
	}
	for _, s := range c.OAuth2 {
		p := s.Provider
		line("  oauth2", "audience %q, scope prefix %q, keys %q, key set %q, discovery %q",
			s.ID, s.ScopePrefix, slices.Sorted(maps.Keys(p.Keys)), withoutSecrets(p.Endpoints.Keys), withoutSecrets(p.DiscoveryURL))
	}
	if o := c.HTTP; o != nil {
		line("  http", "users at %q, timeout %v", withoutSecrets(o.UserURL), o.Timeout)
	}
	if o := c.LDAP; o != nil {
		line("  ldap", "%q, port %d, TLS %t, timeout %v", o.Servers, o.Port, o.UseTLS || o.StartTLS, o.Timeout)
	}
	if len(c.Cached) > 0 {
		line("  cache", "of %q for %v, refusals %t", c.Cached, c.Cache.TTL, c.Cache.Refusals)
	}
	if c.SignIn != nil {
		line("  web UI", "client %q, scopes %q", c.SignIn.ID, c.SignIn.Scopes)
	}
}

// withoutSecrets leaves out the parts of a valid URL that may hold one.
func withoutSecrets(address string) string {
	u, _ := url.Parse(address)
	u.User, u.RawQuery = nil, ""
	return u.String()
}

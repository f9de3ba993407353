package config

import (
	"crypto/tls"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// Describe writes the settings for an operator to read, without the password.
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
		line("  versions", "%s to %s", tls.VersionName(t.MinVersion), tls.VersionName(t.MaxVersion))
		for _, id := range t.CipherSuites {
			line("  cipher suite", "%s", tls.CipherSuiteName(id))
		}
	}
	line("data directory", "%q", c.DataDir)
	line("node name", "%q", c.NodeName)
	line("cluster name", "%q", c.ClusterName)
	if c.Cluster.Enabled() {
		line("cluster", "%q, secret in %q", c.Cluster.Addr, c.Cluster.SecretFile)
		for _, peer := range c.Cluster.Peers {
			line("  peer", "%q at %q", peer.Name, peer.Addr)
		}
	}
	line("AMQP", "%q", c.AMQPAddrs)
	line("AMQPS", "%q", c.AMQPSAddrs)
	listenerTLS(c.AMQPSAddrs, c.TLS)
	line("HTTP", "%q", c.HTTPAddrs)
	line("HTTPS", "%q", c.HTTPSAddrs)
	listenerTLS(c.HTTPSAddrs, c.ManagementTLS)
	line("metrics", "%q", c.Metrics.Addrs)
	line("metrics over TLS", "%q", c.Metrics.TLSAddrs)
	listenerTLS(c.Metrics.TLSAddrs, c.Metrics.TLS)
	line("login mechanisms", "%q", c.AuthMechanisms)
	line("certificate login", "%s", c.CertLoginFrom)
	line("default user", "%q, tags %q", c.DefaultUser, c.DefaultUserTags)
	p := c.DefaultPermissions
	line("default permissions", "configure %q, write %q, read %q", p.Configure, p.Write, p.Read)
	line("default vhost", "%q", c.DefaultVHost)
	line("loopback users", "%q", c.LoopbackUsers)
	line("default queue type", "%s", c.DefaultQueueType)
	line("definitions", "%q", c.LoadDefinitions)
	line("heartbeat", "%v", c.Heartbeat)
	line("handshake timeout", "%v", c.HandshakeTimeout)
	line("consumer timeout", "%v", c.ConsumerTimeout)
	line("frame max", "%d", c.FrameMax)
	line("channel max", "%d", c.ChannelMax)
	line("connection max", "%d", c.MaxConnections)
	line("max message size", "%v", Threshold{Bytes: c.MaxMessageSize})
	line("max transaction size", "%v", Threshold{Bytes: c.MaxTransactionSize})
	line("max unfinished bytes", "%v", Threshold{Bytes: c.MaxUnfinishedBytes})
	line("memory watermark", "%v", c.MemoryWatermark)
	line("disk free limit", "%v", c.DiskFreeLimit)
	line("log level", "%v", c.LogLevel)
	_, err := io.WriteString(w, out.String())
	return err
}

// String gives the amount as an operator would say it.
func (t Threshold) String() string {
	if t.Fraction > 0 {
		return strconv.FormatFloat(t.Fraction, 'f', -1, 64) + " of total memory"
	}
	return fmt.Sprintf("%d (%s)", t.Bytes, humanize.IBytes(uint64(t.Bytes)))
}

// Package config owns the broker's settings: their defaults, and how they are
// read from rabbitmq.conf, RabbitMQ's other files, the environment and flags.
// Every source is first turned into keys of rabbitmq.conf, so that each key has
// one rule.
//
// A Config is built before the broker starts, completed as its listeners open,
// and only read afterwards, so any goroutine may use it. No message from this
// package contains a secret.
package config

import (
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/auth/certname"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// Values of Config.CertLoginFrom.
const (
	LoginFromDistinguishedName      = "distinguished_name"
	LoginFromCommonName             = "common_name"
	LoginFromSubjectAlternativeName = "subject_alternative_name"
)

// guest is the name and the password of the built-in user.
const guest = "guest"

// Config is everything that an operator can set.
type Config struct {
	DataDir  string
	NodeName string
	// ClusterName is empty when the node's name should stand for the cluster.
	ClusterName string
	Cluster     Cluster
	// ClusterTags and NodeTags are the operator's labels, which the API shows.
	ClusterTags, NodeTags map[string]string

	// Listeners, as host:port for net.Listen. An empty list turns one off.
	AMQPAddrs, AMQPSAddrs, HTTPAddrs, HTTPSAddrs []string
	// TLS serves AMQPSAddrs and ManagementTLS serves HTTPSAddrs.
	TLS, ManagementTLS TLS
	Web                Web
	Metrics            Metrics

	Logins Logins
	// AuthMechanisms are the SASL mechanisms on offer, in order.
	AuthMechanisms []string
	// CertLoginFrom is the part of a client certificate that names the user
	// of an EXTERNAL login: one of the LoginFrom constants.
	CertLoginFrom string
	// CertLoginName says which, if that is an alternative name.
	CertLoginName AlternativeName
	// Anonymous is who an ANONYMOUS login claims to be.
	Anonymous Credentials

	// The user and vhost that are created in an empty data directory.
	DefaultUser, DefaultPass, DefaultVHost string
	DefaultUserTags                        []string
	DefaultPermissions                     Permissions
	// LoopbackUsers may log in from a loopback address only.
	LoopbackUsers []string

	// DefaultQueueType is "classic", "quorum" or "stream".
	DefaultQueueType string
	HouseRules       topology.HouseRules
	Interceptors     message.Interceptors
	// LoadDefinitions is the path of the definitions to import at boot, if any.
	LoadDefinitions string
	// SkipUnchangedDefinitions imports them only if they differ from those of the last import.
	SkipUnchangedDefinitions bool

	// ProxyProtocol makes every AMQP connection begin with a proxy's header.
	ProxyProtocol bool
	// Heartbeat is the interval proposed to clients; 0 proposes none.
	Heartbeat        time.Duration
	HandshakeTimeout time.Duration
	// TLSHandshakeTimeout is 0 if HandshakeTimeout holds for TLS too.
	TLSHandshakeTimeout time.Duration
	// ConsumerTimeout is how long a delivery may stay unacked; 0 is for ever.
	ConsumerTimeout time.Duration

	FrameMax int
	// ChannelMax is per connection; 0 leaves only the protocol's limit.
	ChannelMax int
	// MaxChannels is per node and MaxConsumers per channel; 0 sets no limit.
	MaxChannels, MaxConsumers int
	// MaxConnections is per node; 0 leaves only the descriptor limit.
	MaxConnections int

	MaxMessageSize     int64
	MaxTransactionSize int64
	// MaxUnfinishedBytes bounds partly received messages across all clients;
	// 0 derives the bound from MemoryWatermark.
	MaxUnfinishedBytes int64

	// TotalMemory, if not 0, stands for the memory that the process may use.
	TotalMemory int64
	// Publishers are blocked above MemoryWatermark and below DiskFreeLimit.
	MemoryWatermark, DiskFreeLimit Threshold

	LogLevel  slog.Level
	LogAsJSON bool
	// EventExchange has that exchange declared at each boot, and not only when an administrator first names it.
	EventExchange bool
}

// AlternativeName picks one of a certificate's subject alternative names.
type AlternativeName struct {
	Kind certname.Kind
	// Index counts the names of that kind from 0.
	Index int
}

// Credentials are a user's name and password.
type Credentials struct {
	User, Password string
}

// TLS describes the server side of a TLS listener.
type TLS struct {
	CertFile, KeyFile string
	// KeyPassword opens KeyFile if that is encrypted.
	KeyPassword string
	// CAFile holds the authorities that client certificates must chain to, and
	// those that complete the chain of CertFile.
	CAFile string
	// VerifyPeer asks clients for a certificate and verifies one that is given.
	VerifyPeer bool
	// RequirePeerCert also refuses clients that give none. It implies VerifyPeer.
	RequirePeerCert bool
	// MaxIntermediates, if not nil, is how many authorities may stand between a
	// client's certificate and its root.
	MaxIntermediates *int
	// Served returns the chain that the listeners now send, leaf first. It is nil until they are open.
	Served func() []*x509.Certificate
	// NoResumption gives each connection a full handshake.
	NoResumption bool
	// MinVersion, MaxVersion and CipherSuites are as in crypto/tls.Config.
	MinVersion, MaxVersion uint16
	CipherSuites           []uint16
}

// Permissions are the patterns of the names that a user may act on.
type Permissions struct {
	Configure, Write, Read string
}

// Threshold is an amount given either in bytes or as a fraction of the total
// memory. At most one of the two is not zero.
type Threshold struct {
	Bytes    int64
	Fraction float64
}

// Resolve returns the threshold in bytes on a machine with totalMemory bytes.
func (t Threshold) Resolve(totalMemory int64) int64 {
	if t.Fraction > 0 {
		return int64(t.Fraction * float64(totalMemory))
	}
	return t.Bytes
}

// Default returns the settings of a broker that was given no configuration.
func Default() Config {
	defaultTLS := TLS{MinVersion: tls.VersionTLS12, MaxVersion: tls.VersionTLS13}
	return Config{
		DataDir:            "./data",
		NodeName:           "stowmq@" + shortHostname(),
		AMQPAddrs:          []string{":" + amqpPort},
		HTTPAddrs:          []string{":" + httpPort},
		TLS:                defaultTLS,
		ManagementTLS:      defaultTLS,
		Web:                Web{PreflightMaxAge: 30 * time.Minute},
		Metrics:            Metrics{TLS: defaultTLS, Path: defaultMetricsPath},
		Logins:             Logins{Steps: []auth.Step{{Authn: auth.Internal, Authz: auth.Internal}}},
		AuthMechanisms:     []string{"PLAIN", "AMQPLAIN", "ANONYMOUS"},
		CertLoginFrom:      LoginFromDistinguishedName,
		CertLoginName:      AlternativeName{Kind: certname.DNS},
		Anonymous:          Credentials{User: guest, Password: guest},
		DefaultUser:        guest,
		DefaultPass:        guest,
		DefaultVHost:       "/",
		DefaultUserTags:    []string{"administrator"},
		DefaultPermissions: Permissions{Configure: everything, Write: everything, Read: everything},
		LoopbackUsers:      []string{guest},
		DefaultQueueType:   "classic",
		Heartbeat:          60 * time.Second,
		HandshakeTimeout:   10 * time.Second,
		ConsumerTimeout:    30 * time.Minute,
		FrameMax:           128 << 10,
		ChannelMax:         2047,
		MaxConnections:     65536,
		MaxMessageSize:     128 << 20,
		MaxTransactionSize: 256 << 20,
		MemoryWatermark:    Threshold{Fraction: 0.6},
		DiskFreeLimit:      Threshold{Bytes: 256 << 20},
		LogLevel:           slog.LevelInfo,
	}
}

func shortHostname() string {
	name, err := os.Hostname()
	if err != nil || name == "" {
		return "localhost"
	}
	short, _, _ := strings.Cut(name, ".")
	return short
}

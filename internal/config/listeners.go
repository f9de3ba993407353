package config

import (
	"cmp"
	"errors"
	"math"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

const (
	amqpPort  = "5672"
	httpPort  = "15672"
	httpsPort = "15671"
)

var (
	hostnamePattern = regexp.MustCompile(`^([\w-]+\.)*[A-Za-z][\w-]*\.?$`)
	port            = integer(0, math.MaxUint16)
)

// Listener is one address that the broker serves.
type Listener struct {
	// Protocol is RabbitMQ's name for it, such as amqp/ssl or http/prometheus.
	Protocol string
	Addr     string
	// TLS is nil for a plain listener.
	TLS *TLS
}

// Listeners returns the listeners for clients. A cluster's own is not among them.
func (c *Config) Listeners() []Listener {
	var listeners []Listener
	add := func(protocol string, addrs []string, t *TLS) {
		for _, addr := range addrs {
			listeners = append(listeners, Listener{Protocol: protocol, Addr: addr, TLS: t})
		}
	}
	add("amqp", c.AMQPAddrs, nil)
	add("amqp/ssl", c.AMQPSAddrs, &c.TLS)
	add("http", c.HTTPAddrs, nil)
	add("https", c.HTTPSAddrs, &c.ManagementTLS)
	add("http/prometheus", c.Metrics.Addrs, nil)
	add("https/prometheus", c.Metrics.TLSAddrs, &c.Metrics.TLS)
	return listeners
}

func (l *loader) readListeners() {
	c := &l.cfg
	l.renameLegacyManagementKeys()
	l.readAddresses(&c.AMQPAddrs, "listeners.tcp")
	amqps := l.readAddresses(&c.AMQPSAddrs, "listeners.ssl")
	http := l.readSingleAddress(&c.HTTPAddrs, "listeners.http", "management.tcp", httpPort)
	https := l.readSingleAddress(&c.HTTPSAddrs, "listeners.https", "management.ssl", httpsPort)
	if len(c.HTTPSAddrs) > 0 && !http.given() {
		c.HTTPAddrs = nil // as in RabbitMQ, asking for HTTPS alone closes the plain port
	}

	l.readTLS(&c.TLS, "ssl_options")
	l.readTLS(&c.ManagementTLS, "management.ssl")
	if m := &c.ManagementTLS; m.CertFile == "" && m.KeyFile == "" {
		m.CertFile, m.KeyFile, m.KeyPassword = c.TLS.CertFile, c.TLS.KeyFile, c.TLS.KeyPassword
		// This only completes the chain: verifying clients needs a file of the listener's own.
		m.CAFile = cmp.Or(m.CAFile, c.TLS.CAFile)
	}
	if len(c.AMQPSAddrs) > 0 && !c.TLS.hasKeyPair() {
		l.fail(amqps, "a TLS listener needs ssl_options.certfile and ssl_options.keyfile (--tls-cert and --tls-key)")
	}
	if len(c.HTTPSAddrs) > 0 && !c.ManagementTLS.hasKeyPair() {
		l.fail(https, "a TLS listener needs management.ssl.certfile and management.ssl.keyfile (--tls-cert and --tls-key)")
	}
}

func (l *loader) readAddresses(field *[]string, family string) Setting {
	items, source := l.list(family)
	if source.given() {
		*field = parseEach(l, items, address)
	}
	return source
}

// readSingleAddress reads RabbitMQ's single prefix.ip and prefix.port,
// and the list family, which wins unless it is in a weaker layer.
func (l *loader) readSingleAddress(field *[]string, family, prefix, defaultPort string) Setting {
	var ip string
	var number int
	source := set(l, &ip, host, prefix+".ip")
	chosenPort := defaultPort
	if s := set(l, &number, port, prefix+".port"); s.given() {
		chosenPort = strconv.Itoa(number)
		if s.layer >= source.layer {
			source = s
		}
	}
	if s := l.readAddresses(field, family); s.layer >= source.layer {
		// A stronger layer is meant to override. Within one, a host that was given for safety would be lost unseen.
		if source.given() && s.layer == source.layer {
			l.warn(source, "has no effect, since "+family+" replaces "+prefix+".ip and .port; give it a host")
		}
		return s
	}
	*field = []string{net.JoinHostPort(ip, chosenPort)}
	return source
}

// renameLegacyManagementKeys maps management.listener.*, which describes one
// listener with or without TLS, to the keys that replaced it.
func (l *loader) renameLegacyManagementKeys() {
	const legacy = "management.listener."
	var secure bool
	prefix := "management.tcp."
	s := set(l, &secure, boolean, legacy+"ssl")
	if secure {
		prefix = "management.ssl."
		s.Key, s.Value = prefix+"port", httpsPort
		l.pending = append([]Setting{s}, l.pending...)
	}
	for i, s := range l.pending {
		if option, ok := strings.CutPrefix(s.Key, legacy+"ssl_opts."); ok {
			l.pending[i].Key = "management.ssl." + option
		} else if s.Key == legacy+"port" || s.Key == legacy+"ip" {
			l.pending[i].Key = prefix + strings.TrimPrefix(s.Key, legacy)
		}
	}
}

// address accepts PORT and HOST:PORT. As in RabbitMQ, an IPv6 address needs
// no brackets: the port follows the last colon.
func address(value string) (string, error) {
	colon := strings.LastIndexByte(value, ':')
	number, portErr := port(value[colon+1:])
	ip, hostErr := host(value[:max(colon, 0)])
	if portErr != nil || hostErr != nil {
		return "", errors.New("expected a port such as 5672, or an address such as 127.0.0.1:5672")
	}
	return net.JoinHostPort(ip, strconv.Itoa(number)), nil
}

func host(value string) (string, error) {
	if strings.HasPrefix(value, "[") && strings.HasSuffix(value, "]") {
		value = value[1 : len(value)-1]
	}
	if _, err := netip.ParseAddr(value); (err != nil || strings.ContainsAny(value, "[]")) && value != "" && !hostnamePattern.MatchString(value) {
		return "", errors.New("expected an IP address or a host name")
	}
	return value, nil
}

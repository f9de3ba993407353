package amqp091

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// mechanisms returns the ways to log in that are open to this client.
func (c *connection) mechanisms() []string {
	return slices.DeleteFunc(slices.Clone(c.server.options.AuthMechanisms), func(name string) bool {
		return name == "EXTERNAL" && c.certificate() == nil
	})
}

// certificate returns the client's certificate, if it has been verified.
func (c *connection) certificate() *x509.Certificate {
	if state := c.socket.TLS(); state != nil && len(state.VerifiedChains) > 0 {
		return state.VerifiedChains[0][0]
	}
	return nil
}

func (c *connection) authenticate(mechanism, response string) error {
	if !slices.Contains(c.mechanisms(), mechanism) {
		return amqp.Errorf(amqp.CommandInvalid, "unknown authentication mechanism '%s'", mechanism)
	}
	var from netip.Addr
	if tcp, ok := c.socket.RemoteAddr().(*net.TCPAddr); ok {
		from = tcp.AddrPort().Addr()
	}
	var name string
	var user *topology.User
	if mechanism == "EXTERNAL" {
		name = nameInCertificate(c.certificate(), c.server.options.CertLoginFrom)
		user = c.server.options.Broker.Identify(name, from)
	} else {
		var password string
		name, password = credentials(mechanism, response)
		user = c.server.options.Broker.Authenticate(name, password, from)
	}
	if user == nil {
		c.logAt(slog.LevelWarn, "Login refused: unknown user, wrong password, or a user who may log in from loopback only",
			"login", name, "mechanism", mechanism)
		return amqp.Errorf(amqp.AccessRefused, "Login was refused using authentication mechanism %s. For details see the broker logfile.", mechanism)
	}
	c.login.user = user.Name
	return nil
}

// credentials returns no name for a malformed response, and no user has that.
func credentials(mechanism, response string) (name, password string) {
	switch mechanism {
	case "PLAIN":
		if parts := strings.SplitN(response, "\x00", 3); len(parts) == 3 {
			return parts[1], parts[2]
		}
	case "AMQPLAIN":
		table, _ := amqp.DecodeTable(amqp.RawTable(response))
		login, _ := table.Get("LOGIN")
		secret, _ := table.Get("PASSWORD")
		name, _ = login.Text()
		if password, ok := secret.Text(); ok {
			return name, password
		}
	case "ANONYMOUS":
		return "guest", "guest"
	}
	return "", ""
}

func nameInCertificate(cert *x509.Certificate, from string) string {
	switch from {
	case config.LoginFromCommonName:
		return cert.Subject.CommonName
	case config.LoginFromSubjectAlternativeName:
		if len(cert.DNSNames) == 0 {
			return ""
		}
		return cert.DNSNames[0]
	default:
		return distinguishedName(cert)
	}
}

// distinguishedName keeps the certificate's own order of attributes, which
// cert.Subject.String does not.
func distinguishedName(cert *x509.Certificate) string {
	var sequence pkix.RDNSequence
	if _, err := asn1.Unmarshal(cert.RawSubject, &sequence); err != nil {
		return ""
	}
	return sequence.String()
}

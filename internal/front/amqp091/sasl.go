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
	"github.com/stowmq/stowmq/internal/auth/certname"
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
		name = c.server.userInCertificate(c.certificate())
		user = c.server.options.Broker.Identify(name, from)
	} else {
		var password string
		name, password = c.server.credentials(mechanism, response)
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
func (s *Server) credentials(mechanism, response string) (name, password string) {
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
		return s.options.Anonymous.User, s.options.Anonymous.Password
	}
	return "", ""
}

// userInCertificate returns RabbitMQ's name for the holder of cert. If there is
// no such user it is the name that earlier releases gave, if there is one of those.
func (s *Server) userInCertificate(cert *x509.Certificate) string {
	var name, earlier string
	switch s.options.CertLoginFrom {
	case config.LoginFromCommonName:
		name, earlier = certname.Common(cert), cert.Subject.CommonName
	case config.LoginFromSubjectAlternativeName:
		name = certname.Alternative(cert, s.options.CertLoginName.Kind, s.options.CertLoginName.Index)
	default:
		name, earlier = certname.Distinguished(cert.RawSubject), earlierDistinguishedName(cert)
	}
	if state := s.options.Broker.State(); state.User(name) == nil && state.User(earlier) != nil {
		return earlier
	}
	return name
}

// earlierDistinguishedName is Go's spelling, in the certificate's own order. It
// cannot be RabbitMQ's spelling of another subject: both escape each backslash,
// comma and plus, and a # that begins a value.
func earlierDistinguishedName(cert *x509.Certificate) string {
	var sequence pkix.RDNSequence
	if _, err := asn1.Unmarshal(cert.RawSubject, &sequence); err != nil {
		return ""
	}
	return sequence.String()
}

package amqpport

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/auth/certname"
	"github.com/stowmq/stowmq/internal/config"
)

// Mechanisms returns the ways to log in that are open to this client.
func (c *Conn) Mechanisms() []string {
	return slices.DeleteFunc(slices.Clone(c.Options.AuthMechanisms), func(name string) bool {
		return name == "EXTERNAL" && c.certificate() == nil
	})
}

// certificate returns the client's certificate, if it has been verified.
func (c *Conn) certificate() *x509.Certificate {
	if state := c.Socket.TLS(); state != nil && len(state.VerifiedChains) > 0 {
		return state.VerifiedChains[0][0]
	}
	return nil
}

// ErrMechanism refuses a login by a mechanism that is not offered.
var ErrMechanism = errors.New("the mechanism is not offered")

// Authenticate finds out who the client is, and records a refusal. The error is not for the client.
// The handshake's time limit does not count this: each back end has its own, and the next must
// still have its turn.
func (c *Conn) Authenticate(mechanism, response string, done func(error)) {
	options := c.Options
	c.mechanism = mechanism
	if !slices.Contains(c.Mechanisms(), mechanism) {
		options.Broker.Logins.AMQP.Count(false)
		c.Endpoint.RecordRefusal("", c.origin(mechanism), ErrMechanism.Error())
		done(ErrMechanism)
		return
	}
	credentials := auth.Credentials{Origin: c.origin(mechanism)}
	if mechanism == "EXTERNAL" {
		credentials.Name, credentials.Proof = c.server.userInCertificate(c.certificate()), auth.ByCertificate
	} else {
		credentials.Name, credentials.Password = c.server.credentials(mechanism, response)
	}
	timeLeft := options.HandshakeTimeout - time.Since(c.connectedAt)
	c.Timer.Stop()
	c.Endpoint.Authenticate(credentials, func(user *auth.Principal, err error) {
		options.Broker.Logins.AMQP.Count(err == nil)
		if err == nil {
			c.user, c.principal = user.Name, user
			c.Timer.Reset(timeLeft)
		}
		done(err)
	})
}

// Enter opens the connection of an authenticated client in a vhost, and starts its heartbeats.
// It records a refusal.
func (c *Conn) Enter(vhost string, done func(error)) {
	c.vhost = vhost
	c.Endpoint.Login(c.principal, vhost, func(err error) {
		c.principal = nil
		if err == nil {
			c.Endpoint.Client().Introduce(c.name(), c.Properties.Text("connection_name"))
			c.announce()
			c.startHeartbeats()
		}
		done(err)
	})
}

func (c *Conn) origin(mechanism string) auth.Origin {
	origin := auth.Origin{Way: string(c.protocol.Way), Mechanism: mechanism, IsProxied: c.Socket.IsProxied(), TLS: c.Socket.TLS() != nil}
	if tcp, ok := c.Socket.RemoteAddr().(*net.TCPAddr); ok {
		origin.From = netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
	}
	if tcp, ok := c.Socket.LocalAddr().(*net.TCPAddr); ok {
		origin.To = netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
	}
	return origin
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
		secret, _ := table.Get("PASSWORD")
		name = table.Text("LOGIN")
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

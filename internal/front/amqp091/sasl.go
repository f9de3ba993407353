package amqp091

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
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

// authenticate begins the login, which the handshake's time limit does not count:
// each back end has its own, and the next must still have its turn.
func (c *connection) authenticate(mechanism, response string) {
	options := &c.server.options
	if !slices.Contains(c.mechanisms(), mechanism) {
		options.Broker.Logins.AMQP.Count(false)
		c.endpoint.RecordRefusal("", c.origin(mechanism), "the mechanism is not offered")
		c.refuse(amqp.Errorf(amqp.CommandInvalid, "unknown authentication mechanism '%s'", mechanism))
		return
	}
	credentials := auth.Credentials{Origin: c.origin(mechanism)}
	if mechanism == "EXTERNAL" {
		credentials.Name, credentials.Proof = c.server.userInCertificate(c.certificate()), auth.ByCertificate
	} else {
		credentials.Name, credentials.Password = c.server.credentials(mechanism, response)
	}
	c.state = authenticating
	timeLeft := options.HandshakeTimeout - time.Since(c.login.connectedAt)
	c.timer.Stop()
	c.endpoint.Authenticate(credentials, func(user *auth.Principal, err error) {
		options.Broker.Logins.AMQP.Count(err == nil)
		if err != nil {
			c.refuse(amqp.Errorf(amqp.AccessRefused, "Login was refused using authentication mechanism %s. For details see the broker logfile.", mechanism))
			return
		}
		c.login.user, c.login.principal = user.Name, user
		c.timer.Reset(timeLeft)
		c.proposeTuning()
	})
}

func (c *connection) origin(mechanism string) auth.Origin {
	origin := auth.Origin{Way: "amqp091", Mechanism: mechanism, IsProxied: c.socket.IsProxied(), TLS: c.socket.TLS() != nil}
	if tcp, ok := c.socket.RemoteAddr().(*net.TCPAddr); ok {
		origin.From = netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
	}
	if tcp, ok := c.socket.LocalAddr().(*net.TCPAddr); ok {
		origin.To = netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
	}
	return origin
}

// updateSecret may stall.
func (c *connection) updateSecret(secret string) {
	c.isRenewing = c.endpoint.Renew(secret, func(err error) {
		c.isRenewing = false
		if err != nil {
			c.refuse(amqp.Errorf(amqp.NotAllowed, "Secret update failed").In(amqp.IDConnectionUpdateSecret))
			return
		}
		c.send(0, &amqp.ConnectionUpdateSecretOk{})
	})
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

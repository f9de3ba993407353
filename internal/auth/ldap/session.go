package ldap

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	goldap "github.com/go-ldap/ldap/v3"

	"github.com/stowmq/stowmq/internal/auth"
)

// maxEntries bounds the result of a search, and the groups that a user is followed through.
const maxEntries = 10000

const (
	errNoPassword = auth.DenialError("the directory cannot be asked without the user's password, unless auth_ldap.other_bind names another")
	errNoEntry    = auth.DenialError("no such entry")
)

// session is one login or check. It connects when it first needs the directory.
type session struct {
	ctx       context.Context
	backend   *Backend
	user      *auth.Principal
	variables variables

	conn    *goldap.Conn
	boundAs *Bind
	// hangUp closes the connection.
	hangUp func()
}

func (b *Backend) newSession(ctx context.Context, user *auth.Principal) *session {
	return &session{ctx: ctx, backend: b, user: user, variables: variablesOf(user)}
}

func (s *session) close() {
	if s.conn != nil {
		s.hangUp()
		s.conn, s.boundAs = nil, nil
	}
}

// bind makes sure that there is a connection, and that it is bound as who.
func (s *session) bind(who Bind) error {
	if s.boundAs != nil && *s.boundAs == who {
		return nil
	}
	request := &goldap.SimpleBindRequest{Username: who.DN, Password: who.Password, AllowEmptyPassword: who.IsAnonymous}
	if who.isUser() {
		name, err := s.bindName()
		if err != nil {
			return err
		}
		request.Username, request.Password = name, s.user.Password
	}
	var err error
	s.boundAs = nil
	if s.conn == nil {
		err = s.connect(request)
	} else {
		_, err = s.conn.SimpleBind(request)
	}
	switch {
	case err == nil:
		s.boundAs = &who
		return nil
	case isWrongLogin(err) && who.isUser():
		return auth.DenialError("unknown user or wrong password")
	case isWrongLogin(err):
		return fmt.Errorf("the directory refuses the broker's own bind as %q", who.DN)
	}
	return err
}

// bindName returns the name that the user binds with.
func (s *session) bindName() (string, error) {
	switch o := &s.backend.options; {
	case s.user.Password == "":
		return "", errNoPassword
	case o.LookupAttribute != "" && !o.LookupBind.isUser():
		return s.user.DN, nil
	default:
		return cmp.Or(o.UserBind, o.UserDN).asDN(s.variables)
	}
}

func isWrongLogin(err error) bool {
	return goldap.IsErrorAnyOf(err, goldap.LDAPResultInvalidCredentials, goldap.LDAPResultInvalidDNSyntax, goldap.LDAPResultNoSuchObject)
}

// connect finds a server that answers the first bind. Each gets an equal share of the
// time that is left, so that one that hangs leaves some for the next.
func (s *session) connect(first *goldap.SimpleBindRequest) error {
	servers := s.backend.options.Servers
	deadline, _ := s.ctx.Deadline()
	start := int(s.backend.lastGood.Load())
	var failures []error
	for tried := range servers {
		i := (start + tried) % len(servers)
		share := time.Until(deadline) / time.Duration(len(servers)-tried)
		err := s.connectTo(servers[i], time.Now().Add(share), first)
		if err == nil || isWrongLogin(err) {
			s.backend.lastGood.Store(int32(i))
			return err
		}
		s.close()
		failures = append(failures, fmt.Errorf("%s: %s", servers[i], err.Error()))
	}
	return errors.Join(failures...)
}

func (s *session) connectTo(host string, deadline time.Time, first *goldap.SimpleBindRequest) error {
	o := &s.backend.options
	socket, err := (&net.Dialer{Deadline: deadline}).DialContext(s.ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(o.Port)))
	if err != nil {
		return err
	}
	// The library takes no context, but all that it waits for ends with the socket.
	closeSocket := func() { _ = socket.Close() }
	stopWatching := context.AfterFunc(s.ctx, closeSocket)
	defer time.AfterFunc(time.Until(deadline), closeSocket).Stop()

	tlsConfig := s.backend.tls.Clone()
	tlsConfig.ServerName = cmp.Or(tlsConfig.ServerName, host)
	stream := socket
	if o.UseTLS {
		secured := tls.Client(socket, tlsConfig)
		if err := secured.Handshake(); err != nil {
			stopWatching()
			closeSocket()
			return err
		}
		stream = secured
	}
	conn := goldap.NewConn(stream, o.UseTLS)
	conn.SetTimeout(o.Timeout)
	conn.Start()
	s.conn, s.hangUp = conn, func() {
		_ = conn.Close() // nothing is left to be said
		stopWatching()
	}
	if o.StartTLS {
		if err := conn.StartTLS(tlsConfig); err != nil {
			return fmt.Errorf("StartTLS: %s", err.Error())
		}
	}
	_, err = conn.SimpleBind(first)
	return err
}

func (s *session) search(base string, scope int, filter string, attributes ...string) ([]*goldap.Entry, error) {
	return s.searchAs(s.backend.options.OtherBind, base, scope, filter, attributes...)
}

// searchAs returns errNoEntry if there is no base. It follows no referral.
func (s *session) searchAs(who Bind, base string, scope int, filter string, attributes ...string) ([]*goldap.Entry, error) {
	if err := s.bind(who); err != nil {
		return nil, err
	}
	if len(attributes) == 0 {
		attributes = []string{"1.1"} // which means none
	}
	result, err := s.conn.Search(&goldap.SearchRequest{
		BaseDN: base, Scope: scope, Filter: filter, Attributes: attributes, SizeLimit: maxEntries, EnforceSizeLimit: true,
	})
	switch {
	case goldap.IsErrorAnyOf(err, goldap.LDAPResultNoSuchObject, goldap.LDAPResultInvalidDNSyntax):
		return nil, errNoEntry
	case err != nil:
		return nil, err
	}
	return result.Entries, nil
}

const anyEntry = "(objectClass=*)"

func equality(attribute, value string) string {
	return "(" + attribute + "=" + goldap.EscapeFilter(value) + ")"
}

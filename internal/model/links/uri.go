package links

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
)

// URI is where one end of a link is. It prints and encodes without its user, password and query.
type URI struct {
	// Addr is the host and port. It is empty for this broker, which is never dialled.
	Addr  string
	VHost string
	// User is empty, and HasPassword false, if the URI has none.
	User, Password string
	HasPassword    bool

	// TLS is nil for the scheme amqp.
	TLS *TLS
	// Mechanisms are the SASL mechanisms to try, in order. Empty means the usual ones.
	Mechanisms []string
	Heartbeat  time.Duration // 0 is none
	Timeout    time.Duration // of connecting
	FrameMax   int           // 0 leaves it to the link
	// Hostname is what the open of AMQP 1.0 names. It is empty for an end of another protocol.
	Hostname string

	shown      string
	query      url.Values
	namesVHost bool
}

// LocalURI returns that of a vhost of this broker.
func LocalURI(vhost string) URI {
	return URI{VHost: vhost, shown: "amqp:///" + url.PathEscape(vhost), namesVHost: true}
}

// TLS is what the query of an amqps URI says.
type TLS struct {
	CAFile, CertFile, KeyFile, KeyPassword string
	// ServerName is what the certificate must be for. It is empty if any name will do.
	ServerName string
	// SkipsVerification is verify=verify_none.
	SkipsVerification bool
}

const (
	defaultHeartbeat = 10 * time.Second
	defaultTimeout   = 10 * time.Second
)

// String is the URI as a status, a log or a header may show it.
func (u URI) String() string { return u.shown }

// MarshalText implements encoding.TextMarshaler.
func (u URI) MarshalText() ([]byte, error) { return []byte(u.shown), nil }

// IsLocal tells whether the end is this broker.
func (u URI) IsLocal() bool { return u.Addr == "" }

var errMalformedURI = errors.New("it is malformed. In a user, a password, a vhost or a value, the characters @ / ? # % and space must be percent-encoded")

// ParseURI reads an AMQP URI with RabbitMQ's query keys. Its errors repeat no part of text.
func ParseURI(text string) (URI, error) {
	text = strings.TrimSpace(text)
	parsed, err := url.Parse(text)
	if err != nil {
		return URI{}, errMalformedURI
	}
	port, isAMQP := map[string]string{"amqp": "5672", "amqps": "5671"}[parsed.Scheme]
	if !isAMQP || !strings.HasPrefix(text[len(parsed.Scheme):], "://") {
		return URI{}, errors.New("it must begin with amqp:// or amqps://")
	}
	// A password with a bare / or ? ends the authority early, and its parts would then be
	// shown as the host and the vhost. What gives that away is the @ that comes too late.
	query, err := url.ParseQuery(strings.ReplaceAll(parsed.RawQuery, "+", "%2B"))
	path := parsed.EscapedPath()
	if err != nil || strings.Contains(text, "#") || strings.Contains(path+parsed.RawQuery, "@") || strings.Count(path, "/") > 1 {
		return URI{}, errMalformedURI
	}
	u := URI{
		VHost: cmp.Or(strings.TrimPrefix(parsed.Path, "/"), "/"), User: parsed.User.Username(),
		Heartbeat: defaultHeartbeat, Timeout: defaultTimeout,
		shown: parsed.Scheme + "://" + parsed.Host + path, query: query, namesVHost: path != "",
	}
	u.Password, u.HasPassword = parsed.User.Password()
	port = cmp.Or(parsed.Port(), port)
	switch number, err := strconv.ParseUint(port, 10, 16); {
	case err != nil || number == 0:
		return URI{}, errors.New("its port is out of range")
	case len(u.VHost) > amqp.MaxShortString:
		return URI{}, errors.New("its vhost is longer than 255 bytes")
	case parsed.Hostname() != "":
		u.Addr = net.JoinHostPort(parsed.Hostname(), port)
	case parsed.Host != "":
		return URI{}, errors.New("it has a port and no host")
	}
	if parsed.Scheme == "amqps" {
		u.TLS, err = readTLS(query, parsed.Hostname())
	}
	if err := cmp.Or(err, u.readQuery(query)); err != nil {
		return URI{}, err
	}
	return u, nil
}

func readTLS(query url.Values, host string) (*TLS, error) {
	t := &TLS{
		CAFile: query.Get("cacertfile"), CertFile: query.Get("certfile"), KeyFile: query.Get("keyfile"), KeyPassword: query.Get("password"),
		ServerName: cmp.Or(query.Get("server_name_indication"), host), SkipsVerification: query.Get("verify") == "verify_none",
	}
	if t.ServerName == "disable" {
		t.ServerName = ""
	}
	switch {
	case query.Has("verify") && !t.SkipsVerification && query.Get("verify") != "verify_peer":
		return nil, errors.New("verify must be verify_peer or verify_none")
	case t.KeyFile != "" && t.CertFile == "":
		return nil, errors.New("it has a keyfile and no certfile")
	}
	return t, nil
}

// readQuery passes over the keys that it does not know, as RabbitMQ does.
func (u *URI) readQuery(query url.Values) error {
	for _, setting := range []struct {
		key   string
		limit uint64
		set   func(int)
	}{
		{"heartbeat", math.MaxUint16, func(n int) { u.Heartbeat = time.Duration(n) * time.Second }},
		{"connection_timeout", math.MaxInt32, func(n int) { u.Timeout = cmp.Or(time.Duration(n)*time.Millisecond, u.Timeout) }},
		{"frame_max", math.MaxInt32, func(n int) { u.FrameMax = n }},
		{"channel_max", math.MaxUint16, func(int) {}}, // a link needs three channels at most
	} {
		if !query.Has(setting.key) {
			continue
		}
		n, err := strconv.ParseUint(query.Get(setting.key), 10, 64)
		if err != nil || n > setting.limit {
			return fmt.Errorf("%s must be a whole number from 0 to %d", setting.key, setting.limit)
		}
		setting.set(int(n))
	}
	for _, mechanism := range query["auth_mechanism"] {
		mechanism = strings.ToUpper(mechanism)
		if mechanism != "PLAIN" && mechanism != "AMQPLAIN" && mechanism != "EXTERNAL" {
			return errors.New("auth_mechanism must be plain, amqplain or external")
		}
		u.Mechanisms = append(u.Mechanisms, mechanism)
	}
	return nil
}

// readQuery10 reads the keys that only an end over AMQP 1.0 has.
func (u *URI) readQuery10() error {
	u.Hostname, _, _ = net.SplitHostPort(u.Addr) // a URI without a host is refused
	if u.namesVHost && u.VHost != "/" {
		u.Hostname = "vhost:" + u.VHost
	}
	u.Hostname = cmp.Or(u.query.Get("hostname"), u.Hostname)
	if u.query.Has("idle_time_out") {
		milliseconds, err := strconv.ParseUint(u.query.Get("idle_time_out"), 10, 31)
		if err != nil {
			return fmt.Errorf("idle_time_out must be a whole number from 0 to %d", math.MaxInt32)
		}
		u.Heartbeat = time.Duration(milliseconds) * time.Millisecond
	}
	switch sasl := u.query.Get("sasl"); {
	case sasl == "plain" && u.User == "":
		return errors.New("sasl=plain needs a user")
	case sasl == "plain", sasl == "external":
		u.Mechanisms = []string{strings.ToUpper(sasl)}
	case sasl == "anon", sasl == "" && u.User == "" && len(u.Mechanisms) == 0:
		u.Mechanisms = []string{"ANONYMOUS"}
	case sasl != "":
		return errors.New("sasl must be plain, external or anon")
	}
	return nil
}

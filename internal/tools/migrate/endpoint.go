package migrate

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
)

// Endpoint is a broker as the user has given it.
type Endpoint struct {
	// URL is an AMQP or a management URL. AMQP and HTTP are for the other of the
	// two, where it cannot be worked out.
	URL, AMQP, HTTP string
	// Password is for URLs that have none.
	Password string
	// These are PEM files. Without CAFile the system's authorities are trusted.
	CAFile, CertFile, KeyFile string
}

// addresses are an endpoint's URLs, each with its login.
type addresses struct {
	// amqp is nil if the management API must be asked for it.
	amqp, http *url.URL
	// vhost is the one that an AMQP URL names, if any.
	vhost string
}

// resolve names the endpoint in errors by its flag, such as --from.
func (e Endpoint) resolve(flag string) (a addresses, err error) {
	var login *url.Userinfo
	for _, given := range []struct{ flag, text, scheme string }{{flag, e.URL, ""}, {flag + "-amqp", e.AMQP, "amqp"}, {flag + "-http", e.HTTP, "http"}} {
		if given.text == "" {
			continue
		}
		u, err := parseURL(given.text)
		if err != nil {
			return a, fmt.Errorf("%s: %w", given.flag, err)
		}
		slot := &a.http
		if strings.HasPrefix(u.Scheme, "amqp") {
			slot = &a.amqp
		}
		switch {
		case !strings.HasPrefix(u.Scheme, given.scheme):
			return a, fmt.Errorf("%s must start with %s:// or %[2]ss://", given.flag, given.scheme)
		case *slot != nil:
			return a, fmt.Errorf("%s and %s both give the %s address", flag, given.flag, given.scheme)
		}
		*slot, login = u, cmp.Or(login, u.User)
	}
	if a.http == nil {
		a.http = usualManagementURL(a.amqp)
		if a.http == nil {
			return a, fmt.Errorf("%s has no standard port, so give the management address too, as %[1]s-http http://HOST:PORT", flag)
		}
	}
	// People paste these from a browser or from a script.
	prefix := strings.TrimSuffix(strings.TrimRight(a.http.Path, "/"), "/api")
	a.http = &url.URL{Scheme: a.http.Scheme, Host: a.http.Host, Path: prefix, User: e.complete(a.http.User, login)}
	if a.amqp != nil {
		a.vhost = strings.TrimPrefix(a.amqp.Path, "/")
		a.amqp.User, a.amqp.Path, a.amqp.RawPath = e.complete(a.amqp.User, login), "", ""
	}
	return a, nil
}

// parseURL never repeats the text, which may hold a password.
func parseURL(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	u, err := url.Parse(text)
	scheme, rest, _ := strings.Cut(text, "://")
	switch strings.ToLower(scheme) {
	case "amqp", "amqps", "http", "https":
	default:
		return nil, errors.New("the URL must start with amqp://, amqps://, http:// or https://")
	}
	// A stray delimiter in a password would make the password pass for a host.
	if end := strings.IndexAny(rest, "/?#"); err != nil || u.Hostname() == "" || end >= 0 && strings.Contains(rest[end:], "@") {
		return nil, errors.New("the URL is not SCHEME://USER:PASSWORD@HOST:PORT: percent-encode any of @ / ? # % in a password or a vhost")
	}
	return u, nil
}

// usualManagementURL does not guess beyond the standard ports, since it is given a password.
func usualManagementURL(amqp *url.URL) *url.URL {
	switch port := amqp.Port(); {
	case amqp.Scheme == "amqp" && (port == "" || port == "5672"):
		return &url.URL{Scheme: "http", Host: net.JoinHostPort(amqp.Hostname(), "15672")}
	case amqp.Scheme == "amqps" && (port == "" || port == "5671"):
		return &url.URL{Scheme: "https", Host: net.JoinHostPort(amqp.Hostname(), "15671")}
	}
	return nil
}

// complete fills in a URL's login from the endpoint's first one, then from
// Password, and last with guest's.
func (e Endpoint) complete(own, first *url.Userinfo) *url.Userinfo {
	login := cmp.Or(own, first, url.User("guest"))
	password, given := login.Password()
	if !given && login.Username() == first.Username() {
		password, given = first.Password()
	}
	if !given {
		password = e.Password
		if password == "" && login.Username() == "guest" {
			password = "guest"
		}
	}
	return url.UserPassword(login.Username(), password)
}

// tlsConfig returns nil if no file is given.
func (e Endpoint) tlsConfig() (config *tls.Config, err error) {
	if e.CAFile+e.CertFile+e.KeyFile == "" {
		return config, nil
	}
	config = &tls.Config{MinVersion: tls.VersionTLS12}
	if e.CAFile != "" {
		pem, err := os.ReadFile(e.CAFile)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", e.CAFile)
		}
	}
	if e.CertFile+e.KeyFile != "" {
		pair, err := tls.LoadX509KeyPair(cmp.Or(e.CertFile, e.KeyFile), cmp.Or(e.KeyFile, e.CertFile))
		if err != nil {
			return nil, fmt.Errorf("client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

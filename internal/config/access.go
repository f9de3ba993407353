package config

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/auth/certname"
)

func (l *loader) readAccess() {
	c := &l.cfg
	user := set(l, &c.DefaultUser, name, "default_user")
	set(l, &c.DefaultPass, password, "default_pass")
	set(l, &c.DefaultVHost, name, "default_vhost")
	l.readPermissions(&c.DefaultPermissions, "default_permissions.")
	l.readDefaultUserTags()
	l.readLoopbackUsers(user)
	l.readMechanisms()
	l.readCertificateLogin()

	if c.DefaultPass == guest && !slices.Contains(c.LoopbackUsers, c.DefaultUser) {
		l.warn(Setting{Origin: "default user"},
			"may log in from anywhere with the well-known password of guest/guest; set RABBITMQ_DEFAULT_PASS or default_pass")
	}
}

func (l *loader) readPermissions(p *Permissions, prefix string) {
	set(l, &p.Configure, expression, prefix+"configure")
	set(l, &p.Write, expression, prefix+"write")
	set(l, &p.Read, expression, prefix+"read")
}

func (l *loader) readDefaultUserTags() {
	const prefix = "default_user_tags."
	tags := map[string]bool{}
	for _, s := range l.take(func(key string) bool { return strings.HasPrefix(key, prefix) }) {
		if on, err := boolean(s.Value); l.check(s, err) {
			tags[memberName(s.Key, prefix)] = on
		}
	}
	if len(tags) > 0 {
		l.cfg.DefaultUserTags = chosen(tags)
	}
}

// readLoopbackUsers keeps guest to loopback unless the operator lets it out,
// by name, with none, or by choosing it through the environment.
func (l *loader) readLoopbackUsers(defaultUser Setting) {
	const family = "loopback_users"
	restricted := map[string]bool{guest: defaultUser.Origin != defaultUserVariable || defaultUser.Value != guest}
	for _, s := range l.takeFamily(family) {
		if s.Key == family {
			if s.Value == "none" {
				clear(restricted)
			} else {
				l.fail(s, "expected none; for one user, write loopback_users.NAME = true")
			}
			continue
		}
		on, err := boolean(s.Value)
		if err != nil {
			l.warn(s, "is neither true nor false, so as in RabbitMQ this user may log in from anywhere")
		}
		restricted[memberName(s.Key, family+".")] = on
	}
	l.cfg.LoopbackUsers = chosen(restricted)
}

func (l *loader) readMechanisms() {
	c := &l.cfg
	items, source := l.list("auth_mechanisms")
	if source.given() {
		c.AuthMechanisms = parseEach(l, items, oneOf("PLAIN", "AMQPLAIN", "ANONYMOUS", "EXTERNAL"))
	}
	set(l, &c.Anonymous.User, name, "anonymous_login_user")
	set(l, &c.Anonymous.Password, password, "anonymous_login_pass")
	if c.Anonymous.User == "none" {
		c.AuthMechanisms = slices.DeleteFunc(c.AuthMechanisms, func(m string) bool { return m == "ANONYMOUS" })
	}
	if len(c.AuthMechanisms) == 0 {
		l.fail(source, "no usable mechanism is left, so nobody could log in")
	}
	if slices.Contains(c.AuthMechanisms, "EXTERNAL") && !c.TLS.VerifyPeer {
		l.warn(source, "EXTERNAL logins will fail without ssl_options.verify = verify_peer")
	}
}

func (l *loader) readCertificateLogin() {
	c := &l.cfg
	set(l, &c.CertLoginFrom, choice(map[string]string{
		LoginFromDistinguishedName:      LoginFromDistinguishedName,
		LoginFromCommonName:             LoginFromCommonName,
		LoginFromSubjectAlternativeName: LoginFromSubjectAlternativeName,
		"subject_alt_name":              LoginFromSubjectAlternativeName,
	}), "ssl_cert_login_from")
	set(l, &c.CertLoginName.Kind, oneOf(certname.DNS, certname.Email, certname.URI, certname.IP, certname.Other), "ssl_cert_login_san_type")
	set(l, &c.CertLoginName.Index, integer(0, math.MaxInt32), "ssl_cert_login_san_index")
}

// chosen returns the names that are switched on, sorted.
func chosen(switches map[string]bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(switches)), func(key string) bool { return !switches[key] })
}

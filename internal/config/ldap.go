package config

import (
	"cmp"
	"errors"
	"math"
	"regexp"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/auth/ldap"
)

const ldapPrefix = "auth_ldap."

// attributePattern is a name or a number, with any options. It goes into filters as it is.
var attributePattern = regexp.MustCompile(`^[A-Za-z\d][A-Za-z\d.;_-]*$`)

func (l *loader) readLDAP(source Setting) {
	o := &ldap.Options{Port: 389, Timeout: auth.DefaultTimeout, Concurrency: auth.DefaultConcurrency, UserDN: "${username}"}
	l.cfg.Logins.LDAP = o
	servers, _ := l.list(ldapPrefix + "servers")
	o.Servers = parseEach(l, servers, name)
	if len(o.Servers) == 0 {
		l.fail(source, "ldap needs "+ldapPrefix+"servers.1")
	}
	set(l, &o.Port, integer(1, math.MaxUint16), ldapPrefix+"port")
	set(l, &o.Timeout, orLongest(backendTimeout), ldapPrefix+"timeout")
	set(l, &o.Concurrency, integer(1, 1024), ldapPrefix+"connection_pool_size", ldapPrefix+"pool_size")
	set(l, &o.UseTLS, boolean, ldapPrefix+"use_ssl")
	startTLS := set(l, &o.StartTLS, boolean, ldapPrefix+"use_starttls")
	if o.UseTLS && o.StartTLS {
		l.fail(startTLS, "cannot go with "+ldapPrefix+"use_ssl")
	}
	l.readClientTLS(&o.TLS, ldapPrefix+"ssl_options")

	set(l, &o.UserDN, ldap.LoginNames.Template, ldapPrefix+"user_dn_pattern")
	set(l, &o.UserBind, orNone(ldap.LoginNames.Template), ldapPrefix+"user_bind_pattern")
	lookup := set(l, &o.LookupAttribute, orNone(attribute), ldapPrefix+"dn_lookup_attribute")
	set(l, &o.LookupBase, orNone(text), ldapPrefix+"dn_lookup_base")
	if o.LookupAttribute != "" && o.LookupBase == "" {
		l.fail(lookup, "needs "+ldapPrefix+"dn_lookup_base")
	}
	o.LookupBind, o.OtherBind = l.readBind(ldapPrefix+"dn_lookup_bind"), l.readBind(ldapPrefix+"other_bind")
	set(l, &o.GroupBase, orNone(text), ldapPrefix+"group_lookup_base")
	o.GroupBase = cmp.Or(o.GroupBase, o.LookupBase)

	reader := func(names ldap.Names) queryReader { return queryReader{names: names, hasGroupBase: o.GroupBase != ""} }
	o.VHostQuery, o.ResourceQuery, o.TopicQuery = ldap.Constant(true), ldap.Constant(true), ldap.Constant(true)
	set(l, &o.VHostQuery, fromTerm(reader(ldap.VHostNames).query), ldapPrefix+"queries.vhost_access")
	set(l, &o.ResourceQuery, fromTerm(reader(ldap.ResourceNames).query), ldapPrefix+"queries.resource_access")
	set(l, &o.TopicQuery, fromTerm(reader(ldap.TopicNames).query), ldapPrefix+"queries.topic_access")
	set(l, &o.Tags, fromTerm(reader(ldap.TagNames).tags), ldapPrefix+"queries.tags")
}

func (l *loader) readBind(key string) (bind ldap.Bind) {
	set(l, &bind.IsAnonymous, choice(map[string]bool{"as_user": false, "anon": true}), key)
	dn, secret := set(l, &bind.DN, text, key+".user_dn"), set(l, &bind.Password, password, key+".password")
	switch {
	case dn.given() != secret.given():
		l.fail(cmp.Or(dn, secret), "needs both "+key+".user_dn and "+key+".password")
	case dn.given() && bind.IsAnonymous:
		l.fail(dn, "cannot go with "+key+" = anon")
	}
	return bind
}

func attribute(value string) (string, error) {
	if !attributePattern.MatchString(value) {
		return "", errors.New("expected the name of an attribute")
	}
	return value, nil
}

//go:build logins

package logins

import (
	"fmt"
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/auth/ldap"
	"github.com/stowmq/stowmq/internal/server"
)

const (
	byPattern = "auth_ldap.user_dn_pattern = cn=${username},ou=people,dc=shop\n"
	byLookup  = `
		auth_ldap.dn_lookup_attribute = mail
		auth_ldap.dn_lookup_base = ou=people,dc=shop
		auth_ldap.dn_lookup_bind.user_dn = cn=broker,ou=people,dc=shop
		auth_ldap.dn_lookup_bind.password = hunter2
`
	asBroker = "auth_ldap.other_bind.user_dn = cn=broker,ou=people,dc=shop\nauth_ldap.other_bind.password = hunter2\n"
	byGroup  = `
		auth_ldap.group_lookup_base = ou=groups,dc=shop
		auth_ldap.queries.vhost_access = {in_group, "cn=vhost-${vhost},ou=groups,dc=shop"}
		auth_ldap.queries.tags = '''
			[{administrator, {in_group, "cn=admins,ou=groups,dc=shop"}},
			 {policymaker, {in_group_nested, "CN=Staff, ou=groups,dc=shop"}},
			 {monitoring, {'not', {in_group, "cn=missing,ou=groups,dc=shop"}}},
			 {impersonator, {'not', {in_group_nested, "cn=missing,ou=groups,dc=shop"}}},
			 {management, {'not', {equals, {attribute, "${user_dn}", "employeeType"}, "contractor"}}}]
		'''
`
	ownQueues = `
		auth_ldap.queries.resource_access = '''
			{for, [{resource, exchange, {constant, true}},
			       {resource, queue, {'or', [{in_group, "cn=missing,ou=groups,dc=shop"},
			                                 {match, {string, "${name}"}, {string, "^${username}-"}},
			                                 {equals, "${name}", {attribute, "${user_dn}", "ou"}}]}}]}
		'''
		auth_ldap.queries.topic_access = {'and', [{exists, "cn=${routing_key},ou=groups,dc=shop"}, {constant, true}]}
`
)

func person(name string) login { return login{name, "hunter2"} }

func (d *directory) conf() string {
	return fmt.Sprintf("auth_backends.1 = internal\nauth_backends.2 = ldap\nauth_ldap.servers.1 = 127.0.0.1\nauth_ldap.port = %d\n", d.port)
}

func TestDirectory(t *testing.T) {
	t.Parallel()
	d := startDirectory(t)

	t.Run("bind by pattern", func(t *testing.T) {
		r := start(t, d.conf()+byPattern)
		r.NoError(r.enter(person("ann"), "/"))
		r.NoError(r.enter(person("Doe, J. (ops)*"), "/"))
		for _, wrong := range []login{{"ann", "wrong"}, {"ann", ""}, {"", ""}, person(""), person("nobody"), person("ann "), person("eve,ou=former")} {
			r.ErrorIs(r.enter(wrong, "/"), errLogin, wrong)
		}
		r.NotContains(r.log.String(), "hunter2")
	})

	t.Run("bind by lookup", func(t *testing.T) {
		r := start(t, d.conf()+byLookup+byGroup)
		r.NoError(r.enter(person("ann@shop.test"), "/"))
		r.NoError(r.enter(person("doe@shop.test"), "/"))
		for _, wrong := range []login{
			{"ann@shop.test", "wrong"}, {"ann@shop.test", ""}, person("ann@*"), person("x)(cn=ann"), person("shared@shop.test"), person("cn=ann,ou=people,dc=shop"),
		} {
			r.ErrorIs(r.enter(wrong, "/"), errLogin, wrong)
		}
		r = start(t, d.conf()+byLookup+asBroker)
		r.NoError(r.enter(person("ann@shop.test"), "/"))
		r.ErrorIs(r.enter(login{"ann@shop.test", "wrong"}, "/"), errLogin, "the broker's own binds prove nothing")
	})

	t.Run("lookup after the bind", func(t *testing.T) {
		r := start(t, d.conf()+byGroup+`
			auth_ldap.user_bind_pattern = cn=${ad_user},ou=people,dc=${ad_domain}
			auth_ldap.user_dn_pattern = ${ad_user}@shop.test
			auth_ldap.dn_lookup_attribute = mail
			auth_ldap.dn_lookup_base = dc=shop`)
		r.Contains(r.get(person(`shop\ann`), "whoami"), "administrator")
		r.ErrorIs(r.enter(person("ann"), "/"), errLogin)
		r.ErrorIs(r.enter(login{`shop\ann`, "wrong"}, "/"), errLogin)
	})

	for name, more := range map[string]string{
		"as the user": "", "as the broker": asBroker, "cached": "auth_backends.2 = cache\nauth_cache.cached_backend = ldap",
	} {
		t.Run("groups, "+name, func(t *testing.T) {
			r := start(t, d.conf()+byPattern+byGroup+ownQueues+more)
			r.JSONEq(`{"tags":["administrator"]}`, r.get(person("ann"), "whoami?columns=tags"))
			r.JSONEq(`{"tags":["policymaker"]}`, r.get(person("bob"), "whoami?columns=tags"))
			r.want(http.StatusCreated, person("ann"), "PUT vhosts/shop", "")
			r.want(http.StatusCreated, person("ann"), "PUT vhosts/without-group", "")
			r.NoError(r.enter(person("ann"), "shop"))
			r.NoError(r.enter(person("Doe, J. (ops)*"), "/"))
			r.ErrorIs(r.enter(person("bob"), "shop"), errVHost)
			r.JSONEq(`[{"name":"/"}]`, r.get(person("bob"), "vhosts?columns=name"))

			c := r.dial(person("b.b"))
			c.DurableQueue("b.b-1", nil)
			c.DurableQueue("sales", nil)
			r.refused(c, declaring("bob-1", nil))
			c.Send("amq.topic", "staff", "1")
			r.refused(c, publishing("amq.topic", "nobody"))
		})
	}

	t.Run("internal permissions", func(t *testing.T) {
		r := start(t, d.conf()+byPattern+"auth_backends.2.authz = internal")
		r.ErrorIs(r.enter(person("ann"), "/"), errLogin)
		r.addNamesake()
		r.NoError(r.enter(person("ann"), "/"))
	})

	t.Run("a name that a certificate has proved", func(t *testing.T) {
		logIn := func(name, conf string) (auth.Principal, error) {
			var s server.Server
			configured(t, d.conf()+byPattern+byGroup+conf, new(logBuffer))(&s)
			backend, err := ldap.New(*s.Config.Logins.LDAP)
			require.NoError(t, err)
			return backend.Login(t.Context(), auth.Credentials{Name: name, Proof: auth.ByCertificate})
		}
		_, err := logIn("ann", "")
		require.ErrorContains(t, err, "auth_ldap.other_bind")
		_, err = logIn("nobody", asBroker)
		require.ErrorContains(t, err, "no such entry")
		ann, err := logIn("ann", asBroker)
		require.NoError(t, err)
		require.Equal(t, []string{"administrator"}, ann.Tags)
	})

	t.Run("links", func(t *testing.T) {
		r := start(t, d.conf()+byPattern+byGroup)
		c := r.dial(guest)
		c.DurableQueue("ann-out", nil)
		c.Send("", c.DurableQueue("in", nil), "1")
		r.want(http.StatusCreated, person("bob"), "PUT parameters/shovel/%2F/s", shovel("amqp://", "in"))
		c.AwaitDepth("ann-out", 1)

		r = start(t, d.conf()+byPattern+byGroup+ownQueues)
		r.want(http.StatusCreated, person("bob"), "PUT parameters/shovel/%2F/s", shovel("amqp://", "in"))
		r.awaitLog("unless auth_ldap.other_bind names another")
	})

	for name, mode := range map[string]string{
		"TLS": fmt.Sprintf("auth_ldap.use_ssl = true\nauth_ldap.port = %d\n", d.tlsPort), "StartTLS": "auth_ldap.use_starttls = true\n",
	} {
		t.Run(name, func(t *testing.T) {
			stranger, _ := newCertificate(t)
			trusted := "auth_ldap.ssl_options.cacertfile = " + d.certFile + "\n"
			for options, want := range map[string]error{
				trusted: nil, "auth_ldap.ssl_options.cacertfile = " + stranger: errLogin,
				trusted + "auth_ldap.ssl_options.sni = other.test": errLogin,
			} {
				require.ErrorIs(t, start(t, d.conf()+byPattern+mode+options).enter(person("ann"), "/"), want, options)
			}
		})
	}

	t.Run("a server that hangs leaves time for the next", func(t *testing.T) {
		silent, err := net.Listen("tcp", fmt.Sprintf("127.0.0.2:%d", d.port))
		require.NoError(t, err)
		defer silent.Close()
		r := start(t, d.conf()+byPattern+"auth_ldap.servers.0 = 127.0.0.2\nauth_ldap.timeout = 4000")
		r.NoError(r.enter(person("ann"), "/"))
	})

	t.Run("slow, and then down", func(t *testing.T) {
		require.NoError(t, d.freeze())
		for _, mode := range []string{"", "auth_ldap.use_starttls = true"} {
			r := start(t, d.conf()+byPattern+"auth_ldap.timeout = 200\n"+mode)
			r.ErrorIs(r.enter(person("ann"), "/"), errLogin)
			r.awaitLog("ldap: no answer within 200ms")
			r.NoError(r.enter(guest, "/"))
		}
		d.stop()
		r := start(t, d.conf()+byPattern)
		r.ErrorIs(r.enter(person("ann"), "/"), errLogin)
		r.awaitLog("connection refused")
	})
}

package config

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/auth/ldap"
)

const (
	withLDAP   = "auth_backends.1 = ldap\nauth_ldap.servers.1 = ldap.test\n"
	withOAuth2 = "auth_backends.1 = oauth2\nauth_oauth2.resource_server_id = mq\nauth_oauth2.issuer = https://id.test/realm/\n"
)

func TestBackEndsAreInTheOrderOfTheirNumbers(t *testing.T) {
	logins := mustLoad(t, withLDAP+`
		auth_backends.10 = rabbit_auth_backend_internal
		auth_backends.2.authn = cache
		auth_backends.2.authz = internal
		auth_cache.cached_backend = http`, nil).Logins
	assert.Equal(t, []auth.Step{{Authn: "ldap", Authz: "ldap"}, {Authn: "http", Authz: "internal"}, {Authn: "internal", Authz: "internal"}}, logins.Steps)
	assert.Equal(t, []string{"http"}, logins.Cached)
}

func TestResourceServersInheritWhatTheyDoNotSet(t *testing.T) {
	servers := mustLoad(t, withOAuth2+`
		auth_oauth2.preferred_username_claims.1 = email
		auth_oauth2.resource_servers.1.id = dev
		auth_oauth2.resource_servers.1.oauth_provider_id = other
		auth_oauth2.resource_servers.prod.scope_prefix = ''
		auth_oauth2.oauth_providers.other.jwks_uri = https://other.test/keys`, nil).Logins.OAuth2
	var got []string
	for _, s := range servers {
		got = append(got, strings.Join([]string{s.ID, s.ScopePrefix, s.NameClaims[0], s.Provider.DiscoveryURL + s.Provider.Endpoints.Keys}, " "))
	}
	const discovery = "https://id.test/realm/.well-known/openid-configuration"
	assert.Equal(t, []string{"mq mq. email " + discovery, "dev dev. email https://other.test/keys", "prod  email " + discovery}, got)
}

func TestAdvancedConfigMeansWhatTheKeysDo(t *testing.T) {
	want := mustLoad(t, strings.ReplaceAll(`
		auth_backends.1.authn = ldap
		auth_backends.1.authz = internal
		auth_backends.2 = oauth2
		auth_ldap.servers.1 = ldap.test
		auth_ldap.other_bind.user_dn = cn=broker
		auth_ldap.other_bind.password = hunter2
		auth_ldap.queries.tags = [{administrator, {in_group, "cn=a\\,b", "uniqueMember"}}]
		auth_ldap.queries.vhost_access = '''
			{'or', [{exists, "ou=${vhost}"},  % a comment
			        {constant, false}]}
		'''
		auth_oauth2.resource_server_id = mq
		auth_oauth2.additional_scopes_key = roles
		auth_oauth2.scope_aliases.1.alias = api://ops
		auth_oauth2.scope_aliases.1.scope = mq.tag:monitoring mq.read:*/*
		auth_oauth2.default_key = a.b
		auth_oauth2.signing_keys.a\.b = /key.pem
		auth_oauth2.signing_keys.shared = {"kty":"MAC","value":"hunter2"}
		auth_oauth2.https.cacertfile = /ca.pem`, "\n", "\r\n"), nil)
	got, messages := folder{"advanced.config": `[
		{rabbit, [{auth_backends, [{rabbit_auth_backend_ldap, rabbit_auth_backend_internal}, rabbit_auth_backend_oauth2]}]},
		{rabbitmq_auth_backend_ldap, [
			{servers, ["ldap.test"]}, {other_bind, {"cn=broker", "hunter2"}},
			{tag_queries, [{administrator, {in_group, "cn=a\\,b", "uniqueMember"}}]},
			{vhost_access_query, {'or', [{exists, "ou=${vhost}"}, {constant, false}]}}]},
		{rabbitmq_auth_backend_oauth2, [
			{resource_server_id, <<"mq">>}, {extra_scopes_source, <<"roles">>},
			{scope_aliases, #{<<"api://ops">> => [<<"mq.tag:monitoring">>, <<"mq.read:*/*">>]}},
			{key_config, [{default_key, <<"a.b">>}, {cacertfile, "/ca.pem"}, {signing_keys, #{
				<<"a.b">> => {pem_file, "/key.pem"}, <<"shared">> => {map, #{<<"kty">> => <<"MAC">>, <<"value">> => <<"hunter2">>}}}}]}]}
	].`}.load(t, nil)
	require.Empty(t, messages)
	assert.Equal(t, want.Logins, got.Logins)
	assert.Equal(t, ldap.Or{ldap.Exists{DN: "ou=${vhost}"}, ldap.Constant(false)}, got.Logins.LDAP.VHostQuery)
	var described strings.Builder
	require.NoError(t, got.Describe(&described))
	assert.Contains(t, described.String(), "ldap with rights from internal")
	assert.NotContains(t, described.String(), "hunter2")
}

func TestLoginSettingsThatCannotWorkStopTheStart(t *testing.T) {
	const vhosts = withLDAP + "auth_ldap.queries.vhost_access = "
	for conf, want := range map[string]string{
		vhosts + `{in_grup, "cn=a"}`:                              "expected a query",
		vhosts + `{in_group, "cn=a"`:                              "expected an Erlang term",
		vhosts + `{in_group, "cn=${name}"}`:                       "the only variables here are",
		vhosts + `{for, [{permission, read, {constant, true}}]}`:  "the only variables here are",
		vhosts + `{in_group, "cn=a", "member)(x"}`:                "expected the name of an attribute",
		vhosts + `{in_group_nested, "cn=a"}`:                      "needs auth_ldap.group_lookup_base",
		vhosts + `{match, "${vhost}", "("}`:                       "needs a regular expression",
		vhosts + `{'and', {constant, true}}`:                      "expected a list",
		vhosts + "'''\n{constant, true}":                          "must end at a line",
		withLDAP + "auth_ldap.queries.vhost_acess = x":            "check its spelling",
		withLDAP + "auth_ldap.ssl_options.crl_check = true":       "revocation lists",
		withLDAP + "auth_ldap.other_bind.user_dn = cn=a":          "needs both",
		withLDAP + "auth_ldap.dn_lookup_attribute = mail":         "needs auth_ldap.dn_lookup_base",
		"auth_backends.1 = ldap":                                  "needs auth_ldap.servers",
		"auth_backends.1 = oauth2":                                "needs auth_oauth2.resource_server_id",
		withOAuth2 + "auth_oauth2.jwks_uri = http://id.test/keys": "expected an https URL",
		withOAuth2 + "auth_oauth2.algorithms.1 = none":            "expected an algorithm",
		withOAuth2 + "auth_oauth2.resource_server_type = mq":      "rich authorization",
		withOAuth2 + "management.oauth_enabled = true":            "needs management.oauth_client_id",
		"management.oauth_enabled = true":                         "oauth2 is not among",

		"auth_backends.1 = cache\nauth_cache.cached_backend = cache": "behind itself",
	} {
		_, _, err := load(t, conf, nil)
		assert.ErrorContains(t, err, want, conf)
	}
	_, warnings, err := load(t, "auth_ldap.queries.tags = x", nil)
	require.NoError(t, err)
	assert.Contains(t, warnings, "has no effect: ldap is not among auth_backends")
}

func FuzzLDAPQuery(f *testing.F) {
	f.Add(`{for, [{name, <<"a'\"\n">>, {'not', {match, {attribute, "${user_dn}", "ou"}, "^${name}"}}}]}`)
	f.Add(`{'or', [{in_group_nested, "cn=a", "member", onelevel}, {equals, "", {string, "\\"}}, {exists}]}`)
	read := fromTerm(queryReader{names: ldap.TopicNames, hasGroupBase: true}.query)
	f.Fuzz(func(t *testing.T, text string) {
		query, err := read(text)
		if err != nil {
			return
		}
		parsed, _ := parseTerm(text)
		again, err := read(parsed.String())
		require.NoError(t, err)
		require.Equal(t, query, again)
	})
}

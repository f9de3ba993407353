package config

import (
	"regexp"
	"slices"
	"strings"
)

// A leftoverRule says what becomes of keys that set nothing in a Config.
type leftoverRule struct {
	keys *regexp.Regexp
	// met are the values that ask for what the broker does anyway.
	met []string
	// Any other value is reported for this reason, and stops the start if the
	// key is about security.
	reason   string
	security bool
}

const (
	clientTLSGroups = `auth_(ldap|http)\.ssl_options|auth_oauth2\.(.*\.)?https`
	// tlsOption matches the start of a key in any group of TLS options, and clientTLSOption in those of our own connections.
	tlsOption       = `(ssl_options|management\.ssl|prometheus\.ssl|` + clientTLSGroups + `)\.`
	clientTLSOption = `(` + clientTLSGroups + `)\.`
)

func ignored(keys, reason string, met ...string) leftoverRule {
	return leftoverRule{keys: regexp.MustCompile(`(?i)^(` + keys + `)$`), met: met, reason: reason}
}

func refused(keys, reason string, met ...string) leftoverRule {
	rule := ignored(keys, reason, met...)
	rule.security = true
	return rule
}

// leftoverRules are tried in order. Whole families are refused near the end, so that
// a misspelt or newer security key fails safely.
var leftoverRules = []leftoverRule{
	ignored(`log\.console(\.enabled)?`, "the log always goes to standard error", "true"),
	ignored(`log\.(file|syslog|journald|exchange)`, "there is one log, on standard error", "false"),
	ignored(`log\..*`, "there is one log, on standard error"),
	ignored(`auth_ldap\.log`, "each refused login is logged with its reason", "false"),
	ignored(`auth_ldap\.idle_timeout`, "no connection to the directory is kept", "0"),
	ignored(`auth_cache\.cache_module(_args.*)?`, "there is one kind of cache"),
	ignored(clientTLSOption+`hostname_verification|auth_(ldap|http)\.ssl_hostname_verification`,
		"a server's name is checked, and its certificate may have a wildcard", "wildcard"),
	ignored(clientTLSOption+`(fail_if_no_peer_cert|reuse_sessions)`, "it means nothing to a client"),
	ignored(`management\.oauth_resource_servers\..*`, "the web UI signs in with management.oauth_client_id alone"),
	ignored(`cluster_formation\..*`, "the nodes are those of cluster_peers, or else of cluster_formation.classic_config.nodes, and wait for each other"),
	ignored(`cluster_partition_handling.*`, "the majority carries on, and a node that is cut off catches up by itself"),
	ignored(`(rabbitmq_)?((web_)?(mqtt|stomp)|stream)\..*`, "StowMQ speaks only AMQP, and serves streams over that"),
	ignored(`(rabbitmq_)?amqp1_0\..*`, "AMQP 1.0 is built in, and shares the settings of 0-9-1"),
	ignored(`(session|link)_max_per_\w+`, "an AMQP 1.0 session counts as a channel, and a receiving link as a consumer"),
	ignored(`(rabbitmq_)?\w*(shovel|federation)\..*`, "shovels and federation upstreams are set as parameters only, with set_parameter or in definitions"),
	ignored(`definitions\.hashing[._]algorithm`, "changes are always found with SHA-256", "sha256"),
	ignored(`quorum_queue\.continuous_membership_reconciliation\..*`, "queues get further members through add_member and grow", "false"),
	ignored(`(queue|exchange)_types\..*`, "types of queue and exchange cannot be turned on or off"),
	ignored(`deprecated_features\.permit\..*`, "no feature can be turned off"),
	ignored(`message_interceptors\..*`, "the interceptors are incoming.set_header_timestamp, incoming.set_header_routing_node and outgoing.timestamp"),
	ignored(`reverse_dns_lookups`, "clients are shown by address", "false"),
	ignored(`tcp_listen_options\.(nodelay|keepalive)`, "it is always on", "true"),
	ignored(`tcp_listen_options.*|num_acceptors\..*`, "sockets have the operating system's settings"),
	ignored(`collect_statistics.*|management_agent\..*|management\.(rates_mode|sample_retention_policies\..*|disable_stats|enable_queue_totals)`,
		"counts are read when they are asked for, and rates are always kept"),
	ignored(`(management|prometheus)\.(tcp|listener\.server)\.(compress|max_keepalive|\w+_timeout)|management\.http\.max_body_size`,
		"the HTTP server's limits are fixed"),
	ignored(`(raft|ra|mnesia\w*|metadata_store|erlang|kernel|distribution|sysmon_handler|classic_queue)\..*|net_ticktime|hipe_compile|`+
		`(background_gc|mnesia|mirroring|queue_index|vm_memory|delegate)_\w+`, "it tunes Erlang or RabbitMQ's storage"),
	ignored(tlsOption+`honor_(cipher|ecc)_order`, "the server always chooses, in its own order"),
	ignored(tlsOption+`client_renegotiation`, "renegotiation is never allowed", "false"),
	ignored(tlsOption+`secure_renegotiate`, "renegotiation is never allowed", "true"),
	ignored(tlsOption+`(dh|dhfile|log_level|log_alert|bypass_pem_cache|backlog|compress|max_keepalive|\w+_timeout)`,
		"it tunes the Erlang TLS server"),

	refused(`(auth_(ldap|http)\.)?ssl_options|(management|prometheus)\.ssl`, "the key is unknown; check its spelling", "none"),
	refused(`ssl\..*`, "the defaults of Erlang's TLS are not read; set ssl_options instead"),
	refused(`auth_oauth2\.(.*\.)?resource_server_type`, "rich authorization requests are not read"),
	refused(`auth_ldap\.anon_auth`, "an empty password never binds", "false"),
	refused(`management\.oauth_(response_type|initiated_logon_type)`, "the web UI begins each sign-in itself, and asks for a code", "code", "sp_initiated"),
	refused(`password_hashing_module`, "new passwords are hashed with SHA-256", "rabbit_password_hashing_sha256"),
	refused(`credential_validator\..*`, "passwords are not checked against rules", "rabbit_credential_validator_accept_everything"),
	refused(`definitions\.import_backend`, "definitions are read from local files only",
		"local_filesystem", "local", "rabbit_definitions_import_local_filesystem"),
	refused(tlsOption+`crl_.*`, "revocation lists are not checked", "false"),
	refused(`ssl_allow_poodle_attack`, "it cannot be turned on", "false"),
	refused(`management\.login_session_timeout`, "it is not configurable"),
	refused(`(ssl|tls|auth|anonymous|listener|loopback|trust_store|default_(user|pass|perm)|(management|prometheus)\.(ssl|tcp\.ip|restrictions)).*`,
		"the key is unknown; check its spelling"),

	ignored(`.*`, "StowMQ has no such setting"),
}

// reportLeftovers reports the settings that no rule took.
func (l *loader) reportLeftovers() {
	for _, s := range l.pending {
		if !keyPattern.MatchString(s.Key) {
			l.fail(Setting{Origin: s.Origin}, "expected key=value")
			continue
		}
		rule := leftoverRules[slices.IndexFunc(leftoverRules, func(rule leftoverRule) bool { return rule.keys.MatchString(s.Key) })]
		switch {
		case slices.Contains(rule.met, strings.ToLower(s.Value)):
		case rule.security:
			l.refuse(s, rule.reason)
		default:
			l.warn(s, "has no effect: "+rule.reason)
		}
	}
}

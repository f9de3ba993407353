package config

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// RabbitMQ turns rabbitmq.conf into the settings of its Erlang applications.
// advanced.config and the arguments of the runtime give those directly. This file
// turns them back into keys, so that each setting has one rule, whatever its source.

// renamedKeys has the paths of applications' settings, and the keys that they are
// in rabbitmq.conf. The first that begins a path holds.
var renamedKeys = [][2]string{
	{"rabbit.tcp_listeners", "listeners.tcp"},
	{"rabbit.ssl_listeners", "listeners.ssl"},
	{"rabbit.default_permissions.1", "default_permissions.configure"},
	{"rabbit.default_permissions.2", "default_permissions.write"},
	{"rabbit.default_permissions.3", "default_permissions.read"},
	{"rabbit.definitions.local_path", "definitions.local.path"},
	{"rabbit.disk_free_limit.mem_relative", "disk_free_limit.relative"},
	{"rabbit.quorum_cluster_size", "quorum_queue.initial_cluster_size"},
	{"rabbit.quorum_relaxed_checks_on_redeclaration", "quorum_queue.property_equivalence.relaxed_checks_on_redeclaration"},
	{"rabbit", ""},
	{"rabbitmq_management.tcp_config", "management.tcp"},
	{"rabbitmq_management.ssl_config.ssl_opts", "management.ssl"},
	{"rabbitmq_management.ssl_config.cowboy_opts", "management.ssl"},
	{"rabbitmq_management.ssl_config", "management.ssl"},
	{"rabbitmq_management.cors_allow_origins", "management.cors.allow_origins"},
	{"rabbitmq_management.cors_max_age", "management.cors.max_age"},
	{"rabbitmq_management.content_security_policy", "management.csp.policy"},
	{"rabbitmq_management.strict_transport_security", "management.hsts.policy"},
	{"rabbitmq_management", "management"},
	{"rabbitmq_prometheus.tcp_config", "prometheus.tcp"},
	{"rabbitmq_prometheus.ssl_config.ssl_opts", "prometheus.ssl"},
	{"rabbitmq_prometheus.ssl_config.cowboy_opts", "prometheus.ssl"},
	{"rabbitmq_prometheus.ssl_config", "prometheus.ssl"},
	{"rabbitmq_prometheus", "prometheus"},
	{"rabbitmq_auth_backend_ldap", "auth_ldap"},
	{"rabbitmq_auth_backend_http", "auth_http"},
	{"rabbitmq_auth_backend_oauth2", "auth_oauth2"},
	{"rabbitmq_auth_backend_cache", "auth_cache"},
	{"rabbitmq_web_dispatch.auth_backends", "http_dispatch.auth_backends"},
	{"rabbitmq_trust_store", "trust_store"},
}

var (
	notInKey = regexp.MustCompile(`[^\w.-]|^$`)
	// flagPattern leaves out what follows a flag's name at once, as in +P1048576.
	flagPattern = regexp.MustCompile(`^[+-][A-Za-z][A-Za-z_]*`)
)

// appSettings collects the settings that terms stand for.
type appSettings struct {
	*report
	// origin says where a line of the terms is.
	origin   func(line int) string
	settings []Setting
}

func settingsOfFile(name string, rep *report) appSettings {
	return appSettings{report: rep, origin: func(line int) string { return fmt.Sprintf("%s:%d", name, line) }}
}

// parseAdvanced returns the settings in a file of the form [{APP, [{NAME, VALUE}]}].
func parseAdvanced(name string, data []byte, rep *report) []Setting {
	a := settingsOfFile(name, rep)
	apps, err := parseTerm(decode(data))
	if a.check(Setting{Origin: a.origin(apps.line)}, err) {
		a.eachPair(apps, func(app string, entries term) {
			a.eachPair(entries, func(entry string, value term) { a.addEntry(app, entry, value) })
		})
	}
	return a.settings
}

// parseErlangArguments returns the settings in flags of the form -APP NAME VALUE.
// RabbitMQ's script splits them at each space, whatever the quotes.
func parseErlangArguments(arguments Setting, rep *report) []Setting {
	a := appSettings{report: rep, origin: func(int) string { return arguments.Origin }}
	var flag string
	for words := strings.Fields(arguments.Value); len(words) > 0; words = words[1:] {
		switch word := words[0]; {
		case flag == "-setcookie": // a secret, which may look like a flag
			flag = ""
		case flagPattern.MatchString(word):
			flag = flagPattern.FindString(word)
			if !strings.HasPrefix(flag, "-rabbit") {
				a.warn(Setting{Origin: arguments.Origin, Key: flag}, "has no effect: it is for the Erlang runtime")
			}
		case !strings.HasPrefix(flag, "-rabbit"):
		case len(words) < 2 || atomPattern.FindString(word) != word:
			a.fail(Setting{Origin: arguments.Origin, Key: flag}, "expected a name and a value")
			return a.settings
		default:
			words = words[1:]
			value, err := parseTerm(words[0])
			if err != nil {
				a.fail(Setting{Origin: arguments.Origin, Key: flag + " " + word}, "expected an Erlang term without spaces")
				return a.settings // what follows may be the rest of a secret
			}
			a.addEntry(flag[1:], word, value)
		}
	}
	return a.settings
}

func (a *appSettings) eachPair(list term, use func(name string, value term)) {
	malformed := func(t term) { a.fail(Setting{Origin: a.origin(t.line)}, "expected a list of {name, value}") }
	if list.kind != listTerm {
		malformed(list)
	}
	for _, item := range list.items {
		if name, value, ok := item.pair(); ok {
			use(name, value)
		} else {
			malformed(item)
		}
	}
}

func (a *appSettings) addEntry(app, name string, value term) {
	path := keyPart(app) + "." + keyPart(name)
	if a.addLoginEntry(keyOf(path), value) {
		return
	}
	switch {
	case path == "rabbit.loopback_users" && value.kind == listTerm:
		a.add(path, "none", value)
		a.addSwitches(path, value)
	case path == "rabbit.default_user_tags" && value.kind == listTerm:
		a.add(path+".administrator", "false", value)
		a.addSwitches(path, value)
	case path == "rabbit.cluster_nodes" && value.kind == tupleTerm && len(value.items) == 2: // {NODES, disc}
		a.addList(classicNodesKey, value.items[0])
	case path == "rabbit.cluster_nodes" && value.kind == listTerm:
		a.addList(classicNodesKey, value)
	case path == "rabbit.vm_memory_high_watermark" && value.isScalar():
		a.addTerm(path+".relative", value)
	case path == "rabbitmq_prometheus.tcp_config" && value.kind == listTerm && len(value.items) == 0:
		a.add(path+".listener", "none", value)
	default:
		a.addTerm(path, value)
	}
}

// addSwitches adds path.NAME = true for each name in a list.
func (a *appSettings) addSwitches(path string, names term) {
	for _, name := range names.items {
		if !name.isScalar() {
			a.fail(Setting{Origin: a.origin(name.line), Key: keyOf(path)}, "expected a list of names")
			continue
		}
		a.add(path+"."+strings.ReplaceAll(name.text, ".", `\.`), "true", name)
	}
}

func (a *appSettings) addTerm(path string, t term) {
	name, value, isPair := t.pair()
	switch {
	case isPair && name == "encrypted":
		a.add(path, encryptedPrefix, t)
	case isPair:
		a.addTerm(path+"."+keyPart(name), value)
	case t.kind != listTerm:
		a.addValue(path, t)
	case !slices.ContainsFunc(t.items, term.isPair):
		a.addList(path, t)
	default:
		for _, item := range t.items {
			if item.kind == atomTerm { // among options, a bare name is one that is on
				a.add(path+"."+keyPart(item.text), "true", item)
			} else {
				a.addTerm(path, item)
			}
		}
	}
}

func (a *appSettings) addList(path string, list term) {
	if len(list.items) == 0 {
		a.add(path, "none", list)
	}
	for i, item := range list.items {
		a.addValue(path+"."+strconv.Itoa(i+1), item)
	}
}

// addValue gives a term that rabbitmq.conf cannot express a key that no rule
// knows, so that it is reported, and refused if it is about security.
func (a *appSettings) addValue(path string, t term) {
	if value, ok := t.value(); ok {
		a.add(path, value, t)
	} else {
		a.add(path+".erlang_term", "", t)
	}
}

func (a *appSettings) add(path, value string, at term) {
	s := Setting{Key: keyOf(path), Value: value, Origin: a.origin(at.line)}
	if !utf8.ValidString(value) {
		a.check(s, errNotUTF8)
		return
	}
	a.settings = append(a.settings, s)
}

func keyOf(path string) string {
	for _, renamed := range renamedKeys {
		if strings.HasPrefix(path+".", renamed[0]+".") {
			return strings.TrimPrefix(renamed[1]+path[len(renamed[0]):], ".")
		}
	}
	return path
}

func keyPart(atom string) string {
	return strings.ReplaceAll(notInKey.ReplaceAllString(atom, "_"), ".", `\.`)
}

// value spells a scalar, an IP address or {ADDRESS, PORT} as rabbitmq.conf does.
func (t term) value() (text string, ok bool) {
	if t.kind != tupleTerm {
		return t.text, t.isScalar()
	}
	parts := make([]string, len(t.items))
	for i, item := range t.items {
		parts[i], ok = item.value()
		if !ok || item.kind == atomTerm {
			return "", false
		}
		if n, err := strconv.Atoi(parts[i]); err == nil && len(parts) == 8 {
			parts[i] = strconv.FormatInt(int64(n), 16)
		}
	}
	if len(parts) == 2 {
		return parts[0] + ":" + parts[1], true
	}
	for _, separator := range []string{".", ":"} {
		if ip, err := netip.ParseAddr(strings.Join(parts, separator)); err == nil {
			return ip.String(), true
		}
	}
	return "", false
}

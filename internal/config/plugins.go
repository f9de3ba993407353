package config

import (
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/mgmtapi"
)

const (
	pluginsKey       = "enabled_plugins"
	managementPlugin = "rabbitmq_management"
	metricsPlugin    = "rabbitmq_prometheus"
)

// pluginAdvice has what to do without a plugin, where there is something.
var pluginAdvice = map[string]string{
	"rabbitmq_message_timestamp":     "; set message_interceptors.incoming.set_header_timestamp.overwrite",
	"rabbitmq_routing_node_stamp":    "; set message_interceptors.incoming.set_header_routing_node.overwrite",
	"rabbitmq_message_deduplication": "; queues take its arguments, but there is no such type of exchange",
}

// parsePlugins returns the settings that a file of the form [NAME, NAME]. stands for.
func parsePlugins(name string, data []byte, rep *report) []Setting {
	a := settingsOfFile(name, rep)
	list, err := parseTerm(decode(data))
	if err != nil || list.kind != listTerm {
		a.fail(Setting{Origin: a.origin(list.line)}, "expected a list such as [rabbitmq_management,rabbitmq_prometheus].")
		return nil
	}
	a.addList(pluginsKey, list)
	return a.settings
}

func isPluginsKey(key string) bool { return strings.HasPrefix(key+".", pluginsKey+".") }

// readPlugins runs before the rules that may overrule what a plugin opens.
func (l *loader) readPlugins() {
	items, source := l.list(pluginsKey)
	for _, s := range items {
		l.warnIfMissing(s)
		l.cfg.EventExchange = l.cfg.EventExchange || s.Value == mgmtapi.EventPlugin
		if s.Value == metricsPlugin {
			l.cfg.Metrics.Addrs = []string{":" + metricsPort}
		}
	}
	hasManagement := slices.ContainsFunc(items, func(s Setting) bool { return strings.HasSuffix(s.Value, "_management") })
	if source.given() && !hasManagement && len(l.cfg.HTTPAddrs)+len(l.cfg.HTTPSAddrs) > 0 {
		l.warn(Setting{Origin: source.Origin}, managementPlugin+" is not listed, but the HTTP port is open; listeners.http = none closes it")
	}
}

// warnIfMissing is the one message that repeats a value, since a plugin's name is no secret.
func (r *report) warnIfMissing(plugin Setting) {
	if !slices.Contains(mgmtapi.BuiltInPlugins, plugin.Value) {
		r.warn(Setting{Origin: plugin.Origin, Key: keyPart(plugin.Value)}, "StowMQ does not have this plugin"+pluginAdvice[plugin.Value])
	}
}

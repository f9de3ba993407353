package config

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strings"
)

// Names in the environment that more than one rule refers to.
const (
	// DataDirVariable names the data directory when no flag does.
	DataDirVariable     = "STOWMQ_DATA_DIR"
	defaultUserVariable = "RABBITMQ_DEFAULT_USER"
	variablePrefix      = "RABBITMQ_"
)

// variables are the environment, and below it the assignments in rabbitmq-env.conf.
type variables struct {
	getenv func(string) string
	// assigned may have a name without its prefix, which the full name beats. get
	// removes both, so that those without effect are left.
	assigned map[string]Setting
}

// get returns a variable as a setting without a key. An empty one counts as
// unset, which is what compose files with optional values produce.
func (v *variables) get(name string) Setting {
	short := strings.TrimPrefix(name, variablePrefix)
	s := v.assigned[name]
	if s.Value == "" {
		s = v.assigned[short]
	}
	delete(v.assigned, name)
	delete(v.assigned, short)
	if value := v.getenv(name); value != "" {
		return Setting{Value: value, Origin: name}
	}
	return Setting{Value: s.Value, Origin: s.Origin}
}

// settings returns the settings that variables stand for.
func (v *variables) settings(rep *report) []Setting {
	var settings []Setting
	for _, known := range []struct{ name, key string }{
		{DataDirVariable, "data_dir"},
		{"RABBITMQ_NODENAME", "node_name"},
		{defaultUserVariable, "default_user"},
		{"RABBITMQ_DEFAULT_PASS", "default_pass"},
		{"RABBITMQ_DEFAULT_VHOST", "default_vhost"},
	} {
		if s := v.get(known.name); s.Value != "" {
			s.Key = known.key
			settings = append(settings, s)
		}
	}
	if ip, port := v.get("RABBITMQ_NODE_IP_ADDRESS"), v.get("RABBITMQ_NODE_PORT"); ip.Value != "" || port.Value != "" {
		origins := slices.DeleteFunc([]string{ip.Origin, port.Origin}, func(origin string) bool { return origin == "" })
		settings = append(settings, Setting{
			Key: "listeners.tcp", Value: net.JoinHostPort(ip.Value, cmp.Or(port.Value, amqpPort)), Origin: strings.Join(origins, " and "),
		})
	}
	for _, name := range []string{"RABBITMQ_DEFAULT_USER_FILE", "RABBITMQ_DEFAULT_PASS_FILE"} {
		if s := v.get(name); s.Value != "" {
			rep.refuse(s, "use a value of the form $(</path/to/file) in the configuration file")
		}
	}
	return settings
}

// reportUnused follows the last get.
func (v *variables) reportUnused(rep *report) {
	for _, name := range slices.Sorted(maps.Keys(v.assigned)) {
		rep.warn(v.assigned[name], "has no effect: StowMQ has no such variable")
	}
}

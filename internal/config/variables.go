package config

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"os"
	"regexp"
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

var (
	assignmentPattern = regexp.MustCompile(`^(?:export\s+)?(\w+)=((?:'[^']*'|"(?:[^"\\]|\\.)*"|[^\s'"\\;&|<>()]|\\.)*)\s*;?\s*(#.*)?$`)
	shellPartPattern  = regexp.MustCompile(`'[^']*'|"([^"\\]|\\.)*"|\\.|[^'"\\]+`)
	quotedPartPattern = regexp.MustCompile("\\\\[\"\\\\$`]|[^\\\\]+")
	// shellCodePattern finds the substitutions that are more than a variable's name.
	shellCodePattern = regexp.MustCompile("`|\\$\\(|\\$\\{\\w*[^\\w}]")
	// barePattern finds the lines that do nothing by themselves.
	barePattern = regexp.MustCompile(`^(#.*|export(\s+\w+)+|)$`)
)

// variables are the environment, and below it the assignments in rabbitmq-env.conf.
type variables struct {
	getenv func(string) string
	// assigned has the full name of each. get removes them, so that those without effect are left.
	assigned map[string]Setting
}

// get returns a variable as a setting without a key. An empty one counts as
// unset, which is what compose files with optional values produce.
func (v *variables) get(name string) Setting {
	s := v.assigned[name]
	delete(v.assigned, name)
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

// parseAssignments reads rabbitmq-env.conf. RabbitMQ has a shell run that file. Here
// nothing is run, so a line that is more than an assignment is an error.
func (v *variables) parseAssignments(name string, data []byte, rep *report) {
	v.assigned = map[string]Setting{}
	shell := map[string]string{}
	room := maxTotalBytes
	lookUp := func(name string) string {
		value := cmp.Or(shell[name], v.getenv(name))
		if name == "HOSTNAME" && value == "" { // which shells set and do not export
			value, _ = os.Hostname()
		}
		room -= len(value)
		if room < 0 {
			return ""
		}
		return value
	}
	for number, line := range numberedLines(data) {
		if barePattern.MatchString(line) {
			continue
		}
		s := Setting{Origin: fmt.Sprintf("%s:%d", name, number)}
		m := assignmentPattern.FindStringSubmatch(line)
		ok := m != nil
		if ok {
			s.Key = m[1]
			s.Value, ok = shellWord(m[2], lookUp)
		}
		if !ok || room < 0 {
			rep.fail(s, "expected NAME=value; shell commands are not run, so write their result here")
			continue
		}
		shell[s.Key] = s.Value
		v.assigned[variablePrefix+strings.TrimPrefix(s.Key, variablePrefix)] = s
	}
}

// shellWord removes quotes and replaces $NAME. The result is false if it would take a shell.
func shellWord(word string, lookUp func(string) string) (value string, ok bool) {
	ok = true
	expand := func(part string) string {
		if part[0] == '\\' {
			return part[1:]
		}
		ok = ok && !shellCodePattern.MatchString(part)
		return os.Expand(part, lookUp)
	}
	value = shellPartPattern.ReplaceAllStringFunc(word, func(part string) string {
		switch part[0] {
		case '\'':
			return part[1 : len(part)-1]
		case '"':
			return quotedPartPattern.ReplaceAllStringFunc(part[1:len(part)-1], expand)
		}
		return expand(part)
	})
	return value, ok
}

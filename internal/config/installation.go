package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// An installation is what RabbitMQ reads at its start. The lists are weakest first.
type installation struct {
	// conf is from rabbitmq.conf and conf.d.
	conf []Setting
	// advanced is from advanced.config and enabled_plugins.
	advanced []Setting
	// arguments are from the Erlang runtime's command line.
	arguments   []Setting
	environment []Setting
}

// readInstallation reads RabbitMQ's files in dir, or wherever variables say that
// they are. If dir is empty it reads only the latter.
func (f *fileReader) readInstallation(dir string) (in installation) {
	vars := variables{getenv: f.getenv}
	locate := func(variable, name string, extensions ...string) (found []string) {
		s := vars.get(variable)
		path := s.Value
		if path == "" && dir != "" {
			path = filepath.Join(dir, name)
		}
		found = existing(path, extensions)
		if s.Value != "" && len(found) == 0 {
			f.warn(s, "has no effect: there is no such file")
		}
		return found
	}
	for _, path := range locate("RABBITMQ_CONF_ENV_FILE", "rabbitmq-env.conf") {
		vars.parseAssignments(path, f.contentsUnlessSkipped(path, fromInstallation), f.report)
	}
	for _, name := range []string{"RABBITMQ_SERVER_ERL_ARGS", "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", "RABBITMQ_SERVER_START_ARGS"} {
		in.arguments = append(in.arguments, parseErlangArguments(vars.get(name), f.report)...)
	}
	for _, path := range slices.Concat(
		locate("RABBITMQ_CONFIG_FILE", "rabbitmq", ".conf", ".config"),
		locate("RABBITMQ_CONFIG_FILES", "conf.d"),
		locate("RABBITMQ_ADVANCED_CONFIG_FILE", "advanced", ".config"),
	) {
		if filepath.Ext(path) == ".config" {
			in.advanced = append(in.advanced, parseAdvanced(path, f.contentsUnlessSkipped(path, fromInstallation), f.report)...)
		} else {
			in.conf = append(in.conf, f.include(path, fromInstallation)...)
		}
	}
	for _, path := range locate("RABBITMQ_ENABLED_PLUGINS_FILE", "enabled_plugins") {
		in.advanced = append(in.advanced, parsePlugins(path, f.contentsUnlessSkipped(path, fromInstallation), f.report)...)
	}
	in.environment = vars.settings(f.report)
	if s := vars.get("RABBITMQ_ENABLED_PLUGINS"); s.Value != "" {
		s.Key = pluginsKey
		in.environment = append(in.environment, s)
	}
	vars.reportUnused(f.report)
	return in
}

var fromInstallation = Setting{Origin: "RabbitMQ's files"}

// existing returns path with each of the extensions, which it may have already,
// that is not known to be missing. A file that cannot be reached is thus reported.
func existing(path string, extensions []string) []string {
	if path == "" {
		return nil
	}
	paths := []string{path}
	if len(extensions) > 0 && !slices.Contains(extensions, filepath.Ext(path)) {
		paths = nil
		for _, extension := range extensions {
			paths = append(paths, path+extension)
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool {
		if strings.Contains(filepath.Base(path), "*") {
			path = filepath.Dir(path)
		}
		_, err := os.Stat(path)
		return errors.Is(err, fs.ErrNotExist)
	})
}

// reportLeftOut warns of what RabbitMQ would read beside the files in src, or
// without any. It does not take that in: a broker that has run without it must
// not lose a port, or refuse to start, because it was upgraded.
func (l *loader) reportLeftOut(src Sources, opened []fs.FileInfo, environment []Setting) {
	const advice = "is left out; --rabbitmq-dir takes it in"
	for _, dir := range foldersOf(src.Files) {
		others := fileReader{report: new(report), getenv: src.Getenv, skip: opened}
		in := others.readInstallation(dir)
		for _, s := range slices.Concat(in.conf, in.advanced, in.arguments, in.environment) {
			switch {
			case isPluginsKey(s.Key):
				l.reportLeftOutPlugins(s)
			case !slices.ContainsFunc(environment, func(taken Setting) bool { return taken.Origin == s.Origin }):
				l.warn(s, advice)
			}
		}
		for _, warning := range others.warnings {
			l.note(warning)
		}
		for _, err := range others.errs {
			if !slices.ContainsFunc(l.errs, func(known error) bool { return known.Error() == err.Error() }) {
				l.note(err.Error() + " (it is left out)")
			}
		}
	}
}

func (l *loader) reportLeftOutPlugins(list Setting) {
	for name := range strings.SplitSeq(list.Value, ",") {
		plugin := Setting{Origin: list.Origin, Value: strings.TrimSpace(name)}
		if plugin.Value != "none" {
			l.warnIfMissing(plugin)
		}
		if m := &l.cfg.Metrics; plugin.Value == metricsPlugin && len(m.Addrs)+len(m.TLSAddrs) == 0 {
			l.warn(Setting{Origin: list.Origin, Key: metricsPlugin}, "is left out, so its port is closed; --rabbitmq-dir or prometheus.tcp.port opens it")
		}
	}
}

// foldersOf returns the folders that would be RabbitMQ's if it were given these
// files, or folders of files. Without any there is one, which is empty.
func foldersOf(paths []string) []string {
	if len(paths) == 0 {
		return []string{""}
	}
	var dirs []string
	for _, path := range paths {
		dir := filepath.Clean(path)
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			dir = filepath.Dir(dir)
		}
		if filepath.Base(dir) == "conf.d" {
			dir = filepath.Dir(dir)
		}
		if !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

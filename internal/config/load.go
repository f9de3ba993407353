package config

import (
	"errors"
	"os"
	"slices"
)

// Setting is one key of rabbitmq.conf with its value.
type Setting struct {
	Key, Value string
	// Origin tells the operator where the setting is: a flag, or a file and line.
	Origin string

	layer layer
	// file is the rabbitmq.conf that it is in, if any.
	file string
}

// layer ranks the sources: a higher one wins.
type layer int

const (
	fileLayer layer = iota + 1
	advancedLayer
	argumentLayer
	environmentLayer
	flagLayer
)

// Sources are the places that settings come from, weakest first.
type Sources struct {
	// RabbitMQDir, unless it is empty, is a folder to read as RabbitMQ reads its own.
	RabbitMQDir string
	// Files are rabbitmq.conf files, or directories of them. Later ones win.
	Files []string
	// Getenv is os.Getenv, or a stand-in.
	Getenv func(name string) string
	// Flags are the settings from the command line.
	Flags []Setting
}

// Load returns the defaults with the sources applied. The warnings are for the
// operator to read, and are valid with an error too. The error has one line
// for each mistake.
func Load(src Sources) (cfg Config, warnings []string, err error) {
	l := newLoader()
	files := fileReader{report: &l.report, getenv: src.Getenv}
	var in installation
	if src.RabbitMQDir == "" {
		in.environment = (&variables{getenv: src.Getenv}).settings(&l.report)
	} else {
		in = files.readInstallation(src.RabbitMQDir)
		if _, err := os.ReadDir(src.RabbitMQDir); l.check(fromInstallation, err) && files.files == 0 {
			l.warn(fromInstallation, "there are none in "+src.RabbitMQDir)
		}
	}
	for _, path := range src.Files {
		in.conf = append(in.conf, files.read(path, Setting{Origin: "configuration"})...)
	}
	l.add(fileLayer, files.expandAll(in.conf))
	l.add(advancedLayer, in.advanced)
	l.add(argumentLayer, in.arguments)
	l.add(environmentLayer, in.environment)
	l.add(flagLayer, src.Flags)
	l.readAll()
	if src.RabbitMQDir == "" {
		l.reportLeftOut(src, files.opened, in.environment)
	}
	return l.result()
}

// loader turns settings into a Config. Each rule takes the keys that it knows,
// and what is left at the end does not apply.
type loader struct {
	report
	cfg     Config
	pending []Setting // weakest first
}

func newLoader() *loader { return &loader{cfg: Default()} }

func (l *loader) add(from layer, settings []Setting) {
	for _, s := range settings {
		s.layer = from
		l.pending = append(l.pending, s)
	}
}

func (l *loader) readAll() {
	l.readNode()
	l.readCluster()
	l.readLimits()
	l.readHouseRules()
	l.readInterceptors()
	l.readListeners()
	l.readWeb()
	l.readPlugins()
	l.readMetrics()
	l.readAccess()
	l.readLogins()
	l.readVHostDefaults()
	l.reportLeftovers()
}

func (l *loader) result() (Config, []string, error) {
	if len(l.errs) > 0 {
		return Config{}, l.warnings, errors.Join(l.errs...)
	}
	return l.cfg, l.warnings, nil
}

// take removes and returns the settings whose key matches, weakest first.
func (l *loader) take(matches func(key string) bool) []Setting {
	var taken []Setting
	l.pending = slices.DeleteFunc(l.pending, func(s Setting) bool {
		if !matches(s.Key) {
			return false
		}
		taken = append(taken, s)
		return true
	})
	return taken
}

// set stores the strongest value of a key in *field and returns its setting,
// which is zero if there is none. Weaker values must be valid too.
func set[T any](l *loader, field *T, parse func(string) (T, error), keys ...string) Setting {
	var winner Setting
	for _, s := range l.take(func(key string) bool { return slices.Contains(keys, key) }) {
		if value, err := parse(s.Value); l.check(s, err) {
			*field, winner = value, s
		}
	}
	return winner
}

// given says whether s is a real setting and not the zero value.
func (s Setting) given() bool { return s.layer != 0 }

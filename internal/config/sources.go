package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// Bounds on what one load reads. The count also ends a cycle of includes.
const (
	maxFiles      = 256
	maxTotalBytes = 4 << 20
	maxValueBytes = 64 << 10
)

// Names in the environment that more than one rule refers to.
const (
	// DataDirVariable names the data directory when no flag does.
	DataDirVariable     = "STOWMQ_DATA_DIR"
	defaultUserVariable = "RABBITMQ_DEFAULT_USER"
)

var variablePattern = regexp.MustCompile(`\$\([^)]*\)`)

// fileReader reads configuration files and all that they refer to.
type fileReader struct {
	*report
	getenv       func(string) string
	files, bytes int
}

// read returns the settings in a file, or in a directory's *.conf files in
// the order of their names. Failures to read are blamed on from.
func (f *fileReader) read(path string, from Setting) []Setting {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return f.readMatches(path, "*.conf", from)
	}
	data, err := f.contents(path)
	if err != nil {
		f.fail(from, fmt.Sprintf("cannot read %s: %v", path, err))
		return nil
	}
	var settings []Setting
	for _, s := range parse(path, data, f.report) {
		if s.Key == includeKey {
			settings = append(settings, f.include(beside(path, s.Value), s)...)
		} else {
			s.Value, err = f.expand(path, s.Value)
			if f.check(s, err) {
				settings = append(settings, s)
			}
		}
	}
	return settings
}

func (f *fileReader) include(path string, from Setting) []Setting {
	if dir, name := filepath.Split(path); strings.Contains(name, "*") {
		return f.readMatches(filepath.Clean(dir), name, from)
	}
	return f.read(path, from)
}

// readMatches avoids filepath.Glob, which would skip an unreadable directory,
// and the security settings in it, without a word.
func (f *fileReader) readMatches(dir, pattern string, from Setting) []Setting {
	entries, err := os.ReadDir(dir)
	if !f.check(from, err) {
		return nil
	}
	var settings []Setting
	for _, entry := range entries {
		matches, err := filepath.Match(pattern, entry.Name())
		if !f.check(from, err) || f.files > maxFiles {
			break
		}
		if matches && !entry.IsDir() {
			settings = append(settings, f.read(filepath.Join(dir, entry.Name()), from)...)
		}
	}
	return settings
}

// contents reads a file within the bounds. Its errors leave out the path,
// which may come from a secret value.
func (f *fileReader) contents(path string) ([]byte, error) {
	f.files++
	if f.files > maxFiles {
		return nil, fmt.Errorf("more than %d files; does one include itself?", maxFiles)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer func() { _ = file.Close() }() // only read
	data, err := io.ReadAll(io.LimitReader(file, int64(maxTotalBytes-f.bytes)+1))
	if err != nil {
		return nil, withoutPath(err)
	}
	return data, f.spend(len(data))
}

func (f *fileReader) spend(bytes int) error {
	f.bytes += bytes
	if f.bytes > maxTotalBytes {
		return fmt.Errorf("the configuration is larger than %d MiB", maxTotalBytes>>20)
	}
	return nil
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// expand replaces $(NAME) with a variable from the environment and $(<PATH)
// with the text of a file. What it puts in is not expanded again.
func (f *fileReader) expand(confPath, value string) (string, error) {
	if len(value) > maxValueBytes {
		return "", fmt.Errorf("the value is longer than %d KiB", maxValueBytes>>10)
	}
	var failure error
	expanded := variablePattern.ReplaceAllStringFunc(value, func(reference string) (text string) {
		if failure == nil {
			text, failure = f.resolve(confPath, strings.TrimSpace(reference[2:len(reference)-1]))
		}
		return text
	})
	return expanded, failure
}

func (f *fileReader) resolve(confPath, reference string) (string, error) {
	if path, isFile := strings.CutPrefix(reference, "<"); isFile {
		data, err := f.contents(beside(confPath, strings.TrimSpace(path)))
		if err != nil {
			return "", fmt.Errorf("cannot read the file named in $(<...): %w", err)
		}
		return strings.TrimSpace(string(data)), nil
	}
	text := f.getenv(reference)
	if text == "" {
		return "", errors.New("the environment variable named in $(...) is not set")
	}
	return text, f.spend(len(text))
}

// beside resolves path against the directory of the file that mentions it.
func beside(file, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(file), path)
}

// environment returns the settings that variables stand for. An empty variable
// counts as unset, which is what compose files with optional values produce.
func environment(getenv func(string) string, rep *report) []Setting {
	var settings []Setting
	for _, v := range []struct{ name, key string }{
		{DataDirVariable, "data_dir"},
		{"RABBITMQ_NODENAME", "node_name"},
		{defaultUserVariable, "default_user"},
		{"RABBITMQ_DEFAULT_PASS", "default_pass"},
		{"RABBITMQ_DEFAULT_VHOST", "default_vhost"},
	} {
		if value := getenv(v.name); value != "" {
			settings = append(settings, Setting{Key: v.key, Value: value, Origin: v.name})
		}
	}
	if ip, port := getenv("RABBITMQ_NODE_IP_ADDRESS"), getenv("RABBITMQ_NODE_PORT"); ip != "" || port != "" {
		settings = append(settings, Setting{
			Key:    "listeners.tcp",
			Value:  net.JoinHostPort(ip, cmp.Or(port, amqpPort)),
			Origin: "RABBITMQ_NODE_IP_ADDRESS and RABBITMQ_NODE_PORT",
		})
	}
	for _, name := range []string{"RABBITMQ_DEFAULT_USER_FILE", "RABBITMQ_DEFAULT_PASS_FILE"} {
		if getenv(name) != "" {
			rep.refuse(Setting{Origin: name}, "use a value of the form $(</path/to/file) in the configuration file")
		}
	}
	return settings
}

package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Bounds on what one load reads. The count also ends a cycle of includes.
const (
	maxFiles      = 256
	maxTotalBytes = 4 << 20
	maxValueBytes = 64 << 10
)

// fileReader reads configuration files and all that they refer to.
type fileReader struct {
	*report
	getenv       func(string) string
	files, bytes int
	// opened are the files that have been read, and skip those to take for empty.
	opened, skip []fs.FileInfo
}

// read returns the settings in a file, or in a directory's *.conf files in
// the order of their names. Failures to read are blamed on from.
func (f *fileReader) read(path string, from Setting) []Setting {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return f.readMatches(path, "*.conf", from)
	}
	var settings []Setting
	for _, s := range parse(path, f.contentsUnlessSkipped(path, from), f.report) {
		if s.Key == includeKey {
			settings = append(settings, f.include(beside(path, s.Value), s)...)
		} else {
			s.file = path
			settings = append(settings, s)
		}
	}
	return settings
}

// contentsUnlessSkipped returns the contents of a file that is not to be skipped. A failure is blamed on from.
func (f *fileReader) contentsUnlessSkipped(path string, from Setting) []byte {
	if info, err := os.Stat(path); err == nil {
		if slices.ContainsFunc(f.skip, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
			return nil
		}
		f.opened = append(f.opened, info)
	}
	data, err := f.contents(path)
	if err != nil {
		f.fail(from, fmt.Sprintf("cannot read %s: %v", path, err))
		return nil
	}
	return data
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

// beside resolves path against the directory of the file that mentions it.
func beside(file, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(file), path)
}

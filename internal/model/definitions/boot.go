package definitions

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
)

// LoadAtBoot imports a file, or all the .json files in a directory as one change.
//
// A queue or exchange that the broker already has with other properties is kept,
// with a warning: a client's redeclare must not stop the next start.
func LoadAtBoot(b Broker, path string, log *slog.Logger) error {
	files, err := listFiles(path)
	if err != nil {
		return fmt.Errorf("load definitions: %w", err)
	}
	im := importer{keepExisting: true}
	for _, file := range files {
		var p parser
		data, err := os.ReadFile(file) //nolint:gosec // The operator names the file.
		if err == nil {
			err = p.parse(data)
		}
		if err == nil && len(p.problems) > 0 && file != path {
			err = &Problems{List: p.problems} // their line numbers need the file's name
		}
		if err != nil {
			return fmt.Errorf("load definitions from %s: %w", file, err)
		}
		im.add(&p)
	}
	report, err := im.run(b, false)
	if err != nil {
		return fmt.Errorf("load definitions from %s: %w", path, err)
	}
	for _, warning := range report.Warnings {
		log.Warn("Definitions were not loaded as they are", "path", path, "warning", warning)
	}
	log.Info("Loaded definitions", "path", path, "files", len(files), "changes", len(report.Changes))
	return nil
}

func listFiles(path string) ([]string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	var files []string
	for _, entry := range entries {
		if name := entry.Name(); !entry.IsDir() && !strings.HasPrefix(name, ".") && strings.EqualFold(filepath.Ext(name), ".json") {
			files = append(files, filepath.Join(path, name))
		}
	}
	return files, err
}

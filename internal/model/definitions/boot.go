package definitions

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// hashParameter is the global parameter that identifies the files of the last import at
// a boot. It is stored with that import, so a crash keeps both or neither.
const hashParameter = "imported_definition_hash_value"

var errUnchanged = errors.New("the definitions have been imported before")

// LoadAtBoot imports a file, or all the .json files in a directory as one change.
//
// A queue or exchange that the broker already has with other properties is kept,
// with a warning: a client's redeclare must not stop the next start. With
// skipUnchanged, files that were the last to be imported so are passed over.
func LoadAtBoot(b Broker, path string, skipUnchanged bool, log *slog.Logger) error {
	files, err := listFiles(path)
	if err != nil {
		return fmt.Errorf("load definitions: %w", err)
	}
	im := importer{Options: Options{By: event.Actor{Way: event.Config, From: path}}, keepExisting: true}
	hash := sha256.New()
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
		hash.Write(data)
	}
	if skipUnchanged {
		b = unlessImported{b, fmt.Appendf(nil, `"%x"`, hash.Sum(nil))}
	}
	report, err := im.run(b, false)
	if errors.Is(err, errUnchanged) {
		log.Info("Skipped the definitions, which have not changed", "path", path)
		return nil
	}
	if err != nil {
		return fmt.Errorf("load definitions from %s: %w", path, err)
	}
	for _, warning := range report.Warnings {
		log.Warn("Definitions were not loaded as they are", "path", path, "warning", warning)
	}
	log.Info("Loaded definitions", "path", path, "files", len(files), "changes", len(report.Changes))
	return nil
}

// unlessImported is a Broker that makes a change only if hash is not that of its last.
type unlessImported struct {
	Broker
	hash json.RawMessage
}

func (u unlessImported) Change(by event.Actor, build func(*topology.Plan) error) error {
	return u.Broker.Change(by, func(plan *topology.Plan) error {
		if last := plan.GlobalParameter(hashParameter); last != nil && bytes.Equal(last.Value, u.hash) {
			return errUnchanged
		}
		if err := build(plan); err != nil {
			return err
		}
		// This comes last, since a file that was exported may hold an earlier hash.
		return plan.Put(&topology.GlobalParameter{Name: hashParameter, Value: u.hash})
	})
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

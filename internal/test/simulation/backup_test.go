package simulation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/stowmq/stowmq/internal/backup"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

// workWithBackup is work, which in some lives goes on between the capture of a
// backup and its writing.
func (l *life) workWithBackup() error {
	if err := l.work(); err != nil || !l.oneIn(8) || l.isBroken() {
		return err
	}
	service := backup.New(backup.Options{Broker: l.broker, Logger: slog.New(slog.DiscardHandler), Name: func() string { return "simulated" }})
	captured, err := service.Capture(context.Background())
	if err != nil {
		return err
	}
	defer captured.Close()
	want := l.model.durablePart()
	if err := l.work(); err != nil {
		return err
	}
	_ = l.broker.Store().Maintain() // a fault may strike it
	var file bytes.Buffer
	if err := captured.Write(&file); err != nil {
		if l.hasStruck() {
			return nil
		}
		return fmt.Errorf("backup: %w", err)
	}
	l.tally.backups++
	return l.checkRestore(&file, want)
}

// checkRestore cuts the power as soon as the restore has returned.
func (sim *simulation) checkRestore(file *bytes.Buffer, want *model) error {
	disk, into := memfs.New(0), sim.storage
	into.FS, into.Dir, into.Logger = disk, "/var/data", slog.New(slog.DiscardHandler)
	if _, err := backup.Restore(file, into, func(uint64, uint64) {}); err != nil {
		return fmt.Errorf("restore: %w", err)
	}
	b, client, err := sim.open(disk.Crash(memfs.KeepNone))
	if err != nil {
		return fmt.Errorf("start after a restore: %w", err)
	}
	found, err := takeInventory(b, client)
	err = errors.Join(err, b.Close())
	if err == nil && !maps.Equal(want.things(), found.things) {
		err = fmt.Errorf("a restore differs from the backup's instant (-then +found):\n%s", gocmp.Diff(want.things(), found.things))
	}
	return err
}

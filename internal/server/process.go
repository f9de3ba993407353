package server

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/alarm"
	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/front/mgmt"
)

// leastGoMemoryLimit keeps a tiny watermark from making the runtime collect all the time.
const leastGoMemoryLimit = 64 << 20

// process is what outlasts an instance. Above all that is what an operator has
// set, which a recovery from a failed write must not undo.
type process struct {
	log         *slog.Logger
	level       *slog.LevelVar // nil if the logger's level is fixed
	totalMemory int64
	shutDown    func()
	standby     *standby
	web         *webPorts
	logins      logins
	// followWatermark tells the Go runtime of a watermark in bytes.
	followWatermark func(int64)
	suspended       atomic.Bool

	mu                       sync.Mutex // orders operators' changes
	watermark, diskFreeLimit config.Threshold
	ignoresDisk              bool
}

func (s *Server) newProcess(shutDown func()) (*process, error) {
	total, err := alarm.TotalMemory()
	if err != nil {
		return nil, fmt.Errorf("measure memory: %w", err)
	}
	total = cmp.Or(s.Config.TotalMemory, total)
	backends, err := newLogins(&s.Config.Logins)
	if err != nil {
		return nil, err
	}
	p := &process{
		logins: backends,
		log:    s.Logger, level: s.LogLevel, totalMemory: total, shutDown: shutDown, standby: s.newStandby(shutDown),
		followWatermark: func(int64) {}, watermark: s.Config.MemoryWatermark, diskFreeLimit: s.Config.DiskFreeLimit,
	}
	meanwhile := mgmt.Standby{Config: &s.Config, Phase: p.standby.phase}
	p.web = newWebPorts(&s.Config, s.Logger, webHandlers{meanwhile.SiteHandler(), meanwhile.MetricsHandler()})
	if s.ownsRuntime {
		configured, ceiling := p.watermark.Resolve(total), debug.SetMemoryLimit(-1)
		// Garbage must not be what takes the process from the watermark to a kill. A
		// lowered watermark is meant to block publishers, and not to starve the rest.
		p.followWatermark = func(watermark int64) {
			limit := min(max(watermark, configured)*5/4, total*9/10)
			debug.SetMemoryLimit(min(max(limit, leastGoMemoryLimit), ceiling))
		}
		p.followWatermark(configured)
	}
	return p, nil
}

// limits returns the alarms' limits in bytes. The caller holds mu, or has no instance.
func (p *process) limits() (memory, diskFree int64) {
	if !p.ignoresDisk {
		diskFree = p.diskFreeLimit.Resolve(p.totalMemory)
	}
	return p.watermark.Resolve(p.totalMemory), diskFree
}

func (p *process) tune(t mgmt.Tuning, alarms *alarm.Monitor) error {
	if t.LogLevel != nil && p.level == nil {
		return errors.New("the level of this broker's log is fixed")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	changed := func(setting string, value fmt.Stringer) {
		p.log.Info("An operator has changed a setting", "setting", setting, "value", value)
	}
	if t.LogLevel != nil {
		// The line is written under the lower of the two levels.
		p.level.Set(min(p.level.Level(), *t.LogLevel))
		changed("log level", *t.LogLevel)
		p.level.Set(*t.LogLevel)
	}
	if t.MemoryWatermark != nil {
		p.watermark = *t.MemoryWatermark
		changed("memory watermark", p.watermark)
	}
	if t.DiskFreeLimit != nil {
		p.diskFreeLimit = *t.DiskFreeLimit
		changed("disk free limit", p.diskFreeLimit)
	}
	if t.WatchDisk != nil {
		p.ignoresDisk = !*t.WatchDisk
		p.log.Warn("An operator has changed the monitoring of free disk space", "active", *t.WatchDisk)
	}
	memory, diskFree := p.limits()
	p.followWatermark(memory)
	alarms.SetLimits(memory, diskFree)
	return nil
}

// tuned returns cfg with the changes of tune.
func (p *process) tuned(cfg config.Config) config.Config {
	p.mu.Lock()
	defer p.mu.Unlock()
	cfg.MemoryWatermark, cfg.DiskFreeLimit = p.watermark, p.diskFreeLimit
	if p.ignoresDisk {
		cfg.DiskFreeLimit = config.Threshold{}
	}
	if p.level != nil {
		cfg.LogLevel = p.level.Level()
	}
	return cfg
}

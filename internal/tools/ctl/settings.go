package ctl

import (
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/stowmq/stowmq/internal/mgmtapi"
)

const untilExit = ".\n\nIt holds for this node, until its process ends"

var settingCommands = []command{
	{
		name: "set_vm_memory_high_watermark", usage: "FRACTION|absolute [SIZE]", run: setWatermark,
		summary: "Block publishers above a share of the memory, or with absolute above a size. 0 blocks them all" + untilExit,
	},
	{
		name: "set_disk_free_limit", usage: "SIZE|mem_relative [FRACTION]", run: setDiskFreeLimit,
		summary: "Block publishers below a size of free disk, or with mem_relative below a multiple of the memory" + untilExit,
	},
	{name: "deactivate_free_disk_space_monitoring", summary: "Raise no disk alarm" + untilExit, run: func(c *call) error {
		return c.tune("Deactivating free disk space monitoring on node %s...", mgmtapi.Settings{WatchDisk: new(false)})
	}},
	{name: "activate_free_disk_space_monitoring", summary: "Undo that", run: func(c *call) error {
		return c.tune("[Re-]activating free disk space monitoring on node %s...", mgmtapi.Settings{WatchDisk: new(true)})
	}},
	{name: "set_log_level", usage: "LEVEL", summary: "Log at debug, info, warning, error or none" + untilExit, run: setLogLevel},
	{name: "environment", summary: "Show the settings in force", run: withEnvironment("Application environment of node %s ...", printSettings)},
	{name: "command_line_arguments", summary: "Show how the broker was started", run: withEnvironment("Command line arguments of node %s ...",
		func(c *call, e *mgmtapi.Environment) { c.printLines(e.Arguments, mustJSON(e.Arguments)) })},
	{name: "os_env", summary: "Show the broker's environment variables, without what may be secret", run: withEnvironment(
		"Listing the broker's environment variables on node %s...", func(c *call, e *mgmtapi.Environment) {
			lines := linesOf(slices.Sorted(maps.Keys(e.Variables)), func(name string) string { return name + "=" + e.Variables[name] })
			c.printResultLines(lines, row{"variables": mustJSON(e.Variables)})
		})},
	{name: "log_location", summary: "Print " + logDestination + ", since the log has no file", flags: allLogsFlag, run: func(c *call) error {
		if err := c.nodeBanner("Log file location(s) on node %s ..."); err != nil {
			return err
		}
		c.printValue(logDestination, row{"node_name": mustJSON(c.reached), "paths": mustJSON([]string{logDestination})})
		return nil
	}},
}

func (c *call) tune(banner string, settings mgmtapi.Settings) error {
	if err := c.nodeBanner(banner); err != nil {
		return err
	}
	return badRequestAs(statusData, send(c, http.MethodPatch, path("stowmq", "settings"), settings))
}

func setWatermark(c *call) error {
	limit, err := c.threshold("absolute", parseFraction, parseSize)
	if err != nil {
		return err
	}
	return c.tune("Setting memory threshold on %s to "+describeThreshold(limit)+" ...", mgmtapi.Settings{MemoryWatermark: &limit})
}

func setDiskFreeLimit(c *call) error {
	limit, err := c.threshold("mem_relative", parseSize, parseFraction)
	if err != nil {
		return err
	}
	return c.tune("Setting disk free limit on %s to "+describeThreshold(limit)+" ...", mgmtapi.Settings{DiskFreeLimit: &limit})
}

type thresholdParser func(string) (mgmtapi.Threshold, error)

// threshold reads the arguments, which are one of the usual kind, or a keyword and one of the other kind.
func (c *call) threshold(keyword string, usual, other thresholdParser) (mgmtapi.Threshold, error) {
	switch hasKeyword := c.args[0] == keyword; {
	case hasKeyword && len(c.args) == 2:
		return other(c.args[1])
	case !hasKeyword && len(c.args) == 1:
		return usual(c.args[0])
	}
	return mgmtapi.Threshold{}, usagef("expected one value, or %s and a value", keyword)
}

// parseSize takes k, M and G for binary units, as rabbitmqctl does and rabbitmq.conf does not.
func parseSize(text string) (mgmtapi.Threshold, error) {
	spelled := text
	if strings.HasSuffix(text, "k") || strings.HasSuffix(text, "M") || strings.HasSuffix(text, "G") {
		spelled += "iB"
	}
	bytes, err := humanize.ParseBytes(spelled)
	// The library drops commas, so that 1,5GB would be ten times what was meant.
	if err != nil || bytes > math.MaxInt64 || strings.Contains(text, ",") {
		return mgmtapi.Threshold{}, failf(statusData, "'%s' is not a size such as 1048576, 50MB or 2GiB", text)
	}
	if strings.Contains(text, ".") && strings.Trim(text, "0123456789.") == "" {
		return mgmtapi.Threshold{}, failf(statusData, "'%s' is not a whole number of bytes: give it a unit", text)
	}
	return mgmtapi.Threshold{Bytes: int64(bytes)}, nil
}

func parseFraction(text string) (mgmtapi.Threshold, error) {
	fraction, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(fraction) || math.IsInf(fraction, 0) {
		return mgmtapi.Threshold{}, failf(statusData, "'%s' is not a fraction such as 0.6", text)
	}
	return mgmtapi.Threshold{Fraction: fraction}, nil
}

func describeThreshold(t mgmtapi.Threshold) string {
	if t.Fraction != 0 {
		return decimal(t.Fraction, 6) + " times the total memory"
	}
	return strconv.FormatInt(t.Bytes, 10) + " bytes"
}

func setLogLevel(c *call) error {
	level := c.args[0]
	c.banner(`Setting log level to "%s" ...`, level)
	if level == "alert" || level == "emergency" { // syslog's, which only this command takes
		level = "critical"
	}
	return send(c, http.MethodPatch, path("stowmq", "settings"), mgmtapi.Settings{LogLevel: &level})
}

func withEnvironment(banner string, show func(*call, *mgmtapi.Environment)) func(*call) error {
	return func(c *call) error {
		if err := c.nodeBanner(banner); err != nil {
			return err
		}
		e, err := get[mgmtapi.Environment](c, path("stowmq", "environment"))
		if err == nil {
			show(c, &e)
		}
		return err
	}
}

func printSettings(c *call, e *mgmtapi.Environment) {
	lines := strings.Split(strings.TrimSpace(e.Settings), "\n")
	c.printResultLines(lines, row{"settings": mustJSON(lines)})
}

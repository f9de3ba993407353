package ctl

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/version"
)

// logDestination is what stands for the log's file.
const logDestination = "<stderr>"

func unitFlag(usual string) func(*pflag.FlagSet) {
	return func(f *pflag.FlagSet) { f.String("unit", usual, "`UNIT` of sizes, such as bytes, mb, mib or gb") }
}

var longUnits = strings.NewReplacer("kilobytes", "kb", "megabytes", "mb", "gigabytes", "gb", "terabytes", "tb", "petabytes", "pb", "bytes", "b")

// sizeFormat returns the way to write a size in the unit of --unit, or else in one that suits it.
func (c *call) sizeFormat() (func(int64) string, error) {
	unit := strings.ToLower(c.text("unit"))
	if unit == "" {
		return func(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }, nil
	}
	one, err := humanize.ParseBytes("1 " + longUnits.Replace(unit))
	if err != nil {
		return nil, usagef("unit '%s' is not supported. Please use one of: bytes, mb, gb", unit)
	}
	return func(bytes int64) string { return decimal(float64(bytes)/float64(one), 4) + " " + unit }, nil
}

func round(x float64, places int) float64 {
	return math.Round(x*math.Pow10(places)) / math.Pow10(places)
}

func decimal(x float64, places int) string { return strconv.FormatFloat(round(x, places), 'f', -1, 64) }

// section prints a title and its lines.
func (c *call) section(title string, lines ...string) {
	c.say("\n%s\n", title)
	if len(lines) == 0 {
		c.banner("(none)")
	}
	c.printLines(lines, nil)
}

// memory returns the node's memory by what it is used for, or nothing from the first release.
func (c *call) memory(node string) (row, error) {
	answer, err := get[row](c, path("nodes", node, "memory"))
	var parts row
	_ = json.Unmarshal(answer["memory"], &parts) // it is a word if the node has not answered
	return parts, ignoreMissing(err)
}

func printStatus(c *call) error {
	size, err := c.sizeFormat()
	if err != nil {
		return err
	}
	s, err := c.status()
	if err != nil {
		return err
	}
	if c.formatter == formatJSON {
		return c.printStatusJSON(&s)
	}
	watermark := size(s.MemoryLimit)
	if s.WatermarkFraction > 0 {
		watermark = decimal(s.WatermarkFraction, 4) + " of available memory, computed to: " + watermark
	}
	c.banner("Status of node %s ...", s.Node)
	c.say("Runtime\n\nOS PID: %d\nOS: %s\nUptime (seconds): %d", s.PID, systemName(s.OS), s.Uptime/1000)
	c.say("Is under maintenance?: %t\nAre listeners suspended?: %t", s.Drained, s.Suspended)
	c.say("Product name: %s\nProduct version: %s\nRabbitMQ version: %s\nNode name: %s", version.Product, s.Version, s.RabbitMQVersion, s.Node)
	c.section("Plugins", linesOf(mgmtapi.BuiltInPlugins, func(name string) string { return " * " + name })...)
	c.section("Data directory", "Node data directory: "+s.DataDir)
	c.section("Log file(s)", " * "+logDestination)
	c.section("Alarms", linesOf(viewAlarms(s.Alarms), alarmView.String)...)
	c.section("Memory", "Total memory used: "+size(s.MemoryUsed), "Memory high watermark: "+size(s.MemoryLimit), "Memory high watermark setting: "+watermark)
	c.section("File Descriptors", fmt.Sprintf("Total: %d, limit: %d", s.Descriptors, s.DescriptorLimit))
	c.section("Free Disk Space", "Low free disk space watermark: "+size(s.DiskFreeLimit), "Free disk space: "+size(s.DiskFree))
	c.section("Totals", "Connection count: "+figureText(s.Totals.Connections), fmt.Sprint("Queue count: ", s.Totals.Queues),
		fmt.Sprint("Virtual host count: ", s.Totals.VHosts), "Message count: "+figureText(s.Totals.Messages))
	c.section("Listeners", linesOf(viewListeners(s.Listeners), listenerView.String)...)
	return nil
}

func systemName(goos string) string {
	return cmp.Or(map[string]string{"linux": "Linux", "darwin": "macOS"}[goos], goos)
}

// printStatusJSON prints the API's members, and those of rabbitmqctl that have a meaning here.
func (c *call) printStatusJSON(s *mgmtapi.NodeStatus) error {
	memory, err := c.memory(s.Node)
	if err != nil {
		return err
	}
	n, err := get[mgmtapi.Node](c, path("nodes", s.Node))
	if err != nil {
		return err
	}
	process := cmp.Or(n.Process, &mgmtapi.Process{})
	watermark := row{"absolute": mustJSON(s.MemoryLimit)}
	if s.WatermarkFraction > 0 {
		watermark = row{"relative": mustJSON(s.WatermarkFraction)}
	}
	c.printJSON(mustJSON(extend(s, row{
		"os": mustJSON(systemName(s.OS)), "uptime": mustJSON(s.Uptime / 1000),
		"product_name": mustJSON(version.Product), "product_version": mustJSON(s.Version),
		"active_plugins": mustJSON(mgmtapi.BuiltInPlugins), "log_files": mustJSON([]string{logDestination}), "tags": mustJSON([]string{}),
		"raft_data_directory": mustJSON(s.DataDir),
		"listeners":           mustJSON(viewListeners(s.Listeners)), "alarms": mustJSON(viewAlarms(s.Alarms)),
		"memory": mustJSON(memory), "vm_memory_calculation_strategy": mustJSON(memory.text("strategy")),
		"vm_memory_high_watermark_setting": mustJSON(watermark), "vm_memory_high_watermark_limit": mustJSON(s.MemoryLimit),
		"file_descriptors": mustJSON(row{
			"total_used": mustJSON(s.Descriptors), "total_limit": mustJSON(s.DescriptorLimit),
			"sockets_used": mustJSON(process.Sockets), "sockets_limit": mustJSON(process.SocketLimit),
		}),
		"totals": mustJSON(extend(s.Totals, row{
			"connection_count": mustJSON(s.Totals.Connections), "queue_count": mustJSON(s.Totals.Queues), "virtual_host_count": mustJSON(s.Totals.VHosts),
		})),
	})))
	return nil
}

type memoryShare struct {
	Bytes      int64   `json:"bytes"`
	Percentage float64 `json:"percentage"`
	name       string
}

func printMemoryBreakdown(c *call) error {
	size, err := c.sizeFormat()
	if err != nil {
		return err
	}
	if err := c.nodeBanner("Reporting memory breakdown on node %s..."); err != nil {
		return err
	}
	memory, err := c.memory(c.reached)
	if err != nil {
		return err
	}
	var shares []memoryShare
	var total int64
	for name, value := range memory {
		share := memoryShare{name: name}
		if json.Unmarshal(value, &share.Bytes) == nil { // the totals and the strategy are no numbers
			shares, total = append(shares, share), total+share.Bytes
		}
	}
	if total == 0 {
		return failf(statusUnavailable, "Node %s does not break down its memory", c.reached)
	}
	slices.SortFunc(shares, func(a, b memoryShare) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.name, b.name)) })
	byName := make(map[string]memoryShare)
	for i := range shares {
		s := &shares[i]
		s.Percentage = round(100*float64(s.Bytes)/float64(total), 2)
		byName[s.name] = *s
	}
	c.printLines(linesOf(shares, func(s memoryShare) string {
		return s.name + ": " + size(s.Bytes) + " (" + decimal(s.Percentage, 2) + "%)"
	}), mustJSON(byName))
	return nil
}

package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stowmq/stowmq/loadgen"
)

// The groups of rows. Each has its own table in the report.
const (
	groupMain     = "main"
	groupVariants = "variants"
	groupLatency  = "latency"
	groupLibrary  = "amqp091"
	groupQuorum   = "quorum"
	groupStream   = "stream"
	groupLong     = "long"
	// These two run on a disk whose syncs are delayed.
	groupSlow       = "slow-disk"
	groupSlowQuorum = "slow-disk-quorum"
)

// ordersRow is what the variants are measured against.
const ordersRow = "orders"

// row is one workload with one driver.
type row struct {
	name, group string
	driver      loadgen.Driver
	workload    loadgen.Workload
	// stragglers adds a trickle of messages that nobody reads.
	stragglers bool
	// syncDelay is added to every sync of the broker.
	syncDelay time.Duration
}

func leanRow(name, group string, w loadgen.Workload) row {
	return row{name: name, group: group, driver: loadgen.DriverLean, workload: w}
}

func allRows() []row {
	shape := func(publishers, queues, size, window int) loadgen.Workload {
		w := loadgen.DefaultWorkload()
		w.Publishers, w.Queues, w.Size, w.ConfirmWindow = publishers, queues, size, window
		return w
	}
	orders := shape(4, 4, 1024, 256)
	fanout := shape(1, 10, 1024, 256)
	fanout.Exchange = loadgen.ExchangeFanout
	// An application with message listeners: small batches, a small prefetch and an ack for each message.
	listener := orders.InBatches(10)
	listener.Body, listener.Prefetch, listener.AckBatch = loadgen.BodyJSON, 10, 1
	ackEach, topic, json, large, slow, fast := orders, orders, orders, orders, orders, orders
	retained := orders
	retained.MessageIDs, retained.RetentionBytes = true, 256<<20
	json.Body = loadgen.BodyJSON
	large.Size = 100_000
	ackEach.AckBatch = 1
	topic.Exchange, topic.Bindings = loadgen.ExchangeTopic, 10_000
	slow.Rate, fast.Rate = 10_000, 100_000

	rows := []row{
		leanRow(ordersRow, groupMain, orders),
		leanRow("small", groupMain, shape(1, 1, 16, 4096)),
		leanRow("batch100", groupMain, shape(1, 1, 1024, 0).InBatches(100)),
		leanRow("many", groupMain, shape(64, 64, 1024, 1)),
		leanRow("listener", groupMain, listener),
		leanRow("single", groupMain, shape(1, 1, 1024, 1)),
		leanRow("fanout", groupMain, fanout),
		leanRow("transient", groupMain, shape(1, 1, 16, 0).FireAndForget()),
	}
	for _, r := range slices.Clone(rows) {
		rows = append(rows, row{name: r.name + "-amqp091", group: groupLibrary, driver: loadgen.DriverAMQP091, workload: r.workload})
		if slices.Contains([]string{ordersRow, "batch100", "many", "listener"}, r.name) {
			r.workload.Quorum = true
			rows = append(rows, leanRow(r.name+"-quorum", groupQuorum, r.workload))
		}
	}
	compacting := leanRow("orders-100k-compacting", groupLatency, fast)
	compacting.stragglers = true
	rows = append(rows,
		leanRow("orders-json", groupVariants, json),
		leanRow("orders-100kB", groupVariants, large),
		leanRow("orders-ack-each", groupVariants, ackEach),
		leanRow("orders-topic", groupVariants, topic),
		leanRow("orders-retained", groupVariants, retained),
		row{name: "orders-amqp10", group: groupVariants, driver: loadgen.DriverAMQP10, workload: orders},
		leanRow("orders-10k", groupLatency, slow),
		leanRow("orders-100k", groupLatency, fast),
		compacting,
		leanRow("stream-1KiB", groupStream, streamOf(shape(1, 1, 1024, 4096), 1_000_000)),
		leanRow("stream-small", groupStream, streamOf(shape(1, 1, 16, 4096), 2_000_000)),
	)
	return slices.Concat(rows, onSlowDisks(rows), []row{leanRow(groupLong, groupLong, orders)})
}

// streamOf returns w as a stream that is first written, and then read from its start.
func streamOf(w loadgen.Workload, messages int) loadgen.Workload {
	w.Stream, w.Backlog, w.Warmup, w.Prefetch, w.AckBatch = true, messages, 0, 4096, 512
	return w
}

// onSlowDisks returns some of the rows again, for the disks that users have.
func onSlowDisks(rows []row) (slow []row) {
	for _, delay := range []time.Duration{time.Millisecond, 5 * time.Millisecond} {
		for _, r := range rows {
			switch {
			case r.group == groupQuorum:
				r.group = groupSlowQuorum
			case slices.Contains([]string{ordersRow, "orders-json", "orders-100kB", "small", "batch100", "many", "listener"}, r.name):
				r.group = groupSlow
			default:
				continue
			}
			r.name, r.syncDelay = r.name+"-"+delay.String(), delay
			slow = append(slow, r)
		}
	}
	return slow
}

func rowChoices() string {
	choices := []string{"all"}
	for _, r := range allRows() {
		for _, name := range []string{r.group, r.name} {
			if !slices.Contains(choices, name) {
				choices = append(choices, name)
			}
		}
	}
	return strings.Join(choices, ", ")
}

func (r row) answersTo(name string) bool { return name == "all" || name == r.name || name == r.group }

// selectRows returns the rows that are named or in a named group.
func selectRows(names []string) ([]row, error) {
	rows := allRows()
	if len(names) == 0 {
		return nil, fmt.Errorf("no rows chosen: choose from %s", rowChoices())
	}
	for _, name := range names {
		if !slices.ContainsFunc(rows, func(r row) bool { return r.answersTo(name) }) {
			return nil, fmt.Errorf("no row or group %q: choose from %s", name, rowChoices())
		}
	}
	return slices.DeleteFunc(rows, func(r row) bool { return !slices.ContainsFunc(names, r.answersTo) }), nil
}

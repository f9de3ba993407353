package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/loadgen"
)

// The groups of rows. Each has its own table in the report.
const (
	groupMain     = "main"
	groupVariants = "variants"
	groupLatency  = "latency"
	groupLibrary  = "amqp091"
	groupQuorum   = "quorum"
	groupLong     = "long"
)

// ordersRow is what the variants are measured against.
const ordersRow = "orders"

// row is one workload with one driver.
type row struct {
	name, group string
	driver      loadgen.Driver
	workload    loadgen.Workload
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
	ackEach, topic, slow, fast := orders, orders, orders, orders
	ackEach.AckBatch = 1
	topic.Exchange, topic.Bindings = loadgen.ExchangeTopic, 10_000
	slow.Rate, fast.Rate = 10_000, 100_000

	rows := []row{
		{ordersRow, groupMain, loadgen.DriverLean, orders},
		{"small", groupMain, loadgen.DriverLean, shape(1, 1, 16, 4096)},
		{"batch100", groupMain, loadgen.DriverLean, shape(1, 1, 1024, 0).InBatches(100)},
		{"many", groupMain, loadgen.DriverLean, shape(64, 64, 1024, 1)},
		{"single", groupMain, loadgen.DriverLean, shape(1, 1, 1024, 1)},
		{"fanout", groupMain, loadgen.DriverLean, fanout},
		{"transient", groupMain, loadgen.DriverLean, shape(1, 1, 16, 0).FireAndForget()},
	}
	for _, r := range slices.Clone(rows) {
		rows = append(rows, row{r.name + "-amqp091", groupLibrary, loadgen.DriverAMQP091, r.workload})
		if slices.Contains([]string{ordersRow, "batch100", "many"}, r.name) {
			r.workload.Quorum = true
			rows = append(rows, row{r.name + "-quorum", groupQuorum, r.driver, r.workload})
		}
	}
	return append(rows,
		row{"orders-ack-each", groupVariants, loadgen.DriverLean, ackEach},
		row{"orders-topic", groupVariants, loadgen.DriverLean, topic},
		row{"orders-10k", groupLatency, loadgen.DriverLean, slow},
		row{"orders-100k", groupLatency, loadgen.DriverLean, fast},
		row{groupLong, groupLong, loadgen.DriverLean, orders},
	)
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

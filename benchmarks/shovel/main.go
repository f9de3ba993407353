// Command shovel compares a shovel between two StowMQs with one between two RabbitMQs, in one
// run. Each drains a backlog of persistent 1 KiB messages from one durable classic queue into
// another, with its default settings. The exit status is 1 if the target is missed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/stowmq/stowmq/loadgen"
)

const targetRatio = 5

var (
	stowmq   = flag.String("stowmq", "bin/stowmq", "the StowMQ `binary`")
	dir      = flag.String("dir", "dist/shovel", "the `directory` for the brokers' data, meanwhile")
	messages = flag.Int("messages", 300_000, "the size of each backlog")
	rounds   = flag.Int("rounds", 3, "how often each shovel is measured; the median counts")
)

// places are where a shovel can run, in the order of a pair.
var places = [2]string{"source", "destination"}

// contender is a pair of brokers, and the protocol that a shovel uses for the one that it runs on.
type contender struct {
	name        string
	pair        [2]broker
	ownProtocol string
	// rates has each round's, by place.
	rates [2][]float64
}

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := compare(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "shovel:", err)
		os.Exit(1)
	}
}

func compare(ctx context.Context) error {
	if *messages < 1 || *rounds < 1 {
		return errors.New("-messages and -rounds must be at least 1")
	}
	ours, stop, err := startPair(ctx, startStowMQ)
	defer stop()
	if err != nil {
		return err
	}
	theirs, stop, err := startPair(ctx, startRabbitMQ)
	defer stop()
	if err != nil {
		return err
	}
	// To StowMQ the two protocols are the same. RabbitMQ has other code for each, and its better counts.
	contenders := []*contender{
		{name: "StowMQ", pair: ours, ownProtocol: "amqp091"},
		{name: "RabbitMQ", pair: theirs, ownProtocol: "amqp091"},
		{name: "RabbitMQ, `local` at its own end", pair: theirs, ownProtocol: "local"},
	}
	for round := range *rounds {
		for at, place := range places {
			// They take turns in a rotating order, so that a machine that drifts favours none.
			for turn := range contenders {
				c := contenders[(round+turn)%len(contenders)]
				rate, err := c.measure(ctx, at)
				if err != nil {
					return fmt.Errorf("%s, at the %s: %w", c.name, place, err)
				}
				c.rates[at] = append(c.rates[at], rate)
				fmt.Fprintf(os.Stderr, "Round %d at the %s: %s: %s msg/s\n", round+1, place, c.name, loadgen.FormatRate(rate))
			}
		}
	}
	return report(contenders)
}

// report compares the first contender with the best of the others.
func report(contenders []*contender) error {
	fmt.Println("| Brokers | Shovel at the source | Shovel at the destination |\n| --- | --- | --- |")
	for _, c := range contenders {
		fmt.Printf("| %s | %s msg/s | %s msg/s |\n", c.name, loadgen.FormatRate(c.median(0)), loadgen.FormatRate(c.median(1)))
	}
	var ratios [2]float64
	for at := range ratios {
		var best float64
		for _, c := range contenders[1:] {
			best = max(best, c.median(at))
		}
		ratios[at] = contenders[0].median(at) / best
	}
	fmt.Printf("| Ratio to RabbitMQ's better | %.1f | %.1f |\n", ratios[0], ratios[1])
	if slices.Min(ratios[:]) < targetRatio {
		return fmt.Errorf("the target of %d times is missed", targetRatio)
	}
	return nil
}

func (c *contender) median(at int) float64 {
	rates := slices.Sorted(slices.Values(c.rates[at]))
	return (rates[(len(rates)-1)/2] + rates[len(rates)/2]) / 2
}

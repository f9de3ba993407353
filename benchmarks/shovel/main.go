// Command shovel compares a shovel between two StowMQs with one between two RabbitMQs, in one
// run. Each drains a backlog of persistent 1 KiB messages from one durable classic queue into
// another, with its default settings. The exit status is 1 if the target is missed.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/benchmarks/internal/nodes"
	"github.com/stowmq/stowmq/internal/test/rabbitmq"
	"github.com/stowmq/stowmq/loadgen"
)

const (
	bodySize    = 1024
	targetRatio = 5
	pollEvery   = 10 * time.Millisecond
	roundLimit  = 10 * time.Minute
)

var (
	binary   = flag.String("stowmq", "bin/stowmq", "the StowMQ `binary`")
	dir      = flag.String("dir", "dist/shovel", "the `directory` for the brokers' data, meanwhile")
	messages = flag.Int("messages", 300_000, "the size of each backlog")
	rounds   = flag.Int("rounds", 3, "how often each shovel is measured; the median counts")
)

type broker struct{ url, httpURL string }

// starter starts a broker in an empty directory. stop is nil only if there is nothing to stop.
type starter func(ctx context.Context, dir string) (b broker, stop func(), err error)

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
	fmt.Println("| Brokers | Shovel at the source | Shovel at the destination |\n| --- | --- | --- |")
	ours, err := measurePair(ctx, "StowMQ", startStowMQ)
	if err != nil {
		return err
	}
	theirs, err := measurePair(ctx, "RabbitMQ", startRabbitMQ)
	if err != nil {
		return err
	}
	pushed, pulled := ours[0]/theirs[0], ours[1]/theirs[1]
	fmt.Printf("| Ratio | %.1f | %.1f |\n", pushed, pulled)
	if min(pushed, pulled) < targetRatio {
		return fmt.Errorf("the target of %d times is missed", targetRatio)
	}
	return nil
}

// measurePair prints and returns the median rates of a shovel that pushes, and of one that pulls.
func measurePair(ctx context.Context, name string, start starter) (medians [2]float64, err error) {
	root, err := filepath.Abs(*dir)
	if err == nil {
		err = os.MkdirAll(root, 0o750)
	}
	if err != nil {
		return medians, err
	}
	var pair [2]broker
	for i := range pair {
		data, err := os.MkdirTemp(root, "data-")
		if err != nil {
			return medians, err
		}
		defer func() { _ = os.RemoveAll(data) }() // the figures matter more
		b, stop, err := start(ctx, data)
		if stop != nil {
			defer stop()
		}
		if err != nil {
			return medians, err
		}
		pair[i] = b
	}
	for i, node := range pair {
		rates := make([]float64, *rounds)
		for round := range rates {
			rates[round], err = measure(ctx, node, pair[0], pair[1])
			if err != nil {
				return medians, fmt.Errorf("%s: %w", name, err)
			}
		}
		slices.Sort(rates)
		medians[i] = rates[len(rates)/2]
	}
	fmt.Printf("| %s | %s msg/s | %s msg/s |\n", name, loadgen.FormatRate(medians[0]), loadgen.FormatRate(medians[1]))
	return medians, nil
}

// measure times a shovel from the first message that is seen to have arrived to the last.
func measure(ctx context.Context, node, from, to broker) (rate float64, err error) {
	ctx, cancel := context.WithTimeout(ctx, roundLimit)
	defer cancel()
	name := rand.Text()
	var ends [2]*amqp.Channel
	uris := []any{"amqp://", "amqp://"}
	for i, b := range []broker{from, to} {
		conn, err := amqp.Dial(b.url)
		if err != nil {
			return 0, err
		}
		defer func() { _ = conn.Close() }() // the brokers are thrown away
		ends[i], err = conn.Channel()
		if err == nil {
			_, err = ends[i].QueueDeclare(name, true, false, false, false, nil)
		}
		if err != nil {
			return 0, err
		}
		if b != node {
			uris[i] = strings.TrimSuffix(b.url, "/") // to RabbitMQ that would be the vhost ""
		}
	}
	if err := fill(ctx, ends[0], name); err != nil {
		return 0, err
	}
	value := fmt.Sprintf(`{"value": {"src-uri": %q, "dest-uri": %q, "src-queue": %[3]q, "dest-queue": %[3]q}}`, append(uris, name)...)
	if err := node.callShovel(ctx, http.MethodPut, name, value); err != nil {
		return 0, err
	}
	first, err := awaitDepth(ctx, ends[1], name, 1)
	if err != nil {
		return 0, err
	}
	began := time.Now()
	last, err := awaitDepth(ctx, ends[1], name, *messages)
	rate = float64(last-first) / time.Since(began).Seconds()
	if err == nil && last != *messages {
		err = fmt.Errorf("%d messages have arrived, not %d", last, *messages)
	}
	err = errors.Join(err, node.callShovel(ctx, http.MethodDelete, name, ""))
	for _, ch := range ends {
		_, deleteErr := ch.QueueDelete(name, false, false, false)
		err = errors.Join(err, deleteErr)
	}
	return rate, err
}

// fill publishes bodies that do not compress, and waits for the last confirm.
func fill(ctx context.Context, ch *amqp.Channel, queue string) error {
	if err := ch.Confirm(false); err != nil {
		return err
	}
	message := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: make([]byte, bodySize)}
	for left := *messages; left > 0; left-- {
		_, _ = rand.Read(message.Body) // never fails
		confirm, err := ch.PublishWithDeferredConfirmWithContext(ctx, "", queue, false, false, message)
		if err != nil {
			return err
		}
		if left == 1 && !confirm.Wait() {
			return errors.New("the backlog was not confirmed")
		}
	}
	return nil
}

func awaitDepth(ctx context.Context, ch *amqp.Channel, queue string, least int) (int, error) {
	for ; ctx.Err() == nil; time.Sleep(pollEvery) {
		q, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
		if err != nil || q.Messages >= least {
			return q.Messages, err
		}
	}
	return 0, ctx.Err()
}

func (b broker) callShovel(ctx context.Context, method, name, body string) error {
	request, err := http.NewRequestWithContext(ctx, method, b.httpURL+"/api/parameters/shovel/%2F/"+name, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.SetBasicAuth("guest", "guest")
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s of the shovel: %s", method, response.Status)
	}
	return nil
}

func startRabbitMQ(ctx context.Context, dir string) (broker, func(), error) {
	n, err := rabbitmq.New(dir)
	if err != nil {
		return broker{}, nil, err
	}
	return broker{n.URL, n.HTTPURL}, n.Close, n.Start(ctx)
}

func startStowMQ(ctx context.Context, dir string) (broker, func(), error) {
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return broker{}, nil, err
	}
	cmd := exec.CommandContext(ctx, *binary, nodes.ServeArgs(filepath.Join(dir, "data"), nil)...)
	cmd.Stdout, cmd.Stderr = log, log
	err = cmd.Start()
	_ = log.Close() // only the child writes to it, through its own descriptor
	if err != nil {
		return broker{}, nil, err
	}
	stop := func() {
		_ = cmd.Process.Kill() // fails only if it has ended
		_ = cmd.Wait()         // reports the kill
	}
	var text []byte
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(pollEvery) {
		text, _ = os.ReadFile(log.Name()) // nothing is as good as no news
		if addr, httpAddr, isReady := nodes.Listening(text); isReady {
			return broker{"amqp://guest:guest@" + addr + "/", "http://" + httpAddr}, stop, nil
		}
	}
	return broker{}, stop, fmt.Errorf("StowMQ did not start:\n%s", text)
}

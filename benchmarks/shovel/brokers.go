package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/stowmq/stowmq/benchmarks/internal/nodes"
	"github.com/stowmq/stowmq/internal/test/rabbitmq"
)

type broker struct{ url, httpURL string }

// starter starts a broker in an empty directory. stop is nil only if there is nothing to stop.
type starter func(ctx context.Context, dir string) (b broker, stop func(), err error)

// startPair starts a source and a destination. stop also removes their data, and is never nil.
func startPair(ctx context.Context, start starter) (pair [2]broker, stop func(), err error) {
	var undo []func()
	stop = func() {
		for _, step := range slices.Backward(undo) {
			step()
		}
	}
	root, err := filepath.Abs(*dir)
	if err == nil {
		err = os.MkdirAll(root, 0o750)
	}
	if err != nil {
		return pair, stop, err
	}
	for i := range pair {
		data, err := os.MkdirTemp(root, "data-")
		if err != nil {
			return pair, stop, err
		}
		undo = append(undo, func() { _ = os.RemoveAll(data) }) // the figures matter more
		b, stopBroker, err := start(ctx, data)
		if stopBroker != nil {
			undo = append(undo, stopBroker)
		}
		if err != nil {
			return pair, stop, err
		}
		pair[i] = b
	}
	return pair, stop, nil
}

func (b broker) callShovel(ctx context.Context, method, name, body string) error {
	_, _, err := nodes.CallAPI(ctx, method, b.httpURL+"/api/parameters/shovel/%2F/"+name, []byte(body))
	return err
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
	cmd := exec.CommandContext(ctx, *stowmq, nodes.ServeArgs(filepath.Join(dir, "data"), nil)...)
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
		text, _ = os.ReadFile(log.Name()) // a failed read is tried again
		if addr, httpAddr, isReady := nodes.Listening(text); isReady {
			return broker{"amqp://guest:guest@" + addr + "/", "http://" + httpAddr}, stop, nil
		}
	}
	return broker{}, stop, fmt.Errorf("StowMQ did not start:\n%s", text)
}

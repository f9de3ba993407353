//go:build linux

package main

import (
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/stowmq/stowmq/benchmarks/internal/nodes"
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
)

// importSize is how many bindings go into one document, which has a limit of 64 MiB.
const importSize = 100_000

// layout is durable queues, and bindings to them in turn from one exchange.
type layout struct {
	queues, bindings int
	exchange         string
	// key returns that of a binding, and one that only that binding matches.
	key func(i int) (bound, published string)
}

func queueName(i int) string { return "queue-" + strconv.Itoa(i) }

func (l layout) binding(i int) *amqp.QueueBind {
	key, _ := l.key(i)
	return &amqp.QueueBind{Queue: queueName(i % l.queues), Exchange: l.exchange, RoutingKey: key}
}

func directKey(i int) (bound, published string) {
	key := "orders.customer-" + strconv.Itoa(i)
	return key, key
}

// topicKey's patterns part early, so that they have few words in common.
func topicKey(i int) (bound, published string) {
	customer, _ := directKey(i)
	return customer + ".*.paid.#", customer + ".eu.paid.card"
}

// declarer is a way to give the broker a layout.
type declarer func(*trial, layout) error

func (t *trial) declareByAMQP(l layout) error {
	defer t.hangUp()
	err := t.share(workers, l.queues, func(c *rawclient.Conn, i int) error { return c.Do(durable(queueName(i))) })
	if err != nil {
		return err
	}
	return t.share(workers, l.bindings, func(c *rawclient.Conn, i int) error { return c.Do(l.binding(i)) })
}

type (
	document struct {
		Queues   []importedQueue   `json:"queues,omitempty"`
		Bindings []importedBinding `json:"bindings,omitempty"`
	}
	importedQueue struct {
		Name      string            `json:"name"`
		Durable   bool              `json:"durable"`
		Arguments map[string]string `json:"arguments,omitempty"`
	}
	importedBinding struct {
		Source      string `json:"source"`
		Destination string `json:"destination"`
		Kind        string `json:"destination_type"`
		Key         string `json:"routing_key"`
	}
)

func (t *trial) declareByImport(l layout) error {
	var queues document
	for i := range l.queues {
		queues.Queues = append(queues.Queues, importedQueue{Name: queueName(i), Durable: true})
	}
	err := t.upload(queues)
	for first := 0; first < l.bindings && err == nil; first += importSize {
		var bindings document
		for i := first; i < min(first+importSize, l.bindings); i++ {
			b := l.binding(i)
			bindings.Bindings = append(bindings.Bindings, importedBinding{b.Exchange, b.Queue, "queue", b.RoutingKey})
		}
		err = t.upload(bindings)
	}
	return err
}

func (t *trial) upload(d document) error {
	body, err := json.Marshal(d)
	if err != nil {
		return err
	}
	_, _, err = nodes.CallAPI(t.ctx, http.MethodPost, "http://"+t.httpAddr+"/api/definitions/%2F", body)
	return err
}

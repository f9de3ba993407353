package amqp10

import (
	"net/url"
	"strings"

	"github.com/stowmq/stowmq/internal/amqp"
	wire "github.com/stowmq/stowmq/internal/amqp10"
)

// address is what one of RabbitMQ's addresses names: a queue, or else an exchange with a key.
type address struct {
	queue, exchange, key string
	// The rest are for version 1.
	isVersion1 bool
	// createsQueue has the queue declared if there is none.
	createsQueue bool
	// keyIsSubject has each message routed by its subject.
	keyIsSubject bool
}

// parseAddress reads an address of either version.
func parseAddress(text string) (address, bool) {
	path, isPath := strings.CutPrefix(text, "/")
	if !isPath {
		a := address{queue: text, isVersion1: true, createsQueue: true}
		return a, text != "" && a.fits()
	}
	const mostSegments = 3
	segments := strings.SplitN(path, "/", mostSegments+1)
	kind, names := segments[0], segments[1:]
	for i, name := range names {
		var err error
		names[i], err = url.PathUnescape(name)
		if err != nil {
			return address{}, false
		}
	}
	a, ok := addressOf(kind, names)
	return a, ok && a.fits()
}

// addressOf reads the segments of a path.
func addressOf(kind string, names []string) (a address, ok bool) {
	a.isVersion1 = kind != "queues" && kind != "exchanges"
	switch count := len(names); {
	case count == 1 && (kind == "queues" || kind == "queue"):
		a.queue, a.createsQueue = names[0], a.isVersion1
		return a, a.queue != ""
	case count == 2 && kind == "amq" && names[0] == "queue":
		a.queue = names[1]
		return a, a.queue != ""
	case count == 0 && kind == "queue":
		a.keyIsSubject = true
	case count == 1 && kind == "topic":
		a.exchange, a.key = "amq.topic", names[0]
	case count == 1 && (kind == "exchanges" || kind == "exchange"):
		a.exchange, a.keyIsSubject = names[0], a.isVersion1
	case count == 2 && (kind == "exchanges" || kind == "exchange"):
		a.exchange, a.key = names[0], names[1]
	default:
		return a, false
	}
	if a.exchange == "amq.default" {
		a.exchange = ""
	}
	return a, a.isVersion1 || a.exchange != ""
}

func (a *address) fits() bool {
	return max(len(a.queue), len(a.exchange), len(a.key)) <= amqp.MaxShortString
}

func (a *address) appendRoute(dst []byte) amqp.Route {
	if a.queue != "" {
		return amqp.AppendRoute(dst, "", a.queue)
	}
	return amqp.AppendRoute(dst, a.exchange, a.key)
}

func errAddress(kind, text, forms string) error {
	return wire.Errorf(wire.InvalidField, "Attach refused: the %s address must be %s, with names of up to %d bytes that are percent-encoded, and is '%s'",
		kind, forms, amqp.MaxShortString, text)
}

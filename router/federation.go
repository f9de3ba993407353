package router

import (
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/federation"
)

// federationMatcher is a fanout of what its downstream takes.
type federationMatcher[Q, X comparable] struct {
	fanoutMatcher[Q, X]
	downstream federation.Downstream
}

func (f *federationMatcher[Q, X]) match(m Message, w *walk[Q, X]) {
	w.repeatable = false
	var properties amqp.Properties
	m.parseProperties(&properties)
	if f.downstream.Takes(properties.Headers()) {
		w.follow(f.bindings)
	}
}

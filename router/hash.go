package router

import (
	"errors"
	"hash/fnv"
	"math"
	"slices"
	"strconv"

	"github.com/stowmq/stowmq/internal/amqp"
)

// hashMatcher picks one destination by weighted rendezvous hashing: each draws
// a number from its own name and the message, and the best draw wins. So the
// choice depends on neither the order of binding nor the process, and a
// destination that comes or goes moves only its own share. Unlike a ring, it
// needs no memory in proportion to the weights; a route visits each destination.
//
// Changing any hash here would reorder users' messages across an upgrade.
type hashMatcher[Q, X comparable] struct {
	input   hashInput
	members []hashMember[Q, X]
	index   shrinkingMap[*node[Q, X], int] // into members
}

// hashMember is a destination. Bound several times, it has the smallest of the
// weights, since that too does not depend on the order of binding.
type hashMember[Q, X comparable] struct {
	seed    uint64
	target  *node[Q, X]
	weights []uint64 // sorted
}

func parseWeight(key string) (uint64, error) {
	weight, err := strconv.ParseInt(key, 10, 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) { // out of range gives the nearest that fits
		return 0, invalid("The binding key must be an integer: %s", quoted(amqp.String(key)))
	}
	if weight <= 0 {
		return 0, invalid("The binding key must be greater than 0")
	}
	return uint64(weight), nil
}

func (h *hashMatcher[Q, X]) add(b *binding[Q, X]) {
	i, ok := h.index.m[b.target]
	if !ok {
		i = len(h.members)
		seed := hashBytes([]byte(b.target.name))
		if b.target.exchange != nil {
			seed = ^seed // a queue may have the same name
		}
		h.members = append(h.members, hashMember[Q, X]{seed: seed, target: b.target})
		h.index.put(b.target, i)
	}
	member := &h.members[i]
	weight, at := member.locate(b)
	member.weights = slices.Insert(member.weights, at, weight)
}

func (h *hashMatcher[Q, X]) remove(b *binding[Q, X]) {
	i := h.index.m[b.target]
	member := &h.members[i]
	_, at := member.locate(b)
	member.weights = slices.Delete(member.weights, at, at+1)
	if len(member.weights) > 0 {
		return
	}
	h.index.put(h.members[len(h.members)-1].target, i)
	h.index.delete(b.target)
	h.members = swapRemove(h.members, i)
}

// locate returns a binding's weight and its place among the member's.
func (m *hashMember[Q, X]) locate(b *binding[Q, X]) (weight uint64, at int) {
	weight, _ = parseWeight(b.key) // validated
	at, _ = slices.BinarySearch(m.weights, weight)
	return weight, at
}

func (h *hashMatcher[Q, X]) match(m Message, w *walk[Q, X]) {
	if h.input.source != hashKey {
		w.repeatable = false
	}
	hash := h.input.hash(&m)
	var winner *node[Q, X]
	var best draw
	for i := range h.members {
		member := &h.members[i]
		if d := (draw{mix(hash ^ member.seed), member.weights[0]}); winner == nil || d.beats(best) {
			winner, best = member.target, d
		}
	}
	if winner != nil {
		w.reach(winner)
	}
}

type draw struct{ number, weight uint64 }

func (d draw) beats(other draw) bool {
	if d.weight == other.weight {
		return d.number > other.number // the same order, without the logarithms
	}
	return d.score() > other.score()
}

// score is minus an exponential variate whose rate is the weight. The least of
// such variates falls to each in proportion to its rate.
func (d draw) score() float64 {
	return math.Log(float64(d.number>>11+1)/(1<<53)) / float64(d.weight)
}

// hashInput says which part of a message is hashed.
type hashInput struct {
	source   hashSource
	header   string
	property amqp.Property
}

type hashSource int

const (
	hashKey hashSource = iota
	hashHeader
	hashProperty
)

func parseHashInput(args amqp.Table) (hashInput, error) {
	header, byHeader := args.Get("hash-header")
	property, byProperty := args.Get("hash-property")
	switch {
	case byHeader && byProperty:
		return hashInput{}, invalid("hash-header and hash-property are mutually exclusive")
	case byHeader:
		name, ok := header.Text()
		if !ok {
			return hashInput{}, invalid("hash-header must be a string, not %s", header.TypeName())
		}
		return hashInput{source: hashHeader, header: name}, nil
	case byProperty:
		for _, p := range []amqp.Property{amqp.PropCorrelationID, amqp.PropMessageID, amqp.PropTimestamp} {
			if property.String() == p.String() {
				return hashInput{source: hashProperty, property: p}, nil
			}
		}
		return hashInput{}, invalid("Unsupported property: %v", property)
	}
	return hashInput{source: hashKey}, nil
}

// hash gives all the messages that lack the input the same value.
func (in *hashInput) hash(m *Message) uint64 {
	if in.source == hashKey {
		return hashBytes(m.Key)
	}
	var properties amqp.Properties
	m.parseProperties(&properties)
	switch {
	case in.source == hashHeader:
		value, _ := properties.Header(in.header)
		return hashValue(value)
	case in.property == amqp.PropTimestamp:
		return mix(properties.Timestamp())
	}
	return hashBytes(properties.Identifier(in.property))
}

// hashValue ignores the width of an integer and the tag of text, on which clients differ.
func hashValue(v amqp.RawValue) uint64 {
	if n, ok := v.Int(); ok {
		return mix(uint64(n))
	}
	if text, ok := v.Bytes(); ok {
		return hashBytes(text)
	}
	return hashBytes(v)
}

func hashBytes(b []byte) uint64 {
	h := fnv.New64a()
	h.Write(b)
	return mix(h.Sum64())
}

// mix is the SplitMix64 finaliser: each input bit affects every output bit.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

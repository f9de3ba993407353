package links

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
)

const (
	defaultPrefetch = 1000
	// maxPrefetch is the most that basic.qos can say. It also stands in for 0, which is no limit.
	maxPrefetch           = math.MaxUint16
	defaultReconnectDelay = 5 * time.Second
	maxReconnectDelay     = 24 * time.Hour
	maxURIs               = 64
	// maxShown is how much of a wrong value an error repeats.
	maxShown = 60
)

// fields reads a JSON object key by key, and gathers every fault. Each method takes its
// key away, and returns the zero value and false if the key is missing or wrong.
type fields struct {
	name   string
	left   map[string]json.RawMessage
	faults []string
}

func newFields(name string, value json.RawMessage) *fields {
	f := &fields{name: name}
	if !isEmptyList(value) && (json.Unmarshal(value, &f.left) != nil || f.left == nil) {
		f.faultf("%s should be a JSON object", name)
	}
	return f
}

// isEmptyList matches what RabbitMQ exports for an empty object.
func isEmptyList(value json.RawMessage) bool {
	var list []json.RawMessage
	return json.Unmarshal(value, &list) == nil && list != nil && len(list) == 0
}

func (f *fields) faultf(format string, args ...any) {
	f.faults = append(f.faults, fmt.Sprintf(format, args...))
}

func (f *fields) has(key string) bool { return f.left[key] != nil }

func (f *fields) require(key string) {
	if !f.has(key) {
		f.faultf("Key %q not found in %s", key, f.name)
	}
}

func (f *fields) take(key string) (json.RawMessage, bool) {
	value, ok := f.left[key]
	delete(f.left, key)
	return value, ok
}

// spelling returns the key under which a setting is given. The present one beats the old.
func (f *fields) spelling(key, old string) string {
	if !f.has(key) && f.has(old) {
		return old
	}
	f.take(old)
	return key
}

// show repeats a wrong value, unless it could be a misplaced URI with its password.
func show(value json.RawMessage) string {
	if len(value) > maxShown || bytes.ContainsAny(value, "@=") || bytes.Contains(value, []byte(`\u`)) {
		return "something else"
	}
	return string(value)
}

func read[T any](f *fields, key, kind string) (zero T, ok bool) {
	raw, ok := f.take(key)
	if !ok {
		return zero, false
	}
	var value *T
	if json.Unmarshal(raw, &value) != nil || value == nil {
		f.faultf("%s should be %s, actually was %s", key, kind, show(raw))
		return zero, false
	}
	return *value, true
}

func (f *fields) boolean(key string) bool {
	value, _ := read[bool](f, key, "boolean")
	return value
}

// text reads what has to fit an AMQP short string.
func (f *fields) text(key string) (string, bool) {
	value, ok := read[string](f, key, "binary")
	if len(value) > amqp.MaxShortString {
		f.faultf("%s should be less than 255 bytes, actually was %d", key, len(value))
		return "", false
	}
	return value, ok
}

// number reads one from 0 to limit.
func (f *fields) number(key string, limit float64) (float64, bool) {
	value, ok := read[float64](f, key, "a number")
	if value < 0 || value > limit {
		f.faultf("%s should be from 0 to %.0f, actually was %v", key, limit, value)
		return 0, false
	}
	return value, ok
}

// enum returns the first option if the key is missing.
func enum[T ~string](f *fields, key string, options ...T) T {
	raw := f.left[key]
	value, ok := read[T](f, key, "binary")
	if !ok {
		return options[0]
	}
	if !slices.Contains(options, value) {
		f.faultf("%s should be one of %q, actually was %s", key, options, show(raw))
		return options[0]
	}
	return value
}

func (f *fields) ackMode() AckMode { return enum(f, "ack-mode", OnConfirm, OnPublish, NoAck) }

func (f *fields) prefetch(key string) int {
	count, ok := f.number(key, math.MaxInt32)
	if !ok {
		return defaultPrefetch
	}
	return min(cmp.Or(int(count), maxPrefetch), maxPrefetch)
}

func (f *fields) reconnectDelay() time.Duration {
	seconds, ok := f.number("reconnect-delay", math.MaxInt32)
	if !ok {
		return defaultReconnectDelay
	}
	return min(time.Duration(seconds*float64(time.Second)), maxReconnectDelay)
}

// table reads arguments, and has check look at them.
func (f *fields) table(key string, check func(subject string, args amqp.Table) error) (args amqp.Table) {
	raw, ok := f.take(key)
	if !ok || isEmptyList(raw) {
		return nil
	}
	if json.Unmarshal(raw, &args) != nil {
		f.faultf("%s should be a JSON object of arguments", key)
		return nil
	}
	if err := check(key, args); err != nil {
		f.faultf("%s", strings.TrimPrefix(err.Error(), amqp.PreconditionFailed.String()+" - "))
	}
	return args
}

// uris reads a mandatory URI, or a list of them.
func (f *fields) uris(key string) (uris []URI) {
	f.require(key)
	raw, ok := f.take(key)
	if !ok {
		return nil
	}
	texts := make([]string, 1)
	if json.Unmarshal(raw, &texts[0]) != nil && json.Unmarshal(raw, &texts) != nil || len(texts) == 0 || len(texts) > maxURIs {
		f.faultf("%s should be a URI or a list of 1 to %d URIs", key, maxURIs)
		return nil
	}
	for i, text := range texts {
		uri, err := ParseURI(text)
		switch {
		case err == nil:
			uris = append(uris, uri)
		case len(texts) == 1:
			f.faultf("%s is not a valid URI: %v", key, err)
		default:
			f.faultf("item %d of %s is not a valid URI: %v", i+1, key, err)
		}
	}
	return uris
}

// nested has a function read the object under a key, if there is one.
func (f *fields) nested(key string, readAll func(*fields)) {
	if raw, ok := f.take(key); ok {
		inner := newFields(key, raw)
		readAll(inner)
		inner.refuseUnknown()
		f.faults = append(f.faults, inner.faults...)
	}
}

func (f *fields) refuseUnknown() {
	var keys []string
	for _, key := range slices.Sorted(maps.Keys(f.left)) {
		keys = append(keys, show(json.RawMessage(strconv.Quote(key))))
	}
	if len(keys) > 0 {
		f.faultf("Unrecognised terms [%s] in %s", strings.Join(keys, ","), f.name)
	}
}

// finish refuses the keys that nothing has read, and returns all the faults or nil.
func (f *fields) finish() error {
	f.refuseUnknown()
	if len(f.faults) == 0 {
		return nil
	}
	return &InvalidError{Faults: f.faults}
}

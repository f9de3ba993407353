package amqp

import (
	"bytes"
	"math"
	"slices"
	"strconv"

	"github.com/stowmq/stowmq/internal/amqp10"
)

// This file has the correspondence of headers and message annotations. A header whose name
// begins with "x-" is the annotation of that name, and three have names of their own.

// The headers that have another name as annotations.
const (
	// DeathHeader is a message's history of dead-lettering.
	DeathHeader = "x-death"
	// ArrivalHeader is when the broker has received a message, in Unix milliseconds.
	ArrivalHeader = "timestamp_in_ms"
	ccHeader      = "CC"
)

const bccHeader = "BCC"

const (
	deathAnnotation   = "x-opt-deaths"
	arrivalAnnotation = "x-opt-rabbitmq-received-time"
	ccAnnotation      = "x-cc"

	// These stand for what 0-9-1 has outside the headers.
	typeAnnotation     = "x-basic-type"
	exchangeAnnotation = "x-exchange"
	keyAnnotation      = "x-routing-key"

	offsetAnnotation = "x-stream-offset"
)

var renamed = [...]struct{ header, annotation []byte }{
	{[]byte(DeathHeader), []byte(deathAnnotation)},
	{[]byte(ArrivalHeader), []byte(arrivalAnnotation)},
	{[]byte(ccHeader), []byte(ccAnnotation)},
}

func isExtension(name []byte) bool { return len(name) >= 2 && name[0] == 'x' && name[1] == '-' }

// annotationOfHeader returns nil for a header that is no annotation.
func annotationOfHeader(header []byte) []byte {
	for _, names := range renamed {
		if bytes.Equal(header, names.header) {
			return names.annotation
		}
	}
	if isExtension(header) {
		return header
	}
	return nil
}

// headerOfAnnotation returns nil for an annotation that is no header.
func headerOfAnnotation(key []byte) []byte {
	for _, names := range renamed {
		if bytes.Equal(key, names.annotation) {
			return names.header
		}
	}
	switch {
	case !isExtension(key), len(key) > MaxShortString, bytes.HasPrefix(key, []byte("x-basic-")):
		return nil
	case string(key) == exchangeAnnotation, string(key) == keyAnnotation, string(key) == DeathHeader:
		return nil
	}
	return key
}

// appendAnnotation appends the key and the value that a header becomes, given that key.
func appendAnnotation(dst, key []byte, value RawValue) []byte {
	dst = amqp10.AppendSymbol(dst, key)
	milliseconds, isInt := value.Int()
	switch {
	case string(key) == deathAnnotation && value.Kind() == KindArray:
		return appendDeaths(dst, value)
	case string(key) == arrivalAnnotation && isInt:
		return amqp10.AppendTimestamp(dst, milliseconds)
	}
	return AppendValue10(dst, value)
}

// editAnnotations is EditHeaders for a message of AMQP 1.0. It does nothing and returns
// false if the edit would change the bare message.
func (p *Properties) editAnnotations(set Table, remove []string) bool {
	var keys []string
	for _, f := range set {
		key := annotationOfHeader([]byte(f.Name))
		if key == nil {
			return false
		}
		keys = append(keys, string(key))
	}
	for _, name := range remove {
		if key := annotationOfHeader([]byte(name)); key != nil {
			keys = append(keys, string(key))
		} else if _, isThere := p.Header(name); isThere {
			return false
		}
	}
	p.replaceAnnotations(func(key amqp10.Value) bool { return slices.ContainsFunc(keys, key.Is) }, func(dst []byte) ([]byte, int) {
		for i, f := range set {
			dst = appendAnnotation(dst, []byte(keys[i]), f.Value.raw())
		}
		return dst, len(set)
	})
	return true
}

// replaceAnnotations drops annotations and then adds others, in a new allocation.
func (p *Properties) replaceAnnotations(drops func(key amqp10.Value) bool, add func([]byte) (grown []byte, entries int)) {
	const usualGrowth = 64
	s := p.loadSections()
	b := make([]byte, 0, len(s.annotations)+len(p.sections)+2*usualGrowth)
	b, start := amqp10.BeginMap(amqp10.AppendDescriptor(b, amqp10.DescriptorMessageAnnotations))
	b, kept := appendEntries(b, contents(s.annotations), drops)
	b, added := add(b)
	s.annotations = amqp10.EndElements(b, start, 2*(kept+added))
	s.shown |= PropHeaders.flag()
	p.sections = s.append(s.annotations[len(s.annotations):])
	p.flags, p.shown, p.unread = p.flags|PropHeaders.flag(), p.shown|PropHeaders.flag(), p.unread|PropHeaders.flag()
}

// appendEntries appends the keys and values of a map, except those that it drops.
func appendEntries(dst []byte, from amqp10.Value, drops func(key amqp10.Value) bool) (grown []byte, count int) {
	for entries := from.Elements(); entries.More(); {
		key, value := entries.Next(), entries.Next()
		if !drops(key) {
			dst = amqp10.AppendValue(amqp10.AppendValue(dst, key), value)
			count++
		}
	}
	return dst, count
}

// The fields that an entry of x-death has only in Deaths, in Unix milliseconds.
const (
	FirstDeathTime = "first-time"
	LastDeathTime  = "last-time"
)

// Deaths returns the x-death header. For a message of AMQP 1.0 its entries also have
// FirstDeathTime and LastDeathTime, which EditHeaders takes back.
func (p *Properties) Deaths() RawValue {
	if !p.HasSections() {
		deaths, _ := p.Headers().Get(DeathHeader)
		return deaths
	}
	s := p.loadSections()
	return deathsAsHeader(contents(s.annotations).Get(deathAnnotation), true)
}

// deathsAsHeader returns nil if x-opt-deaths is no array or list. A client may have written
// it, so a field that is missing or of another type reads as empty.
func deathsAsHeader(deaths amqp10.Value, withTimes bool) RawValue {
	if t := deaths.Type(); t != amqp10.Array && t != amqp10.List {
		return nil
	}
	var entries []Value
	for all := deaths.Elements(); all.More(); {
		death := all.Next()
		if death.Type() != amqp10.Map {
			continue
		}
		text := func(name string) Field {
			text, _ := death.Get(name).Text()
			return Field{name, sized(KindString, text)}
		}
		var entry Table
		if ttl, ok := death.Get("ttl").Uint(); ok {
			entry.Set("original-expiration", String(strconv.FormatUint(ttl, 10)))
		}
		count, _ := death.Get("count").Int()
		first, _ := death.Get(FirstDeathTime).Timestamp()
		last, _ := death.Get(LastDeathTime).Timestamp()
		var keys []Value
		for listed := death.Get("routing-keys").Elements(); listed.More(); {
			if key, ok := listed.Next().Text(); ok {
				keys = append(keys, sized(KindString, key))
			}
		}
		entry = append(entry, Field{"count", Int64(count)}, text("reason"), text("queue"),
			Field{"time", Timestamp(uint64(first / 1000))}, text("exchange"), Field{"routing-keys", Array(keys...)})
		if withTimes {
			entry = append(entry, Field{FirstDeathTime, Int64(first)}, Field{LastDeathTime, Int64(last)})
		}
		entries = append(entries, TableValue(entry))
	}
	return Array(entries...).raw()
}

// appendDeaths appends x-death as x-opt-deaths. RabbitMQ reads its fields only in this order.
func appendDeaths(dst []byte, header RawValue) []byte {
	var deaths []amqp10.Value
	for item := range header.Items() {
		entry, isTable := item.Table()
		if !isTable {
			continue
		}
		get := func(name string) RawValue {
			v, _ := entry.Get(name)
			return v
		}
		text := func(name string) []byte {
			text, _ := get(name).Bytes()
			return text
		}
		b, start := amqp10.BeginMap(nil)
		fields := 0
		key := func(name string) []byte {
			fields++
			return amqp10.AppendSymbol(b, name)
		}
		if ttl, ok := parseTTL(text("original-expiration")); ok {
			b = amqp10.AppendUint(key("ttl"), ttl)
		}
		count, _ := get("count").Int()
		b = amqp10.AppendString(key("queue"), text("queue"))
		b = amqp10.AppendSymbol(key("reason"), text("reason"))
		b = amqp10.AppendUlong(key("count"), uint64(max(count, 0)))
		for _, name := range [...]string{FirstDeathTime, LastDeathTime} {
			milliseconds, ok := get(name).Int()
			if !ok {
				seconds, _ := get("time").Timestamp()
				milliseconds = int64(seconds) * 1000
			}
			b = amqp10.AppendTimestamp(key(name), milliseconds)
		}
		b = amqp10.AppendString(key("exchange"), text("exchange"))
		var keys [][]byte
		for listed := range get("routing-keys").Items() {
			if key, ok := listed.Bytes(); ok {
				keys = append(keys, key)
			}
		}
		b = amqp10.AppendStrings(key("routing-keys"), keys)
		deaths = append(deaths, amqp10.ValueOf(amqp10.EndElements(b, start, 2*fields)))
	}
	return amqp10.AppendMaps(dst, deaths)
}

// parseTTL reads an expiration, and cuts it to the 49 days that AMQP 1.0 can express.
func parseTTL(expiration []byte) (uint32, bool) {
	if len(expiration) == 0 {
		return 0, false
	}
	ttl, err := strconv.ParseInt(string(expiration), 10, 64)
	return uint32(min(ttl, math.MaxUint32)), err == nil && ttl >= 0
}

package amqpmgmt

import (
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// fields has a reader for each key that a body may have.
type fields map[string]func(amqp10.Value) error

// read takes null for a map with no entries, and for a field that is left out.
func (f fields) read(body amqp10.Value) error {
	if body.Type() != amqp10.Map && !body.IsNull() {
		return badRequest("the body must be a map, and is of type %s", body.Type())
	}
	for entries := body.Elements(); entries.More(); {
		key, _ := entries.Next().Text()
		read, v := f[string(key)], entries.Next()
		if read == nil {
			return badRequest("unknown field %.40q", key)
		}
		if v.IsNull() {
			continue
		}
		if err := read(v); err != nil {
			return badRequest("field '%s': %v", key, err)
		}
	}
	return nil
}

func flag(into *bool) func(amqp10.Value) error {
	return func(v amqp10.Value) error {
		truth, ok := v.Bool()
		if !ok {
			return badRequest("expected a boolean, got %s", v.Type())
		}
		*into = truth
		return nil
	}
}

func shortText[T ~string](into *T) func(amqp10.Value) error {
	return func(v amqp10.Value) error {
		text, ok := v.Text()
		if !ok || len(text) > amqp.MaxShortString {
			return badRequest("expected a string of %d bytes at most", amqp.MaxShortString)
		}
		*into = T(text)
		return nil
	}
}

func arguments(into *topology.Arguments) func(amqp10.Value) error {
	return func(v amqp10.Value) error {
		if v.Type() != amqp10.Map {
			return badRequest("expected a map, got %s", v.Type())
		}
		size := 0
		for entries := v.Elements(); entries.More(); {
			var f amqp.Field
			if err := shortText(&f.Name)(entries.Next()); err != nil {
				return err
			}
			value, ok := amqp.DecodeValue10(entries.Next())
			if !ok {
				return badRequest("AMQP 0-9-1 cannot hold the value of %.40q", f.Name)
			}
			f.Value = value
			// A list of zeros takes nine times the room that it had in the request.
			size += len(amqp.Table{f}.AppendRaw(nil))
			if size > maxRequestSize {
				return badRequest("in the encoding of AMQP 0-9-1 they may have %d bytes at most", maxRequestSize)
			}
			*into = append(*into, f)
		}
		return nil
	}
}

// object is a map with strings for keys, as it is written. Clients insist on the type of each value.
type object struct {
	entries []byte
	count   int
}

func (o *object) add(key string, encoded []byte) {
	o.entries = append(amqp10.AppendString(o.entries, key), encoded...)
	o.count++
}

func (o *object) text(key, text string) { o.add(key, amqp10.AppendString(nil, text)) }

func (o *object) flag(key string, truth bool) { o.add(key, amqp10.AppendBool(nil, truth)) }

func (o *object) arguments(args topology.Arguments) {
	var inner object
	for name, value := range args.Table().AppendRaw(nil).All() {
		inner.add(string(name), amqp.AppendValue10(nil, value))
	}
	o.add("arguments", inner.appendTo(nil))
}

func (o *object) appendTo(b []byte) []byte {
	b, start := amqp10.BeginMap(b)
	return amqp10.EndElements(append(b, o.entries...), start, 2*o.count)
}

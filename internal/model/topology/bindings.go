package topology

import (
	"crypto/sha256"
	"encoding/base64"
	"iter"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/packedmap"
)

// bindingTable holds bindings, which can outnumber all other records a thousand times,
// without an object for each. A binding is there under its key and its incoming key.
// Either names both ends and the routing key, so the value has only the rest:
//
//	1 if it is durable, or 0 | arguments as on the wire
//
// Each lookup makes a new record of that.
type bindingTable struct{ entries *packedmap.Map }

func (t bindingTable) copy() bindingTable { return bindingTable{t.entries.Copy()} }

func (t bindingTable) len() int { return t.entries.Len() / 2 }

// find returns the binding that has b's key, or nil.
func (t bindingTable) find(b *Binding) Record {
	key := b.Key()
	if value, ok := t.entries.Get(key); ok {
		return unpackBinding(key, value)
	}
	return nil
}

func (t bindingTable) set(b *Binding) {
	value := []byte{0}
	if b.Durable {
		value[0] = 1
	}
	value = b.Arguments.Table().AppendRaw(value)
	t.entries.Set(b.Key(), value)
	t.entries.Set(b.incomingKey(), value)
}

func (t bindingTable) delete(b *Binding) {
	t.entries.Delete(b.Key())
	t.entries.Delete(b.incomingKey())
}

// list takes kindBinding or kindIncoming.
func (t bindingTable) list(kind byte, names ...string) iter.Seq[*Binding] {
	prefix := key(kind, names...)
	return func(yield func(*Binding) bool) {
		for key, value := range t.entries.Prefixed(prefix) {
			if !yield(unpackBinding(string(key), value)) {
				return
			}
		}
	}
}

func unpackBinding(key string, value []byte) *Binding {
	rest := key[1:]
	next := func() (name string) {
		name, rest = cutName(rest)
		return name
	}
	b := &Binding{VHost: next(), Durable: value[0] == 1, Arguments: Arguments(amqp.RawTable(value[1:]).Decode())}
	var kind string
	if key[0] == kindBinding {
		b.Source, kind, b.Destination = next(), next(), next()
	} else {
		kind, b.Destination, b.Source = next(), next(), next()
	}
	b.ToExchange, b.RoutingKey = kind == destinationKind(true), Binary(next())
	return b
}

// Digest names a binding's arguments in a URL. It is empty if there are none.
func (a Arguments) Digest() string {
	if len(a) == 0 {
		return ""
	}
	sum := sha256.Sum256([]byte(a.Table().Key()))
	return base64.RawURLEncoding.EncodeToString(sum[:9])
}

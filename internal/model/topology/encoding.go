package topology

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/stowmq/stowmq/internal/amqp"
)

// A key is a kind's letter and then the record's names. It is also the key
// under which the record is stored, so the letters never change. They are
// spaced to leave room for new kinds.
const (
	kindCluster         = '4'
	kindNode            = '6'
	kindGlobalParameter = 'A'
	kindVHost           = 'C'
	kindVHostLimit      = 'D'
	kindUser            = 'F'
	kindUserLimit       = 'G'
	kindPermission      = 'I'
	kindTopicPermission = 'J'
	kindParameter       = 'L'
	kindPolicy          = 'N'
	kindOperatorPolicy  = 'O'
	kindHoldingQueue    = 'Q'
	kindExchange        = 'R'
	kindQueue           = 'T'
	kindBinding         = 'V'
	// kindIncoming indexes bindings by destination, in memory only.
	kindIncoming = 'v'
)

// key ends each name with 00 01 and escapes 00 as 00 FF, so that any names make
// distinct keys, sort as they do, and can be scanned by prefix.
func key(kind byte, names ...string) string {
	var b strings.Builder
	size := 1
	for _, name := range names {
		size += len(name) + 2
	}
	b.Grow(size)
	b.WriteByte(kind)
	for _, name := range names {
		b.WriteString(strings.ReplaceAll(name, "\x00", "\x00\xff"))
		b.WriteString("\x00\x01")
	}
	return b.String()
}

// cutName takes the first name off what follows a key's letter.
func cutName(names string) (name, rest string) {
	name, rest, _ = strings.Cut(names, "\x00\x01")
	return strings.ReplaceAll(name, "\x00\xff", "\x00"), rest
}

func policyKind(operator bool) byte {
	if operator {
		return kindOperatorPolicy
	}
	return kindPolicy
}

func destinationKind(toExchange bool) string {
	if toExchange {
		return "e"
	}
	return "q"
}

// Key implements Record.
func (*Cluster) Key() string { return key(kindCluster) }

// Key implements Record.
func (r *Node) Key() string { return key(kindNode, r.Name) }

// Key implements Record.
func (r *GlobalParameter) Key() string { return key(kindGlobalParameter, r.Name) }

// Key implements Record.
func (r *VHost) Key() string { return key(kindVHost, r.Name) }

// Key implements Record.
func (r *VHostLimit) Key() string { return key(kindVHostLimit, r.VHost, r.Name) }

// Key implements Record.
func (r *User) Key() string { return key(kindUser, r.Name) }

// Key implements Record.
func (r *UserLimit) Key() string { return key(kindUserLimit, r.User, r.Name) }

// Key implements Record.
func (r *Permission) Key() string { return key(kindPermission, r.VHost, r.User) }

// Key implements Record.
func (r *TopicPermission) Key() string { return key(kindTopicPermission, r.VHost, r.User, r.Exchange) }

// Key implements Record.
func (r *Parameter) Key() string { return key(kindParameter, r.VHost, r.Component, r.Name) }

// Key implements Record.
func (r *Policy) Key() string { return key(policyKind(r.Operator), r.VHost, r.Name) }

// Key implements Record.
func (x *Exchange) Key() string { return key(kindExchange, x.VHost, x.Name) }

// Key implements Record.
func (q *Queue) Key() string {
	if q.IsHolding() {
		return key(kindHoldingQueue, q.VHost, q.HoldsFor)
	}
	return key(kindQueue, q.VHost, q.Name)
}

// Key implements Record.
func (r *Binding) Key() string {
	return key(kindBinding, r.VHost, r.Source, destinationKind(r.ToExchange), r.Destination,
		string(r.RoutingKey), r.Arguments.Table().Key())
}

func (r *Binding) incomingKey() string {
	return key(kindIncoming, r.VHost, destinationKind(r.ToExchange), r.Destination, r.Source,
		string(r.RoutingKey), r.Arguments.Table().Key())
}

// Encode returns a record's stored form: its kind's letter, and then JSON.
func Encode(r Record) []byte {
	value, err := json.Marshal(r)
	if err != nil {
		panic(err) // a plan admits only records that can be encoded
	}
	return append([]byte(r.Key()[:1]), value...)
}

// Decode reverses Encode.
func Decode(data []byte) (Record, error) {
	var r Record
	if len(data) > 0 {
		r = newRecord(data[0])
	}
	if r == nil {
		return nil, fmt.Errorf("record of unknown kind %.1q", data)
	}
	if err := json.Unmarshal(data[1:], r); err != nil {
		return nil, fmt.Errorf("record of kind %.1q: %w", data, err)
	}
	return r, nil
}

func newRecord(kind byte) Record {
	switch kind {
	case kindCluster:
		return new(Cluster)
	case kindNode:
		return new(Node)
	case kindGlobalParameter:
		return new(GlobalParameter)
	case kindVHost:
		return new(VHost)
	case kindVHostLimit:
		return new(VHostLimit)
	case kindUser:
		return new(User)
	case kindUserLimit:
		return new(UserLimit)
	case kindPermission:
		return new(Permission)
	case kindTopicPermission:
		return new(TopicPermission)
	case kindParameter:
		return new(Parameter)
	case kindPolicy, kindOperatorPolicy:
		return new(Policy)
	case kindExchange:
		return new(Exchange)
	case kindQueue, kindHoldingQueue:
		return new(Queue)
	case kindBinding:
		return new(Binding)
	}
	return nil
}

// MarshalJSON writes the table's wire form in base64.
func (a Arguments) MarshalJSON() ([]byte, error) {
	return json.Marshal([]byte(a.Table().AppendCanonical(nil)))
}

// UnmarshalJSON reverses MarshalJSON.
func (a *Arguments) UnmarshalJSON(data []byte) error {
	var raw []byte
	if err := json.Unmarshal(data, &raw); err != nil {
		return err
	}
	table, err := amqp.DecodeTable(raw)
	*a = Arguments(table)
	return err
}

// MarshalJSON writes the string in base64.
func (s Binary) MarshalJSON() ([]byte, error) { return json.Marshal([]byte(s)) }

// UnmarshalJSON reverses MarshalJSON.
func (s *Binary) UnmarshalJSON(data []byte) error {
	var raw []byte
	err := json.Unmarshal(data, &raw)
	*s = Binary(raw)
	return err
}

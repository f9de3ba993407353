package topology

import (
	"iter"
	"strings"

	"github.com/tidwall/btree"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/packedmap"
)

// State is a set of records. Lookups return nil for what is missing. Listings
// come in order of name, and take the leading names of what is wanted: no names
// list everything, a vhost lists what is in it. Two lookups of one binding return
// equal records, but not the same pointer.
type State struct {
	records  *btree.Map[string, Record] // all but the bindings
	bindings bindingTable
	compiled *btree.Map[string, compiledPolicy] // by the key of the policy
}

// recordsDegree makes a node of the tree as large as a span of the heap. Each change copies
// nodes, and a small one that stays would hold on to a whole span of its discarded copies.
const recordsDegree = 128

// NewState returns an empty state.
func NewState() *State {
	return &State{
		records: btree.NewMap[string, Record](recordsDegree), bindings: bindingTable{new(packedmap.Map)},
		compiled: new(btree.Map[string, compiledPolicy]),
	}
}

func get[R Record](s *State, kind byte, names ...string) R {
	r, _ := s.records.Get(key(kind, names...))
	typed, _ := r.(R)
	return typed
}

func list[R Record](s *State, kind byte, names ...string) iter.Seq[R] {
	prefix := key(kind, names...)
	return func(yield func(R) bool) {
		s.records.Ascend(prefix, func(k string, r Record) bool {
			return strings.HasPrefix(k, prefix) && yield(r.(R))
		})
	}
}

// All lists every record, each after those that it depends on.
func (s *State) All() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		wantsMore := true
		s.records.Scan(func(_ string, r Record) bool {
			wantsMore = yield(r)
			return wantsMore
		})
		if wantsMore {
			s.Bindings()(func(b *Binding) bool { return yield(b) })
		}
	}
}

// IsEmpty tells whether there is no record at all.
func (s *State) IsEmpty() bool { return s.Len() == 0 }

// Len returns how many records there are.
func (s *State) Len() int { return s.records.Len() + s.bindings.len() }

// Find returns the record that has the same key as r.
func (s *State) Find(r Record) Record {
	if b, ok := r.(*Binding); ok {
		return s.bindings.find(b)
	}
	found, _ := s.records.Get(r.Key())
	return found
}

// VHost looks up a vhost.
func (s *State) VHost(name string) *VHost { return get[*VHost](s, kindVHost, name) }

// User looks up a user.
func (s *State) User(name string) *User { return get[*User](s, kindUser, name) }

// Permission looks up a user's permission in a vhost.
func (s *State) Permission(vhost, user string) *Permission {
	return get[*Permission](s, kindPermission, vhost, user)
}

// GlobalParameter looks up a global parameter.
func (s *State) GlobalParameter(name string) *GlobalParameter {
	return get[*GlobalParameter](s, kindGlobalParameter, name)
}

// Exchange looks up an exchange.
func (s *State) Exchange(vhost, name string) *Exchange {
	return get[*Exchange](s, kindExchange, vhost, name)
}

// Queue looks up a queue.
func (s *State) Queue(vhost, name string) *Queue { return get[*Queue](s, kindQueue, vhost, name) }

// VHosts lists the vhosts.
func (s *State) VHosts() iter.Seq[*VHost] { return list[*VHost](s, kindVHost) }

// Users lists the users.
func (s *State) Users() iter.Seq[*User] { return list[*User](s, kindUser) }

// GlobalParameters lists the global parameters.
func (s *State) GlobalParameters() iter.Seq[*GlobalParameter] {
	return list[*GlobalParameter](s, kindGlobalParameter)
}

// VHostLimits lists by vhost and name.
func (s *State) VHostLimits(names ...string) iter.Seq[*VHostLimit] {
	return list[*VHostLimit](s, kindVHostLimit, names...)
}

// UserLimits lists by user and name.
func (s *State) UserLimits(names ...string) iter.Seq[*UserLimit] {
	return list[*UserLimit](s, kindUserLimit, names...)
}

// Permissions lists by vhost and user.
func (s *State) Permissions(names ...string) iter.Seq[*Permission] {
	return list[*Permission](s, kindPermission, names...)
}

// TopicPermissions lists by vhost, user and exchange.
func (s *State) TopicPermissions(names ...string) iter.Seq[*TopicPermission] {
	return list[*TopicPermission](s, kindTopicPermission, names...)
}

// Parameters lists by vhost, component and name.
func (s *State) Parameters(names ...string) iter.Seq[*Parameter] {
	return func(yield func(*Parameter) bool) {
		list[*Parameter](s, kindParameter, names...)(func(r *Parameter) bool { return r.IsPermit() || yield(r) })
	}
}

// Policies lists policies or operator policies by vhost and name.
func (s *State) Policies(operator bool, names ...string) iter.Seq[*Policy] {
	return list[*Policy](s, policyKind(operator), names...)
}

// Exchanges lists by vhost and name, the built-in ones included.
func (s *State) Exchanges(names ...string) iter.Seq[*Exchange] {
	return list[*Exchange](s, kindExchange, names...)
}

// Queues lists by vhost and name.
func (s *State) Queues(names ...string) iter.Seq[*Queue] { return list[*Queue](s, kindQueue, names...) }

// Bindings lists by vhost and source. The default exchange's bindings are
// implied by the queues, and are not records.
func (s *State) Bindings(names ...string) iter.Seq[*Binding] {
	return s.bindings.list(kindBinding, names...)
}

// BindingsTo lists the bindings to a queue or an exchange.
func (s *State) BindingsTo(vhost, destination string, toExchange bool) iter.Seq[*Binding] {
	return s.bindings.list(kindIncoming, vhost, destinationKind(toExchange), destination)
}

// VHostLimit returns a limit, or false if there is none.
func (s *State) VHostLimit(vhost, name string) (int64, bool) {
	if l := get[*VHostLimit](s, kindVHostLimit, vhost, name); l != nil && l.Value >= 0 {
		return l.Value, true
	}
	return 0, false
}

// UserLimit returns a limit, or false if there is none.
func (s *State) UserLimit(user, name string) (int64, bool) {
	if l := get[*UserLimit](s, kindUserLimit, user, name); l != nil && l.Value >= 0 {
		return l.Value, true
	}
	return 0, false
}

// Grants compiles a user's permissions in a vhost. It returns nil if the user
// has none there.
func (s *State) Grants(vhost, user string) (*auth.Grants, error) {
	p := s.Permission(vhost, user)
	if p == nil {
		return nil, nil //nolint:nilnil // Having no permission is an answer, not a fault.
	}
	grants, err := auth.NewGrants(p.Configure, p.Write, p.Read)
	if err != nil {
		return nil, err
	}
	for t := range s.TopicPermissions(vhost, user) {
		if err := grants.RestrictTopic(user, vhost, t.Exchange, t.Write, t.Read); err != nil {
			return nil, err
		}
	}
	return grants, nil
}

// Count returns the length of a listing.
func Count[R Record](records iter.Seq[R]) (n int) {
	for range records {
		n++
	}
	return n
}

func isEmpty[R Record](records iter.Seq[R]) bool {
	for range records {
		return false
	}
	return true
}

// HasBindings tells whether an exchange is the source of any binding.
func (s *State) HasBindings(x *Exchange) bool { return !isEmpty(s.Bindings(x.VHost, x.Name)) }

// HasEnds tells whether a binding's source and destination exist.
func (s *State) HasEnds(b *Binding) bool {
	if b.ToExchange {
		return s.Exchange(b.VHost, b.Source) != nil && s.Exchange(b.VHost, b.Destination) != nil
	}
	return s.Exchange(b.VHost, b.Source) != nil && s.Queue(b.VHost, b.Destination) != nil
}

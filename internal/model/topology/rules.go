package topology

import (
	"cmp"
	"encoding/json"
	"slices"
	"unicode/utf8"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/model/policy"
)

// Put checks a record and adds it. It replaces a record with the same key,
// except that an exchange or queue must be equivalent to the one that exists,
// which then stays. It fills in r's defaults, and owns r afterwards.
//
// Errors are *amqp.Error: NotFound for something that r refers to,
// AccessRefused for a reserved name, ResourceLocked for another client's queue,
// and PreconditionFailed otherwise.
func (p *Plan) Put(r Record) error {
	var err error
	switch r := r.(type) {
	case *Exchange:
		return p.putExchange(r)
	case *Queue:
		return p.putQueue(r)
	case *Binding:
		return p.putBinding(r)
	case *VHost:
		return p.putVHost(r)
	case *User:
		err = checkUser(r)
	case *Permission:
		err = p.checkPermission(r)
		err = cmp.Or(p.needVHost(r.VHost), p.needUser(r.User), refuse(err))
	case *TopicPermission:
		err = p.checkTopicPermission(r)
		err = cmp.Or(p.needVHost(r.VHost), p.needUser(r.User), checkText("exchange name", r.Exchange), refuse(err))
	case *VHostLimit:
		err = cmp.Or(p.needVHost(r.VHost), checkLimit(r.Name, MaxQueues))
	case *UserLimit:
		err = cmp.Or(p.needUser(r.User), checkLimit(r.Name, MaxChannels))
	case *Policy:
		if r.ApplyTo == "" {
			r.ApplyTo = "all"
		}
		err = p.checkPolicy(r)
		err = cmp.Or(p.needVHost(r.VHost), checkName("policy", r.Name), refuse(err))
	case *Parameter:
		return p.putParameter(r)
	case *GlobalParameter:
		err = cmp.Or(checkName("parameter", r.Name), checkValue(r.Value))
	}
	if err == nil {
		p.set(r)
	}
	return err
}

func (p *Plan) putVHost(v *VHost) error {
	if err := checkName("vhost", v.Name); err != nil {
		return err
	}
	if types := []string{policy.Classic, policy.Quorum, policy.Stream}; v.DefaultQueueType != "" && !slices.Contains(types, v.DefaultQueueType) {
		return amqp.Errorf(amqp.PreconditionFailed, "unsupported default queue type '%s'; %s", v.DefaultQueueType, policy.Expected(types...))
	}
	if err := p.checkTypeAllowed(v.DefaultQueueType); err != nil {
		return err
	}
	if p.VHost(v.Name) != nil {
		p.set(v)
		return nil
	}
	defaults, err := p.defaultsFor(v.Name)
	if err := cmp.Or(p.checkRoomForVHost(v), err); err != nil {
		return err
	}
	p.addVHost(v)
	p.newVHosts = append(p.newVHosts, v.Name)
	for _, r := range defaults {
		p.Restore(r)
	}
	return nil
}

func (p *Plan) addVHost(v *VHost) {
	p.Restore(v)
	for _, x := range builtInExchanges(v.Name) {
		p.Restore(x)
	}
}

// EnsureVHost makes a vhost anew for queues that have lost theirs. No house rule
// holds for it: a limit must not stop a recovery, nor a default TTL empty it.
func (p *Plan) EnsureVHost(name string) {
	if p.VHost(name) == nil {
		p.addVHost(&VHost{Name: name})
	}
}

func checkUser(u *User) error {
	algorithm, err := auth.ResolveAlgorithm(u.HashingAlgorithm, u.PasswordHash)
	u.HashingAlgorithm = algorithm
	return cmp.Or(checkName("user", u.Name), refuse(err))
}

func checkLimit(name, other string) error {
	if name != MaxConnections && name != other {
		return amqp.Errorf(amqp.PreconditionFailed, "unknown limit '%s': expected %s or %s", name, MaxConnections, other)
	}
	return nil
}

func checkValue(value json.RawMessage) error {
	if !json.Valid(value) {
		return amqp.Errorf(amqp.PreconditionFailed, "a parameter's value must be JSON")
	}
	return nil
}

func checkName(what, name string) error {
	if name == "" {
		return amqp.Errorf(amqp.PreconditionFailed, "%s name is empty", what)
	}
	return checkText(what+" name", name)
}

func checkText(what, text string) error {
	if len(text) > amqp.MaxShortString || !utf8.ValidString(text) {
		return amqp.Errorf(amqp.PreconditionFailed, "%s must be UTF-8 of at most %d bytes", what, amqp.MaxShortString)
	}
	return nil
}

func (s *State) needVHost(name string) error {
	if s.VHost(name) == nil {
		return amqp.Errorf(amqp.NotFound, "vhost %s not found", name)
	}
	return nil
}

func (s *State) needUser(name string) error {
	if s.User(name) == nil {
		return amqp.Errorf(amqp.NotFound, "user %s not found", name)
	}
	return nil
}

func refuse(err error) error {
	if err == nil {
		return nil
	}
	return amqp.Errorf(amqp.PreconditionFailed, "%v", err)
}

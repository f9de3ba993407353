package definitions

import (
	"errors"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// User is a user's JSON shape.
type User struct {
	Name string `json:"name"`
	// Password is read and never written.
	Password         string `json:"password,omitempty"`
	PasswordHash     string `json:"password_hash"`
	HashingAlgorithm string `json:"hashing_algorithm"`
	Tags             Tags   `json:"tags"`
	Limits           Limits `json:"limits"`
}

// FromUser returns a user's shape, with the limits that state holds for them.
func FromUser(state *topology.State, u *topology.User) User {
	return User{
		Name: u.Name, PasswordHash: u.PasswordHash, HashingAlgorithm: u.HashingAlgorithm,
		Tags: u.Tags, Limits: UserLimits(state, u.Name),
	}
}

// Record returns the user without their limits. With neither a password nor a
// hash they cannot log in by password. If state has the user with the same
// password, the hash stays, so that a repeated import changes nothing.
func (u User) Record(state *topology.State) (*topology.User, error) {
	r := &topology.User{Name: u.Name, PasswordHash: u.PasswordHash, HashingAlgorithm: u.HashingAlgorithm, Tags: u.Tags}
	switch old := state.User(u.Name); {
	case u.Password == "":
	case u.PasswordHash != "":
		return nil, errors.New("give password or password_hash, not both")
	case old != nil && auth.CheckPassword(old.HashingAlgorithm, old.PasswordHash, u.Password):
		r.PasswordHash, r.HashingAlgorithm = old.PasswordHash, old.HashingAlgorithm
	default:
		r.PasswordHash, r.HashingAlgorithm = auth.HashPassword(u.Password), auth.SHA256
	}
	return r, nil
}

// UserLimits returns a user's limits. It never returns nil.
func UserLimits(state *topology.State, user string) Limits {
	limits := Limits{}
	for l := range state.UserLimits(user) {
		limits[l.Name] = Int(l.Value)
	}
	return limits
}

// VHostLimits returns a vhost's limits. It never returns nil.
func VHostLimits(state *topology.State, vhost string) Limits {
	limits := Limits{}
	for l := range state.VHostLimits(vhost) {
		limits[l.Name] = Int(l.Value)
	}
	return limits
}

// ForUser returns the limits as a user's records.
func (l Limits) ForUser(user string) (records []topology.Record) {
	for _, name := range l.names() {
		records = append(records, &topology.UserLimit{User: user, Name: name, Value: int64(l[name])})
	}
	return records
}

// forVHost returns the limits as a vhost's records.
func (l Limits) forVHost(vhost string) (records []topology.Record) {
	for _, name := range l.names() {
		records = append(records, &topology.VHostLimit{VHost: vhost, Name: name, Value: int64(l[name])})
	}
	return records
}

// Permission is a permission's JSON shape.
type Permission topology.Permission

// FromPermission returns a permission's shape.
func FromPermission(p *topology.Permission) Permission { return Permission(*p) }

// Record returns the permission.
func (p Permission) Record() *topology.Permission { return new(topology.Permission(p)) }

// TopicPermission is a topic permission's JSON shape.
type TopicPermission topology.TopicPermission

// FromTopicPermission returns a topic permission's shape.
func FromTopicPermission(p *topology.TopicPermission) TopicPermission { return TopicPermission(*p) }

// Record returns the topic permission.
func (p TopicPermission) Record() *topology.TopicPermission { return new(topology.TopicPermission(p)) }

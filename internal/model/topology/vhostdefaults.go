package topology

import (
	"cmp"
	"fmt"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/auth/pattern"
)

// VHostDefaults is what a vhost is given when it is created. Each entry is for
// the vhosts whose names its VHostPattern matches, and has been validated.
type VHostDefaults struct {
	// Of Limits only the first that matches holds.
	Limits           []DefaultLimits
	OperatorPolicies []DefaultPolicy
	Users            []DefaultUser
}

// DefaultLimits are a vhost's limits. Zero sets none.
type DefaultLimits struct {
	VHostPattern              string
	MaxConnections, MaxQueues int
}

// DefaultPolicy is an operator policy of priority 0.
type DefaultPolicy struct {
	Name, VHostPattern    string
	QueuePattern, ApplyTo string
	Definition            Arguments
}

// DefaultUser is a user who gets permissions in the vhost. One who exists keeps
// their password and tags.
type DefaultUser struct {
	Name, VHostPattern string
	// Password is empty for a user who cannot log in with one.
	Password               string
	Tags                   []string
	Configure, Write, Read string
}

// defaultsFor returns the records that a new vhost is given.
func (p *Plan) defaultsFor(vhost string) (records []Record, err error) {
	matches := func(expr string) bool {
		matched, matchErr := matchOnce(expr, vhost)
		err = cmp.Or(err, matchErr)
		return matched
	}
	defaults := &p.House.NewVHosts
	for _, d := range defaults.Limits {
		if !matches(d.VHostPattern) {
			continue
		}
		if d.MaxConnections > 0 {
			records = append(records, &VHostLimit{VHost: vhost, Name: MaxConnections, Value: int64(d.MaxConnections)})
		}
		if d.MaxQueues > 0 {
			records = append(records, &VHostLimit{VHost: vhost, Name: MaxQueues, Value: int64(d.MaxQueues)})
		}
		break
	}
	for _, d := range defaults.OperatorPolicies {
		if matches(d.VHostPattern) {
			records = append(records, &Policy{
				VHost: vhost, Name: d.Name, Operator: true, Pattern: d.QueuePattern, ApplyTo: d.ApplyTo, Definition: d.Definition,
			})
		}
	}
	for _, d := range defaults.Users {
		if !matches(d.VHostPattern) {
			continue
		}
		if p.User(d.Name) == nil {
			records = append(records, d.record())
		}
		records = append(records, &Permission{VHost: vhost, User: d.Name, Configure: d.Configure, Write: d.Write, Read: d.Read})
	}
	return records, refuse(err)
}

func (d *DefaultUser) record() *User {
	u := &User{Name: d.Name, HashingAlgorithm: auth.SHA256, Tags: d.Tags}
	if d.Password != "" {
		u.PasswordHash = auth.HashPassword(d.Password)
	}
	return u
}

func matchOnce(expr, vhost string) (matched bool, err error) {
	compiled, err := pattern.Compile(expr)
	if err == nil {
		matched, err = compiled.Match(vhost)
	}
	if err != nil {
		return false, fmt.Errorf("cannot tell which configured defaults the vhost gets: %w", err)
	}
	return matched, nil
}

package preview

import (
	"fmt"
	"slices"

	"github.com/stowmq/stowmq/internal/model/topology"
)

// This file puts in words who gains or loses access.

const administratorTag = "administrator"

func isAdministrator(u *topology.User) bool {
	return u != nil && slices.Contains(u.Tags, administratorTag)
}

// hasAdministrator counts only those who can sign in.
func hasAdministrator(state *topology.State) bool {
	for u := range state.Users() {
		if isAdministrator(u) && u.PasswordHash != "" {
			return true
		}
	}
	return false
}

func ofAccess(p *Preview, plan *topology.Plan, e edits, caller Caller) (said []string) {
	if p.LocksOut {
		said = append(said, "No administrator will be left who can sign in. Only stowmq ctl could then make one.")
	}
	var passwords, promoted, widened []Object
	for _, c := range e.asked {
		if mayWiden(plan, c) {
			widened = append(widened, Object{Kind: KindUser, Name: holderOf(c.Subject())})
		}
		old, _ := c.Old.(*topology.User)
		u, _ := c.New.(*topology.User)
		// One who types a password or ticks a tag knows of it. One who imports a file may not.
		if plan.FromDefinitions && u != nil {
			if old != nil && old.PasswordHash != "" && old.PasswordHash != u.PasswordHash {
				passwords = append(passwords, Identify(u))
			}
			if isAdministrator(u) && !isAdministrator(old) {
				promoted = append(promoted, Identify(u))
			}
		}
		if old != nil && caller.is(old.Name) {
			said = append(said, ofOwnAccount(old, u, plan.FromDefinitions)...)
		}
	}
	if len(passwords) > 0 {
		said = append(said, fmt.Sprintf("The password of %s will be replaced, and the present one will stop working.", named(passwords)))
	}
	if len(promoted) > 0 {
		said = append(said, fmt.Sprintf("This gives the administrator tag to %s.", named(promoted)))
	}
	if len(widened) > 0 {
		said = append(said, fmt.Sprintf("This may widen the access of %s.", named(slices.Compact(widened))))
	}
	return said
}

// ofOwnAccount takes the caller's user before and after, where that is nil if it is deleted.
func ofOwnAccount(old, u *topology.User, isImport bool) (said []string) {
	if u == nil {
		return []string{"This is your own account. You will be signed out, and cannot sign in with it again."}
	}
	if old.PasswordHash != u.PasswordHash && (isImport || u.PasswordHash == "") {
		said = append(said, "You are signed in with a password that this takes away, and will be signed out.")
	}
	if isAdministrator(old) && !isAdministrator(u) {
		said = append(said, "You will no longer be an administrator, and cannot undo this yourself.")
	}
	return said
}

// mayWiden tells whether a change may let a user do more in a vhost where they have been held to less.
func mayWiden(plan *topology.Plan, c topology.Change) bool {
	switch old := c.Old.(type) {
	case *topology.Permission:
		p, stays := c.New.(*topology.Permission)
		return stays && (mayAllowMore(old.Configure, p.Configure) || mayAllowMore(old.Write, p.Write) || mayAllowMore(old.Read, p.Read))
	case *topology.TopicPermission:
		if p, stays := c.New.(*topology.TopicPermission); stays {
			return mayAllowMore(old.Write, p.Write) || mayAllowMore(old.Read, p.Read)
		}
		return plan.Permission(old.VHost, old.User) != nil // without it every key is allowed
	}
	return false
}

// mayAllowMore knows only the patterns that allow all and nothing, since two others cannot be compared.
func mayAllowMore(old, next string) bool {
	return next != old && old != ".*" && next != "" && next != "^$"
}

func holderOf(r topology.Record) string {
	if p, ok := r.(*topology.TopicPermission); ok {
		return p.User
	}
	return r.(*topology.Permission).User
}

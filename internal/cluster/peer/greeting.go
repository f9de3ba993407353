package peer

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The greeting is how any two releases understand each other, so it only ever
// gains fields, and the texts of its refusals never change.
//
// The protocol version covers all that nodes exchange: every service, the
// snapshots, and the entries of the groups' logs. It is the cluster's feature
// level by another name. Even the first release offers its version here and
// shows a refusal to its operator, so this is where a node that is too old is
// kept from entries that it could not apply.

// versions is a range of protocol versions, which are numbered from 1.
type versions struct{ Oldest, Newest int }

func (v versions) has(version int) bool { return v.Oldest <= version && version <= v.Newest }

// newestWith returns the newest version that is in both ranges, or 0.
func (v versions) newestWith(other versions) int {
	if newest := min(v.Newest, other.Newest); v.has(newest) && other.has(newest) {
		return newest
	}
	return 0
}

func (v versions) String() string {
	if v.Oldest == v.Newest {
		return strconv.Itoa(v.Newest)
	}
	return fmt.Sprintf("%d to %d", v.Oldest, v.Newest)
}

// spoken returns the versions that this node still speaks.
func (n *Node) spoken() versions { return versions{int(n.oldest.Load()), n.cfg.NewestVersion} }

// RequireVersion refuses new connections, in both directions, with nodes that
// speak only older versions. Calls must not overlap.
func (n *Node) RequireVersion(oldest int) { n.oldest.Store(max(n.oldest.Load(), int64(oldest))) }

// mismatch explains why two nodes have no version in common.
func mismatch(peer string, theirs versions, self string, ours versions) error {
	older, level := peer, ours.Oldest
	if theirs.Oldest > ours.Newest {
		older, level = self, theirs.Oldest
	}
	return fmt.Errorf("%w: %q speaks %v and %q speaks %v; the cluster needs feature level %d, so %q must run a newer release",
		ErrWrongVersion, peer, theirs, self, ours, level, older)
}

// hello is the dialler's first frame.
type hello struct {
	Speaks  versions
	Cluster string
	From    Identity
	To      string // the name that the dialler expects, if it expects one
	Service string
	// Replaces is as in Config.
	Replaces []string `json:",omitempty"`
}

// welcome answers a hello.
type welcome struct {
	Version int `json:",omitempty"` // the one that the connection uses
	From    Identity
	Refusal string `json:",omitempty"`
	// Replaces is as in Config, and comes with a refusal.
	Replaces []string `json:",omitempty"`
}

// refusals are the errors that a welcome can carry, recognised by their text.
var refusals = []error{ErrWrongVersion, ErrWrongCluster, ErrWrongNode, ErrNotMember, ErrNoService}

func (w welcome) err() error {
	for _, known := range refusals {
		if detail, ok := strings.CutPrefix(w.Refusal, known.Error()); ok {
			return fmt.Errorf("%w%s", known, detail)
		}
	}
	return errors.New(w.Refusal)
}

// peer returns who has answered, unless that is not the member that was dialled, or refuses.
func (w welcome) peer(dialled Member, spoken versions) (Identity, error) {
	switch {
	case w.Refusal != "":
		return Identity{}, w.err()
	case !spoken.has(w.Version):
		return Identity{}, fmt.Errorf("%w: %q chose %d, and this node speaks %v", ErrWrongVersion, w.From.Name, w.Version, spoken)
	case dialled.Number != 0 && w.From.Number != dialled.Number:
		return Identity{}, fmt.Errorf("%w: %q has number %d, not %d", ErrWrongNode, dialled.Name, w.From.Number, dialled.Number)
	}
	w.From.Number = dialled.Number
	return w.From, nil
}

// checkReplaced acts on the clusters that a peer's is said to replace. The two nodes
// refuse each other in any case, since their clusters differ.
func (n *Node) checkReplaced(peer Identity, replaces []string) {
	if n.cfg.OnReplaced != nil && slices.Contains(replaces, n.cfg.Cluster) {
		n.cfg.OnReplaced(peer.Name)
	}
}

// misconfigured tells an error that needs an operator from a peer that is merely away.
func misconfigured(err error) bool {
	return errors.Is(err, ErrWrongSecret) || slices.ContainsFunc(refusals, func(r error) bool { return errors.Is(err, r) })
}

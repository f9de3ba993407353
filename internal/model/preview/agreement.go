package preview

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"hash"
	"io"

	"github.com/stowmq/stowmq/internal/model/topology"
)

// An agreement covers a later preview if that changes the same definitions from and to the same
// values, affects the same lasting objects, and has no higher count.
//
// That alone would never let anyone purge a queue which is filling. So a preview that follows a
// higher count names a ceiling, which leaves room for more of the same growth, and says so.
// A plan carries all of this, so the broker keeps nothing and any node can check it.

// growthRoom is how many times a count may grow again by as much as it just has.
const growthRoom = 4

// counts are those of a preview that an agreement bounds.
type counts [6]int64

// countWords can follow a number.
var countWords = [len(counts{})]string{"lost messages", "lost retained messages", "dead letters", "messages at risk", "consumers cut off", "connections closed"}

// counts leaves out the queues that were not counted to the end. Whoever has agreed to an unknown
// number has set no bound on it, and a count that was cut short differs each time.
func (p *Preview) counts() counts {
	var sum Losses
	for i := range p.Queues {
		if q := &p.Queues[i]; !q.MayBeMore {
			sum.add(q.Losses)
		}
	}
	return counts{sum.Lost, sum.RetainedLost, sum.DeadLettered, sum.AtRisk, sum.ConsumersCutOff, p.ConnectionsClosed}
}

// agreement is what Preview.Plan encodes.
type agreement struct {
	Digest []byte `json:"d"`
	Seen   counts `json:"s"`
	Room   counts `json:"r,omitzero"`
}

// seal names the preview, and tells whether an earlier plan covers it. A text that is no plan covers nothing.
func (p *Preview) seal(digest []byte, agreed string) (isCovered bool) {
	var earlier agreement
	encoded, _ := base64.RawURLEncoding.DecodeString(agreed)
	now := agreement{Digest: digest, Seen: p.counts()}
	isCovered = json.Unmarshal(encoded, &earlier) == nil && string(earlier.Digest) == string(digest)
	if isCovered {
		for i, n := range now.Seen {
			isCovered = isCovered && n <= earlier.Seen[i]+earlier.Room[i]
			now.Room[i] = max(earlier.Room[i], growthRoom*(n-earlier.Seen[i]))
			if now.Room[i] > 0 {
				p.Consequences = append(p.Consequences,
					fmt.Sprintf("The number of %s has been growing, so agreeing now covers up to %d.", countWords[i], n+now.Room[i]))
			}
		}
	}
	encoded, _ = json.Marshal(now) // numbers always encode
	p.Plan = base64.RawURLEncoding.EncodeToString(encoded)
	return isCovered
}

// digestSize keeps a plan short. It guards against accidents: the caller may do the same without one.
const digestSize = 12

func digestOf(p *Preview, e edits, affected []QueueCost, dependents []dependent) []byte {
	h := e.hash()
	note(h, p.MayBeMore, p.LocksOut)
	for i := range affected {
		if q := &affected[i]; !isFleeting(q.Queue) {
			shown := q.shown()
			note(h, q.Queue.ID, q.Effect, shown.Old.Key(), shown.New.Key())
		}
	}
	for _, d := range dependents {
		if !d.isFleeting {
			note(h, d.Object, d.Effect)
		}
	}
	return h.Sum(nil)[:digestSize]
}

// Fingerprint is the same for two plans that were asked for the same changes of the same objects. It
// takes no longer than building them.
func Fingerprint(plan *topology.Plan) string { return string(editsOf(plan).hash().Sum(nil)) }

// hash leaves out what differs each time that a plan is built: a new queue's id, and a new password's salt.
func (e edits) hash() hash.Hash {
	h := sha256.New()
	for _, c := range e.asked {
		note(h, c.Subject().Key(), actionOf(c), valuesOf(c.Old).Key(), valuesOf(c.New).Key(), replacesPassword(c))
		switch old := c.Old.(type) {
		case *topology.Queue:
			note(h, old.ID)
		case *topology.User:
			note(h, old.PasswordHash)
		}
	}
	return h
}

func note(h io.Writer, parts ...any) {
	for _, part := range parts {
		_, _ = fmt.Fprintf(h, "%#v;", part) // a hash takes everything
	}
}

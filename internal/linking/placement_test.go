package linking

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func heardAt(askedAt time.Time, b ballot) *peer {
	b.IsWilling = true
	return &peer{ballot: b, askedAt: askedAt}
}

func TestVoteGoesToTheHomeAndThenToWhoeverHasTheLink(t *testing.T) {
	now, chosen := time.Now(), make(map[string]bool)
	for key := range linkKey(30) {
		p := &placement{self: "a", isWilling: true, peers: map[string]*peer{"b": heardAt(now, ballot{}), "c": heardAt(now, ballot{})}}
		other := &placement{self: "b", isWilling: true, peers: map[string]*peer{"a": heardAt(now, ballot{}), "c": heardAt(now, ballot{})}}
		assert.Equal(t, other.choose(key, "", now), p.choose(key, "", now))
		chosen[p.choose(key, "", now)] = true

		p.peers["b"].Running = []linkKey{key}
		assert.Equal(t, "b", p.choose(key, "", now))
		assert.Equal(t, "c", p.choose(key, "c", now))
		assert.Equal(t, "a", p.choose(key, "c", now.Add(voteLife)), "the others have fallen silent")
	}
	assert.Len(t, chosen, 3, "links are spread")
}

func TestClaimWaitsForEveryNodeThatMayHaveTheLink(t *testing.T) {
	const key = 7
	claimedAt := time.Now()
	before, after, late := claimedAt.Add(-time.Millisecond), claimedAt.Add(time.Millisecond), claimedAt.Add(takeoverDelay)
	for name, c := range map[string]struct {
		other *peer
		now   time.Time
		want  bool
	}{
		"it has since said that it has no claim":  {heardAt(after, ballot{}), after, true},
		"it may have claimed since it said so":    {heardAt(before, ballot{}), after, false},
		"it is still stopping the link":           {heardAt(late, ballot{Claims: []linkKey{key}}), late, false},
		"it had the link, and its votes are over": {heardAt(before, ballot{Claims: []linkKey{key}}), late, true},
		"it fell silent with the link just now":   {heardAt(after, ballot{Claims: []linkKey{key}}), after.Add(voteLife), false},
	} {
		p := &placement{peers: map[string]*peer{"b": c.other}}
		assert.Equal(t, c.want, p.isUncontested(key, claimedAt, c.now), name)
	}
}

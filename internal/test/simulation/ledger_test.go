package simulation

import (
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/scenario"
)

// reasons is a set of the names under which a broker counts what it drops.
type reasons uint

const (
	unroutable reasons = 1 << iota
	expired
	purged
	queueDeleted
	allReasons = queueDeleted<<1 - 1
)

var reasonNames = []string{"unroutable", "expired", "purged", "queue_deleted"}

func (r reasons) names() (names []string) {
	for i, name := range reasonNames {
		if r&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

func (r reasons) String() string { return strings.Join(r.names(), " or ") }

// account is what the clients know of one message. Its body is its place in the ledger.
type account struct {
	publisher int
	during    string // the step that it raced with
	outcome   scenario.Outcome
	// excuses are the reasons for which a step may have dropped it.
	excuses reasons
	taken   int
}

// ledger holds the clients' side of the balance.
type ledger struct {
	mu       sync.Mutex // for publishers; all else happens while they rest
	accounts []*account
	// firstTaken has the messages in the order in which consumers first acked them.
	firstTaken []int
	// mayRepeat is set by a conversion, which brings back messages whose acks it overtakes.
	mayRepeat bool
}

// open returns the body for a new message.
func (l *ledger) open(a *account) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accounts = append(l.accounts, a)
	return strconv.Itoa(len(l.accounts) - 1)
}

// take notes that a consumer has acked a message.
func (l *ledger) take(body []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	id, err := strconv.Atoi(string(body))
	if err != nil || id < 0 || id >= len(l.accounts) {
		return fmt.Errorf("message %q was never published", body)
	}
	l.accounts[id].taken++
	if l.accounts[id].taken == 1 {
		l.firstTaken = append(l.firstTaken, id)
	}
	return nil
}

func (l *ledger) describe(id int) string {
	return fmt.Sprintf("message %d (%s during %q)", id, l.accounts[id].outcome, l.accounts[id].during)
}

// checkBalance needs every queue to have been drained. It complains unless each
// confirmed message that nobody took can be paired with one counted drop, for a
// reason that is among its excuses, and no drop is left over.
func (l *ledger) checkBalance(drops scenario.Drops) error {
	for _, reason := range slices.Sorted(maps.Keys(drops)) {
		if !slices.Contains(reasonNames, reason) {
			return fmt.Errorf("%d messages were dropped as %s, which nobody asked for", drops[reason], reason)
		}
	}
	for id, a := range l.accounts {
		switch {
		case a.outcome == scenario.Returned && a.taken > 0:
			return fmt.Errorf("%s was also delivered", l.describe(id))
		case a.taken > 1 && !l.mayRepeat:
			return fmt.Errorf("%s was acked %d times", l.describe(id), a.taken)
		}
	}
	// By Hall's theorem such a pairing exists if no set of reasons has too few drops
	// or too many. The smallest set that fails says the most.
	for size := range len(reasonNames) + 1 {
		for set := range allReasons + 1 {
			if bits.OnesCount(uint(set)) != size {
				continue
			}
			if err := l.checkReasons(set, drops); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *ledger) checkReasons(set reasons, drops scenario.Drops) error {
	counted, possible := 0, 0
	for _, name := range set.names() {
		counted += drops[name]
	}
	var gone []int // the confirmed ones that only these reasons explain
	for id, a := range l.accounts {
		if a.outcome == scenario.Confirmed && a.taken == 0 && a.excuses&^set == 0 {
			gone = append(gone, id)
		}
		if a.outcome != scenario.Returned && (a.taken == 0 || l.mayRepeat) && a.excuses&set != 0 {
			possible++
		}
	}
	switch {
	case len(gone) > 0 && set == 0:
		return fmt.Errorf("%d confirmed messages are gone though nothing could have dropped them, such as %s", len(gone), l.describe(gone[0]))
	case len(gone) > counted:
		return fmt.Errorf("%d confirmed messages are lost: %d can only have gone as %s, and %d are counted so; the latest is %s",
			len(gone)-counted, len(gone), set, counted, l.describe(gone[len(gone)-1]))
	case counted > possible:
		return fmt.Errorf("%d messages are counted as %s, and only %d can have gone so", counted, set, possible)
	}
	return nil
}

// checkOrder expects each publisher's confirmed messages to have been taken in the order of publishing.
func (l *ledger) checkOrder() error {
	latest := map[int]int{}
	for _, id := range l.firstTaken {
		a := l.accounts[id]
		if a.outcome != scenario.Confirmed {
			continue
		}
		if id < latest[a.publisher] {
			return fmt.Errorf("out of order: %s was consumed after the same publisher's later %s", l.describe(id), l.describe(latest[a.publisher]))
		}
		latest[a.publisher] = id
	}
	return nil
}

func TestLedgerFindsEachKindOfImbalance(t *testing.T) {
	confirmed := func(excuses reasons, taken int) *account {
		return &account{outcome: scenario.Confirmed, excuses: excuses, taken: taken}
	}
	for name, c := range map[string]struct {
		accounts  []*account
		drops     scenario.Drops
		complaint string
	}{
		"balanced":               {[]*account{confirmed(0, 1), confirmed(purged|expired, 0), confirmed(purged, 0)}, scenario.Drops{"purged": 1, "expired": 1}, ""},
		"a nack promises none":   {[]*account{{outcome: scenario.Nacked}}, nil, ""},
		"gone with no excuse":    {[]*account{confirmed(0, 0)}, nil, "nothing could have dropped"},
		"gone and not counted":   {[]*account{confirmed(purged, 0)}, nil, "1 confirmed messages are lost"},
		"only the sum is right":  {[]*account{confirmed(purged, 0), confirmed(expired, 0)}, scenario.Drops{"purged": 2}, "can only have gone as expired"},
		"counted twice":          {[]*account{confirmed(purged|expired, 0)}, scenario.Drops{"purged": 1, "expired": 1}, "only 1 can have gone so"},
		"an unwanted reason":     {nil, scenario.Drops{"maxlen": 1}, "nobody asked for"},
		"returned and delivered": {[]*account{{outcome: scenario.Returned, taken: 1}}, nil, "also delivered"},
		"acked twice":            {[]*account{confirmed(0, 2)}, nil, "acked 2 times"},
	} {
		err := (&ledger{accounts: c.accounts}).checkBalance(c.drops)
		if c.complaint == "" {
			require.NoError(t, err, name)
		} else {
			require.ErrorContains(t, err, c.complaint, name)
		}
	}
}

package checker

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// parse reads a history of steps such as "get a by=B again", with commas between.
// The queue is q and its dead-letter queue is dead. "wait 5" lets 5 ms pass, "put"
// is "send" and "confirm", and "take" is "get" and "ack".
func parse(t *testing.T, script string) (events []Event) {
	kinds := map[string][]Kind{
		"send": {Sent}, "confirm": {Confirmed}, "put": {Sent, Confirmed}, "rollback": {RolledBack},
		"get": {Delivered}, "ack": {Acked}, "take": {Delivered, Acked}, "commit": {AckCommitted},
		"requeue": {Requeued}, "reject": {Rejected},
	}
	now := time.Unix(0, 0)
	for step := range strings.SplitSeq(script, ",") {
		words := strings.Fields(step)
		if words[0] == "wait" {
			now = now.Add(time.Duration(number(t, words[1])) * time.Millisecond)
			continue
		}
		e := Event{At: now, Client: "A", Queue: "q", Body: words[1]}
		for _, word := range words[2:] {
			switch name, value, _ := strings.Cut(word, "="); name {
			case "by":
				e.Client = value
			case "in":
				e.Queue = value
			case "key":
				e.Key = value
			case "death":
				e.Death = value
			case "again":
				e.Redelivered = true
			case "priority":
				e.Priority = uint8(number(t, value))
			case "attempts":
				e.Attempts = number(t, value)
			case "delay":
				e.Delay = time.Duration(number(t, value)) * time.Millisecond
			case "ttl":
				e.TTL = time.Duration(number(t, value)) * time.Millisecond
			default:
				t.Fatalf("unknown word in %q", step)
			}
		}
		require.Contains(t, kinds, words[0])
		for _, e.Kind = range kinds[words[0]] {
			events = append(events, e)
		}
	}
	return events
}

func number(t *testing.T, text string) int {
	n, err := strconv.Atoi(text)
	require.NoError(t, err)
	return n
}

// Each bad history breaks one rule, and has beside it a good one that is nearly the same.
func TestCheckTellsBadHistoriesFromGood(t *testing.T) {
	var (
		plain    = Queue{}
		once     = Queue{Deduplicates: true}
		keyed    = Queue{OrdersByKey: true}
		single   = Queue{SingleActive: true}
		retrying = Queue{Backoff: 10 * time.Millisecond, DeliveryLimit: 2}
		expiring = Queue{TTL: 50 * time.Millisecond}
	)
	for _, test := range []struct {
		name      string
		queue     Queue
		rule      Rule
		bad, good string
	}{
		{"never delivered", plain, Lost, "put a", "send a"},
		{"gone after a requeue", plain, Lost, "put a, get a, requeue a", "put a, get a, requeue a, take a again"},
		{"gone on the way to the dead-letter queue", plain, Lost,
			"put a, get a, reject a",
			"put a, get a, reject a, get a in=dead death=rejected"},

		{"never published", plain, Invented, "take a", "send a, take a"},
		{"rolled back", plain, Invented, "send a, rollback a, take a", "send a, rollback a"},
		{"from another queue", plain, Invented, "send a, take a in=other", "send a in=other, take a in=other"},
		{"in the dead-letter queue without a death", expiring, Invented,
			"put a, wait 50, take a in=dead",
			"put a, wait 50, take a in=dead death=expired"},
		{"rejected by nobody", plain, Invented,
			"put a, get a, requeue a, take a in=dead death=rejected",
			"put a, get a, reject a, take a in=dead death=rejected"},
		{"expired without a TTL", plain, Invented,
			"put a, wait 9, take a in=dead death=expired",
			"put a ttl=9, wait 9, take a in=dead death=expired"},
		{"dead of a limit that it does not have", plain, Invented, "put a, take a in=dead death=delivery_limit", "put a, take a"},
		{"dead for an unknown reason", plain, Invented, "put a, take a in=dead death=maxlen", "put a, take a"},

		{"a redelivery without the mark", plain, Duplicated, "put a, take a, take a", "put a, take a, take a again"},
		{"more copies than publishes", plain, Duplicated, "send a, put a, take a, take a, take a", "send a, put a, take a, take a"},
		{"a repeat that was stored", once, Duplicated, "send a, put a, take a, take a", "send a, put a, take a"},
		{"a second release that was stored", once, Duplicated,
			"put a delay=5, wait 5, take a, take a",
			"put a delay=5 in=other, wait 5, take a in=other, take a in=other"},
		{"a second life without a death", once, Duplicated,
			"put a, get a, reject a, take a",
			"put a, get a, reject a, take a death=rejected, take a death=rejected"},
		{"back after a committed ack", plain, Duplicated,
			"put a, take a, commit a, take a again, commit a",
			"put a, take a, take a again, commit a"},

		{"a publisher's order", plain, Reordered, "put a, put b, take b, take a", "put a, put b, take b by=B, take a"},
		{"publishes in flight together", once, Reordered,
			"send a, send b, confirm a, confirm b, take b, take a",
			"send a, send b, confirm b, put a, take b, take a"},
		{"equal delays", once, Reordered,
			"put a delay=5, put b delay=5, wait 9, take b, take a",
			"put a delay=9, put b delay=5, wait 9, take b, take a"},
		{"a key's order", keyed, Reordered,
			"put a key=k, put b key=k priority=1, take b by=B, take a",
			"put a key=k, put b key=l priority=1, take b by=B, take a"},
		{"two of a key at once", keyed, Reordered,
			"put a key=k, put b key=k, get a, take b, ack a",
			"put a key=k, put b key=k, take a, take b, take a again, take b again"},
		{"a key that waits for a retry", keyed, Reordered,
			"put a key=k, put b key=k, get a, requeue a, take b, take a again",
			"put a key=k ttl=1, put b key=k, get a, requeue a, wait 1, take b, take a in=dead death=expired"},
		{"a successor that skips what was unacked", single, Reordered,
			"put a, put b, get a, get b by=B, take a by=B again, ack b by=B",
			"put a, put b, get a, get a by=B again, get b by=B, ack a by=B, ack b by=B"},
		{"priorities", single, Reordered,
			"put a priority=1, put b, take b, take a",
			"put a, put b priority=1, take b, take a"},

		{"a short delay", plain, Early, "put a delay=20, wait 18, take a", "put a delay=20, wait 20, take a"},
		{"a short backoff", retrying, Early,
			"put a, wait 28, take a again attempts=2",
			"put a, wait 30, take a again attempts=2"},
		{"a limit reached with no backoff", retrying, Early,
			"put a, wait 28, take a in=dead death=delivery_limit",
			"put a, wait 30, take a in=dead death=delivery_limit"},
		{"a short TTL", expiring, Early,
			"put a ttl=90, wait 20, take a in=dead death=expired",
			"put a ttl=20, wait 20, take a in=dead death=expired"},

		{"one attempt too many", retrying, OverLimit, "put a, wait 99, take a again attempts=3", "put a, wait 99, take a again attempts=2"},
	} {
		t.Run(test.name, func(t *testing.T) {
			test.queue.DeadLetterQueue = "dead"
			queues := map[string]Queue{"q": test.queue}
			violations := Check(queues, parse(t, test.bad))
			require.Len(t, violations, 1)
			require.Equal(t, test.rule, violations[0].Rule, violations[0].String())
			require.Empty(t, Check(queues, parse(t, test.good)))
		})
	}
}

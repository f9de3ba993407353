package mgmt

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/lazyqueue"
)

// readFilter reads what a browse and a replay choose messages by. An empty text sets no condition.
func readFilter(states, since, until, search string) (f queue.Filter, _ error) {
	var badSince, badUntil error
	f.Since, badSince = readBound("since", since)
	f.Until, badUntil = readBound("until", until)
	switch {
	case badSince != nil || badUntil != nil:
		return f, cmp.Or(badSince, badUntil)
	case f.Until != 0 && f.Until < f.Since:
		return f, badRequest("until is earlier than since")
	case len(search) > queue.MaxSearchBytes:
		return f, badRequest("search cannot be longer than %d bytes", queue.MaxSearchBytes)
	case search != "":
		f.Text = []byte(search)
	}
	for state := range strings.FieldsFuncSeq(states, func(r rune) bool { return r == ',' || r == ' ' }) {
		switch state {
		case queue.StateReady:
			f.Live |= lazyqueue.Ready
		case queue.StateWaiting:
			f.Live |= lazyqueue.Waiting
		case "all":
			f.Live, f.Outcomes = lazyqueue.Ready|lazyqueue.Waiting, retention.Outcomes()
		case "retained":
			f.Outcomes = retention.Outcomes()
		default:
			outcome, err := retention.ParseOutcome(state)
			if err != nil {
				return f, badRequest("state %v, ready, waiting, retained or all", err)
			}
			if !slices.Contains(f.Outcomes, outcome) {
				f.Outcomes = append(f.Outcomes, outcome)
			}
		}
	}
	return f, nil
}

// readBound returns Unix milliseconds, and 0 only if there is no text.
func readBound(name, text string) (int64, error) {
	if text == "" {
		return 0, nil
	}
	t, err := mgmtapi.ParseWhen(text, time.Now().UTC())
	if err != nil {
		return 0, badRequest("%s %v", name, err)
	}
	return max(t.UnixMilli(), 1), nil
}

func readMessageID(text string) (id queue.MessageID, _ error) {
	if err := id.UnmarshalText([]byte(text)); err != nil {
		return id, badRequest("%v", err)
	}
	return id, nil
}

// encodeToken makes one word of what a later request needs to carry on, so that the broker keeps
// nothing between the two. A token grants nothing: the caller's rights are checked again.
func encodeToken[T any](state *T) string {
	encoded, _ := json.Marshal(state) // all of its types always encode
	return base64.RawURLEncoding.EncodeToString(encoded)
}

func decodeToken[T any](name, token string, state *T) error {
	decoded, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || json.Unmarshal(decoded, state) != nil {
		return badRequest("%s must be one that the broker has given", name)
	}
	return nil
}

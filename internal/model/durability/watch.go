package durability

import (
	"fmt"
	"sync/atomic"
	"time"
)

// DefaultWindow is how long an unsafe use stays a finding, unless the check says otherwise.
const DefaultWindow = 10 * time.Minute

// ParseWindow reads a window such as 90s or 1h.
func ParseWindow(text string) (time.Duration, error) {
	window, err := time.ParseDuration(text)
	if err != nil || window < time.Second {
		return 0, fmt.Errorf("within must be a time of at least a second, such as 90s, 10m or 24h, not %.40q", text)
	}
	return window, nil
}

// UnsafeUse is a way of using a queue that can lose messages.
type UnsafeUse uint8

// The unsafe uses.
const (
	TransientMessage UnsafeUse = iota
	UnconfirmedPublish
	AutoAck
	uses
)

// Client is who made an unsafe use. It does not change once it is in a Watch.
type Client struct {
	User string `json:"user"`
	// Connection is empty for a user of the HTTP API.
	Connection string `json:"connection,omitempty"`
	// Label is the name that the client gave its connection.
	Label string `json:"connection_name,omitempty"`
}

func (c Client) String() string {
	text := fmt.Sprintf("user '%s'", c.User)
	if c.Connection != "" {
		text += ", connection " + c.Connection
	}
	if c.Label != "" {
		text += fmt.Sprintf(" ('%s')", c.Label)
	}
	return text
}

// Watch remembers the latest unsafe use of each sort at one queue. The zero value is ready.
type Watch struct {
	latest atomic.Pointer[latestUses] // nil until the first
}

type latestUses [uses]struct {
	second atomic.Int64
	client atomic.Pointer[Client]
}

// Note records an unsafe use at a Unix time, by a client or by nil. It allocates
// only the first time and writes at most once a second, so that busy publishers of one queue
// share its cache line in peace.
func (w *Watch) Note(use UnsafeUse, second int64, by *Client) {
	if w.latest.Load() == nil {
		w.latest.CompareAndSwap(nil, new(latestUses))
	}
	if latest := &w.latest.Load()[use]; latest.second.Load() != second {
		latest.client.Store(by)
		latest.second.Store(second)
	}
}

// Sighting is the latest unsafe use of one sort that a node has seen at a queue.
type Sighting struct {
	UnsafeUse UnsafeUse `json:"Lapse"` // as other releases spell it
	At        time.Time
	Client    *Client `json:",omitempty"`
}

// Since returns the unsafe uses of the given second and later.
func (w *Watch) Since(start time.Time) (seen []Sighting) {
	all := w.latest.Load()
	if all == nil {
		return nil
	}
	for use := range uses {
		latest := &all[use]
		if second := latest.second.Load(); second != 0 && second >= start.Unix() {
			seen = append(seen, Sighting{use, time.Unix(second, 0).UTC(), latest.client.Load()})
		}
	}
	return seen
}

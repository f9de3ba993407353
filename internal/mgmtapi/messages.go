package mgmtapi

// The headers of a browse's answer.
const (
	// ScannedHeader is how many messages the search has looked at, with those of the requests before it.
	ScannedHeader = "X-Scanned"
	// CursorHeader is there if the search has not come to its end. It is the cursor of the next request.
	CursorHeader = "X-Cursor"
)

// MessageCountHeader tells an operator how many ready messages a purge or a deletion of a queue has discarded.
const MessageCountHeader = "X-Message-Count"

// Removal is the answer to a dry run of removing or moving one message.
type Removal struct {
	ID string `json:"id"`
	To string `json:"to,omitempty"`
	// MessagesLost is 0 for a move.
	MessagesLost int `json:"messages_lost"`
}

// ReplayRequest is the body of a request for a replay.
type ReplayRequest struct {
	// The strings are pointers so that an empty one is not taken for none.
	Since  *string `json:"since,omitempty"`
	Until  *string `json:"until,omitempty"`
	State  *string `json:"state,omitempty"`
	Search *string `json:"search,omitempty"`
	ID     *string `json:"id,omitempty"`
	To     *string `json:"to,omitempty"`
	// Resume, from a Replay that was not done, takes the place of all the above.
	Resume *string `json:"resume,omitempty"`
	// Rate is in messages a second.
	Rate   *int64 `json:"rate,omitempty"`
	DryRun bool   `json:"dry_run,omitempty"`
	// Progress asks for a line with a Replay after each step, and not only at the end.
	Progress bool `json:"progress,omitempty"`
}

// Replay is how far a replay has come. In a dry run it is what would happen.
type Replay struct {
	To     string `json:"to"`
	DryRun bool   `json:"dry_run"`
	Done   bool   `json:"done"`
	// Total is how many retained messages have the times and states, and Scanned how many of them it has looked at.
	Total   int64 `json:"total"`
	Scanned int64 `json:"scanned"`

	Replayed int64 `json:"replayed"`
	Bytes    int64 `json:"bytes"`
	// States divides Replayed by how the messages had ended.
	States       map[string]int64 `json:"states"`
	NotPermitted int64            `json:"not_permitted"`
	Damaged      int64            `json:"damaged"`
	// Gone is how many of Total the queue had ceased to retain when their turn came. It is known at the end.
	Gone int64 `json:"gone"`
	// NoRoom is how many of a dry run's Replayed are beyond the target's present room.
	NoRoom int64 `json:"no_room"`

	Resume string `json:"resume,omitempty"`
	// Error and Reason are as in any refusal, and say why the replay has stopped.
	Error  string `json:"error,omitempty"`
	Reason string `json:"reason,omitempty"`
}

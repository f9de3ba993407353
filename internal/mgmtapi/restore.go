package mgmtapi

import "time"

// RestoredQueue is the answer to the restore of one queue.
type RestoredQueue struct {
	// Taken is the time of the backup.
	Taken    time.Time `json:"taken"`
	Messages int64     `json:"messages"`
	// Declared is false if the messages were appended to a queue that was there.
	Declared bool     `json:"declared"`
	Bindings int      `json:"bindings"`
	Warnings []string `json:"warnings"`
}

package auth

import "sync/atomic"

// Attempts counts the logins of one protocol.
type Attempts struct{ Succeeded, Failed atomic.Uint64 }

// Count notes how a login has ended.
func (a *Attempts) Count(succeeded bool) {
	if succeeded {
		a.Succeeded.Add(1)
	} else {
		a.Failed.Add(1)
	}
}

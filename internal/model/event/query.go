package event

import (
	"slices"
	"strings"
	"time"
)

// Query picks among the events that are kept. A field that is empty picks all.
type Query struct {
	// Kind is a kind, or its leading words.
	Kind  string `json:",omitempty"`
	VHost string `json:",omitempty"`
	User  string `json:",omitempty"`
	// Text is to be found in the name, the actor or the details, in any case.
	Text string `json:",omitempty"`
	// Since is the earliest time that is wanted, and Before the first that is not.
	Since, Before time.Time `json:",omitzero"`
	// Limit is how many of the latest are wanted.
	Limit int
}

// Picks tells whether an event is wanted, whatever the limit.
func (q *Query) Picks(e *Event) bool {
	isAboutVHost := e.VHost == q.VHost || e.Name == q.VHost && slices.Contains([]Kind{VHostCreated, VHostUpdated, VHostDeleted}, e.Kind)
	switch {
	case q.Kind != "" && !strings.HasPrefix(string(e.Kind)+".", q.Kind+"."),
		q.VHost != "" && !isAboutVHost,
		q.User != "" && e.User != q.User,
		e.Time.Before(q.Since), !q.Before.IsZero() && !e.Time.Before(q.Before):
		return false
	case q.Text == "":
		return true
	}
	words := strings.Join([]string{string(e.Kind), e.Node, e.User, e.From, e.Why, e.VHost, e.Name, e.Details.String()}, "\n")
	return strings.Contains(strings.ToLower(words), strings.ToLower(q.Text))
}

// Latest returns the last of some events, the newest first. Of those that have one
// time, the first in the list counts as the newest.
func Latest(events []Event, limit int) []Event {
	slices.SortStableFunc(events, func(a, b Event) int { return b.Time.Compare(a.Time) })
	return events[:min(len(events), limit)]
}

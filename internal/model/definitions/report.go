package definitions

import (
	"fmt"
	"strings"

	"github.com/stowmq/stowmq/internal/model/preview"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// Report is what an import did, or what a dry run would do.
type Report struct {
	Changes  []Change `json:"changes"`
	Warnings []string `json:"warnings"`
	// Empty is set if the document defines nothing, as any unrelated JSON object does.
	Empty bool `json:"empty,omitempty"`
	// Skipped is what a partial import has left out.
	Skipped []Problem `json:"skipped,omitempty"`
	// Outcome is an export as it would be after the import, if Options ask for it.
	Outcome *Document `json:"outcome,omitempty"`
}

// Object names something in a document.
type Object = preview.Object

// Change is one object that an import creates or updates. It never deletes.
type Change struct {
	// Action is "create" or "update".
	Action string `json:"action"`
	Object
}

// Problem is one object that conflicts, dangles or is not supported.
type Problem struct {
	Object
	Reason string `json:"reason"`
}

// Problems is the error of an import that some objects stand in the way of.
type Problems struct { //nolint:errname // It is a list first, and an error second.
	List []Problem `json:"problems"`
}

// Error has a line for each problem.
func (p *Problems) Error() string {
	var b strings.Builder
	b.WriteString("nothing was imported, because of:")
	for _, problem := range p.List {
		fmt.Fprintf(&b, "\n  %s: %s", problem.Object, strings.ReplaceAll(problem.Reason, "\n", `\n`))
	}
	return b.String()
}

func changesOf(plan *topology.Plan) []Change {
	changes := []Change{}
	for _, c := range preview.Changes(plan) {
		changes = append(changes, Change{Action: c.Action, Object: c.Object})
	}
	return changes
}

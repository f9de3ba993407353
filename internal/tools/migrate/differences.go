package migrate

import (
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/model/definitions"
)

// difference is something that the user will meet at the target, and did not at the source.
type difference struct {
	text, remedy string
	// isWorse is set if it may cost messages that the source would have kept.
	isWorse bool
}

func worse(text, remedy string) difference { return difference{text, remedy, true} }

func differs(text, remedy string) difference { return difference{text, remedy, false} }

func (d difference) label() string {
	if d.isWorse {
		return "Worse"
	}
	return "Differs"
}

// harmOf says in one clause what is worse, or nothing.
func harmOf(all []difference) string {
	var texts []string
	for _, d := range all {
		if d.isWorse {
			texts = append(texts, d.text)
		}
	}
	return strings.Join(texts, "; ")
}

// finding is a difference of one object. That of the whole broker has the zero Object.
type finding struct {
	definitions.Object
	difference
}

func findingsOf(o definitions.Object, all []difference) (found []finding) {
	for _, d := range all {
		found = append(found, finding{o, d})
	}
	return found
}

// tell prints the findings that the run has not yet: each difference once, with all
// that have it. Those for the worse come last, where a terminal still shows them.
func (m *migration) tell(found []finding) {
	var order []difference
	objects := make(map[difference][]definitions.Object)
	for _, f := range found {
		if m.told[f] {
			continue
		}
		m.told[f] = true
		if objects[f.difference] == nil {
			order = append(order, f.difference)
		}
		objects[f.difference] = append(objects[f.difference], f.Object)
	}
	slices.SortStableFunc(order, func(a, b difference) int { return strings.Compare(a.label(), b.label()) })
	for _, d := range order {
		m.say("%s: %s", d.label(), d.text)
		for _, o := range objects[d] {
			if o != (definitions.Object{}) {
				m.say("    for %s", o)
			}
		}
		m.say("    remedy: %s", d.remedy)
	}
}

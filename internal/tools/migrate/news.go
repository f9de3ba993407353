package migrate

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/model/definitions"
)

// reofferPause is how long a following run waits before it offers the target what that has refused.
const reofferPause = 10 * time.Second

// ledger is the source's definitions as the run has last copied them. Only what has changed
// since is copied again, so that a change at the target lasts, such as the remedy for a difference.
type ledger struct {
	// objects are by their section and their JSON.
	objects   map[[2]string]definitions.Object
	offeredAt time.Time
}

func newLedger(items []item) ledger {
	l := ledger{objects: make(map[[2]string]definitions.Object, len(items)), offeredAt: time.Now()}
	for _, it := range items {
		l.objects[[2]string{it.section, string(it.raw)}] = it.object()
	}
	return l
}

func (l ledger) has(it *item) bool {
	_, has := l.objects[[2]string{it.section, string(it.raw)}]
	return has
}

// withoutAutoDelete leaves out auto-delete queues and their bindings. Their clients declare them, and a
// copy that never gets a consumer would never go, and would fill up once publishers have switched.
func withoutAutoDelete(items []item) []item {
	isAutoDelete := make(map[definitions.Object]bool)
	return slices.DeleteFunc(slices.Clone(items), func(it item) bool {
		if it.section == "queues" && bool(it.AutoDelete) {
			isAutoDelete[it.object()] = true
			return true
		}
		return it.section == "bindings" && isAutoDelete[it.ends()[1]]
	})
}

// copyNews copies the definitions that the source has gained or changed.
func (m *migration) copyNews(ctx context.Context) error {
	doc, items, err := m.readDefinitions(ctx)
	if err != nil {
		return err
	}
	items = withoutAutoDelete(items)
	next, again := newLedger(items), make(map[definitions.Object]bool)
	if time.Since(m.copied.offeredAt) < reofferPause {
		next.offeredAt = m.copied.offeredAt
	} else {
		for _, p := range m.refused {
			again[p.Object] = true
		}
	}
	news := slices.DeleteFunc(items, func(it item) bool { return m.copied.has(&it) && !again[it.object()] })
	if len(news) > 0 {
		if err := m.importNews(ctx, doc, news); err != nil {
			return err
		}
	}
	m.tellDeletions(next)
	m.copied = next
	return nil
}

func (m *migration) importNews(ctx context.Context, doc document, news []item) error {
	offered := doc.with(news)
	_, endangered, err := m.prepareImport(ctx, offered)
	if err != nil {
		return err
	}
	var refused []definitions.Problem
	if len(endangered) > 0 && !m.Force {
		for _, it := range news {
			if it.isPolicy() {
				refused = append(refused, definitions.Problem{Object: it.object(),
					Reason: "with the other new policies, it would be worse for the messages of " + endangered[0].String() + " at the target: " + endangered[0].Reason})
			}
		}
		offered["policies"] = json.RawMessage("[]")
		if err := offered.keep("parameters", func(e entry) bool { return e.Component != definitions.ComponentOperatorPolicy }); err != nil {
			return err
		}
	}
	report, err := m.importAtTarget(ctx, offered)
	if err != nil {
		return err
	}
	for _, change := range report.Changes {
		m.say("Copied %s", change.Object)
	}
	m.tellImport(&report)
	refused = append(refused, report.Skipped...)
	for _, p := range refused {
		if !slices.Contains(m.refused, p) {
			m.say("Refused: %s: %s", p.Object, p.Reason)
		}
	}
	m.refused = append(slices.DeleteFunc(m.refused, func(p definitions.Problem) bool {
		return slices.ContainsFunc(news, func(it item) bool { return it.object() == p.Object })
	}), refused...)
	return nil
}

// tellDeletions names what the source no longer has. A run deletes nothing, since an operator
// who clears out the old broker must not take the new one's queues along.
func (m *migration) tellDeletions(next ledger) {
	gone := make(map[definitions.Object]bool)
	for _, o := range m.copied.objects {
		gone[o] = true
	}
	for _, o := range next.objects {
		delete(gone, o)
	}
	for _, o := range slices.SortedFunc(maps.Keys(gone), compareObjects) {
		m.warn("%s has gone from the source, and is not deleted at the target", o)
	}
	m.refused = slices.DeleteFunc(m.refused, func(p definitions.Problem) bool { return gone[p.Object] })
}

package migrate

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/router"
)

// readDefinitions returns those of the source that the run is about.
func (m *migration) readDefinitions(ctx context.Context) (doc document, items []item, err error) {
	if err := m.source.export(ctx, &doc); err != nil {
		return nil, nil, err
	}
	if err := m.narrow(doc); err != nil {
		return nil, nil, err
	}
	items, err = doc.items()
	for _, it := range items {
		if it.section == "exchanges" && router.Type(it.Type) == router.Delayed && !m.source.isStowMQ() {
			m.warnOfDelayed(it.object())
		}
	}
	return doc, items, err
}

func (m *migration) copyDefinitions(ctx context.Context) error {
	doc, items, err := m.readDefinitions(ctx)
	if err != nil {
		return err
	}
	// These two come to a target that has had the source's definitions before.
	if m.Follow || !m.target.isStowMQ() {
		if err := m.tellExtras(ctx, items); err != nil {
			return err
		}
	}
	if m.Follow {
		items = withoutAutoDelete(items)
		doc, m.copied = doc.with(items), newLedger(items)
	}
	report, endangered, err := m.prepareImport(ctx, doc)
	if err != nil {
		return err
	}
	if err := m.stopIfEndangered(ctx, endangered); err != nil {
		return err
	}
	if !m.DryRun {
		report, err = m.importAtTarget(ctx, doc)
		if err != nil {
			return err
		}
	}
	m.refused = report.Skipped
	m.tellImport(&report)
	outcome := "made"
	if m.DryRun {
		outcome = "would be made"
		for _, change := range report.Changes {
			m.say("Would %s %s", change.Action, change.Object)
		}
	} else {
		m.tellRiskyChanges(report.Changes, items)
	}
	m.say("Definitions: %d change(s) %s, and %d object(s) refused", len(report.Changes), outcome, len(m.refused))
	if m.Follow { // its end is too late to hear of them
		for _, p := range m.refused {
			m.say("Refused: %s: %s", p.Object, p.Reason)
		}
	}
	return nil
}

func (m *migration) tellRiskyChanges(changes []definitions.Change, items []item) {
	autoDelete := make(map[definitions.Object]bool)
	for _, it := range items {
		if it.section == "queues" && bool(it.AutoDelete) {
			autoDelete[it.object()] = true
		}
	}
	for _, change := range changes {
		switch {
		case (change.Kind == "user" || change.Kind == "permission") && !m.target.isStowMQ():
			m.say("Copied %s", change.Object) // it may be one that was taken away there
		case autoDelete[change.Object] && m.DefinitionsOnly:
			m.warn("%s is auto-delete, so its copy stays, and takes messages, until it has had a consumer at the target; --follow copies no such queue", change.Object)
		}
	}
}

// tellExtras names the access and the routes that only the target has, since no import removes them.
func (m *migration) tellExtras(ctx context.Context, wanted []item) error {
	var doc document
	if err := m.target.export(ctx, &doc); err != nil {
		return err
	}
	if err := m.narrow(doc); err != nil {
		return err
	}
	present, err := doc.items()
	atSource := make(map[definitions.Object]bool, len(wanted))
	for _, it := range wanted {
		atSource[it.object()] = true
	}
	var found []finding
	for _, it := range present {
		if slices.Contains([]string{"users", "permissions", "bindings"}, it.section) && !atSource[it.object()] {
			found = append(found, finding{it.object(), differs("only the target has it", "delete it there if it has been deleted at the source since an earlier run")})
		}
	}
	m.tell(found)
	return err
}

// importReport keeps the outcome as it came.
type importReport struct {
	definitions.Report
	Outcome document `json:"outcome"`
	// findings name what has been left out of objects, so that the target takes them.
	findings []finding
}

func (m *migration) tellImport(report *importReport) {
	for _, warning := range report.Warnings {
		m.warn("%s", warning)
	}
	m.tell(report.findings)
}

// prepareImport makes doc what is to be imported. It returns what importing that would
// do, and the target's queues whose messages would then be worse off.
func (m *migration) prepareImport(ctx context.Context, doc document) (report importReport, endangered []definitions.Problem, err error) {
	if err := m.dropExistingLogins(ctx, doc); err != nil {
		return report, nil, err
	}
	if err := m.pinTypes(ctx, doc); err != nil {
		return report, nil, err
	}
	vhosts, err := m.listVHosts(ctx)
	if err != nil {
		return report, nil, err
	}
	report, change, err := m.previewImport(ctx, doc, vhosts)
	if err != nil {
		return report, nil, err
	}
	if m.DryRun {
		m.foreseen = change.now
	}
	endangered, err = m.findEndangered(ctx, change, vhosts)
	return report, endangered, err
}

func (m *migration) previewImport(ctx context.Context, doc document, vhosts []string) (report importReport, change *comparison, err error) {
	if !m.target.isStowMQ() {
		plan, err := m.target.planImport(ctx, doc, vhosts)
		if err != nil {
			return report, nil, err
		}
		change, err = plan.forecast(vhosts)
		return plan.summary(), change, err
	}
	report, err = m.postDefinitions(ctx, doc, "&dry_run=true&outcome=true")
	if err != nil {
		return report, nil, err
	}
	// Only the target knows what its configuration adds, such as a TTL for each new vhost.
	// One of the first release adds nothing, and gives no outcome.
	if report.Outcome == nil {
		report.Outcome = doc
	}
	change, err = m.forecast(ctx, report.Outcome, vhosts)
	return report, change, err
}

func (m *migration) importAtTarget(ctx context.Context, doc document) (report importReport, err error) {
	if m.target.isStowMQ() {
		return m.postDefinitions(ctx, doc, "")
	}
	vhosts, err := m.listVHosts(ctx)
	if err != nil {
		return report, err
	}
	plan, err := m.target.planImport(ctx, doc, vhosts)
	if err != nil {
		return report, err
	}
	err = plan.apply(ctx)
	return plan.summary(), err
}

// postDefinitions is for a target that is StowMQ.
func (m *migration) postDefinitions(ctx context.Context, doc document, flags string) (report importReport, err error) {
	if err := m.target.call(ctx, http.MethodPost, path("definitions")+"?partial=true&spread=true&links_stopped=true"+flags, doc, &report); err != nil {
		return report, fmt.Errorf("--to: import the definitions: %w", err)
	}
	return report, nil
}

// pinTypes gives each queue its type. RabbitMQ 3 exports none for a classic queue that was
// declared without one, which a default type at the target would then make a quorum queue.
func (m *migration) pinTypes(ctx context.Context, doc document) error {
	queues, err := m.listSelected(ctx)
	if err != nil || doc["queues"] == nil {
		return err
	}
	types := make(map[definitions.Object]string, len(queues))
	for _, q := range queues {
		types[q.object()] = q.Type
	}
	var objects []map[string]json.RawMessage
	var entries []entry
	if err := cmp.Or(json.Unmarshal(doc["queues"], &objects), json.Unmarshal(doc["queues"], &entries)); err != nil {
		return fmt.Errorf("the source's queues: %w", err)
	}
	for i, e := range entries {
		if kind := types[queueObject(e.VHost, e.Name)]; kind != "" {
			objects[i]["type"], _ = json.Marshal(kind) // a string always encodes
		}
	}
	doc["queues"], err = json.Marshal(objects)
	return err
}

// stopIfEndangered ends the run if the import would be worse for messages that the target has.
func (m *migration) stopIfEndangered(ctx context.Context, endangered []definitions.Problem) error {
	stops := len(endangered) > 0 && !m.Force
	if stops && m.DryRun {
		if err := m.tellDifferences(ctx); err != nil {
			return err
		}
	}
	for _, p := range endangered {
		m.say("Worse: the import changes %s, which has messages at the target: %s", p.Object, p.Reason)
	}
	if !stops {
		return nil
	}
	m.say("    remedy: keep the target's definitions with --messages-only, make the source's policies agree with them, or accept it with --definitions-only --force")
	m.say("Left: everything, since the import would be worse for the messages of %d queue(s) at the target. Nothing was changed.", len(endangered))
	return ErrIncomplete
}

// dropExistingLogins drops the users and permissions that the target has already, so
// that nobody who can log in there is locked out.
func (m *migration) dropExistingLogins(ctx context.Context, doc document) error {
	for _, section := range []string{"users", "permissions"} {
		var listed []entry
		if err := m.target.get(ctx, path(section), &listed); err != nil {
			return fmt.Errorf("--to: list the %s: %w", section, err)
		}
		existing := make(map[definitions.Object]entry, len(listed))
		for _, e := range listed {
			existing[e.login()] = e
		}
		err := doc.keep(section, func(e entry) bool {
			old, exists := existing[e.login()]
			if exists && old != e {
				m.warn("%s is at the target already, and stays as it is there", e.login())
			}
			return !exists
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// login names a user or a permission.
func (e entry) login() definitions.Object {
	if e.User == "" {
		return definitions.Object{Kind: "user", Name: e.Name}
	}
	return definitions.Object{Kind: "permission", VHost: e.VHost, Name: e.User}
}

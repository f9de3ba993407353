package definitions

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/preview"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// Broker is what an import changes.
type Broker interface {
	// Change makes a plan that build has filled live and durable. It may call build again.
	Change(by event.Actor, build func(*topology.Plan) error) error
	// Preview returns what Change would do.
	Preview(build func(*topology.Plan) error) ([]topology.Change, error)
}

// Options say how to import.
type Options struct {
	// By is who imports.
	By event.Actor
	// VHost, if set, is an existing vhost that takes all of the document's
	// queues, exchanges, bindings, policies and parameters. The rest is skipped.
	VHost string
	// DryRun reports what would change, and changes nothing.
	DryRun bool
	// Partial imports what can be, and reports the rest as skipped.
	Partial bool
	// Spread shares the new queues out among a cluster's nodes.
	Spread bool
	// WithOutcome fills in Report.Outcome.
	WithOutcome bool
	// User is whose rights the document's links get.
	User topology.Setter
	// LinksStopped stores new and changed links without letting them run.
	LinksStopped bool
}

// Import adds a document's objects to the broker, all of them or none unless it is
// partial. A fault in the document is a *SyntaxError or *Problems; any other error
// is the broker's.
func Import(b Broker, data []byte, opts Options) (Report, error) {
	var p parser
	if err := p.parse(data); err != nil {
		return Report{}, err
	}
	im := importer{Options: opts}
	isEmpty := p.isEmpty() && len(p.problems) == 0
	if isEmpty {
		im.warnf("the file has no definitions")
	}
	im.add(&p)
	report, err := im.run(b, opts.DryRun)
	report.Empty = isEmpty
	return report, err
}

// importer plans the import of one or more documents.
type importer struct {
	Options
	// keepExisting makes a warning of a queue or exchange that the broker has
	// with other properties, and leaves a link that it has as it is.
	keepExisting bool

	documents []*Document
	plan      *topology.Plan
	problems  []Problem
	warnings  []string
}

func (im *importer) add(p *parser) {
	doc := &p.Document
	im.problems = append(im.problems, p.problems...)
	im.warnings = append(im.warnings, p.warnings...)
	if im.VHost != "" {
		if len(doc.Users)+len(doc.VHosts)+len(doc.Permissions)+len(doc.TopicPermissions)+len(doc.GlobalParameters) > 0 {
			im.warnf("an import into one vhost skips users, vhosts, permissions and global parameters")
		}
		doc.Users, doc.VHosts, doc.Permissions, doc.TopicPermissions, doc.GlobalParameters = nil, nil, nil, nil, nil
	} else if doc.OriginalVHostName != "" {
		doc.VHosts = append(doc.VHosts, VHost{Name: doc.OriginalVHostName, Metadata: *cmp.Or(doc.Metadata, new(Metadata))})
	}
	im.documents = append(im.documents, doc)
}

func (im *importer) run(b Broker, dryRun bool) (report Report, err error) {
	problems, warnings := slices.Clip(im.problems), slices.Clip(im.warnings)
	build := func(plan *topology.Plan) error {
		im.problems, im.warnings = problems, warnings // a cluster may build the plan again
		if err := im.build(plan); err != nil {
			return err
		}
		report = Report{Changes: changesOf(plan), Warnings: append([]string{}, im.warnings...), Skipped: im.problems}
		if im.WithOutcome {
			report.Outcome = new(Export(plan.State, im.VHost, ""))
		}
		return nil
	}
	if dryRun {
		_, err = b.Preview(build)
	} else {
		err = b.Change(im.By, build)
	}
	if err != nil {
		return Report{}, err
	}
	return report, nil
}

func (im *importer) build(plan *topology.Plan) error {
	plan.Importing, plan.FromDefinitions, plan.Spread, im.plan = true, true, im.Spread, plan
	// Each step needs what those before it made, in any of the documents.
	// Limits come late, since a vhost may hold more queues than its limit.
	for _, step := range []func(*Document){im.putOwners, im.putPermissions, im.putEnds, im.putBindings, im.putRules} {
		for _, doc := range im.documents {
			step(doc)
		}
	}
	if len(im.problems) > 0 && !im.Partial {
		return &Problems{List: im.problems}
	}
	return nil
}

// vhost returns where an object that names the given vhost goes.
func (im *importer) vhost(doc *Document, named string) string {
	return cmp.Or(im.VHost, named, doc.OriginalVHostName, "/")
}

func (im *importer) putOwners(doc *Document) {
	for _, v := range doc.VHosts {
		im.put(v.Record(im.plan.VHost(v.Name)))
	}
	for _, u := range doc.Users {
		r, err := u.Record(im.plan.State)
		if err != nil {
			im.refuse(Object{Kind: preview.KindUser, Name: u.Name}, err)
			continue
		}
		im.put(r)
		im.put(u.Limits.ForUser(u.Name)...)
	}
	for _, p := range doc.GlobalParameters {
		im.put(p.Record())
	}
}

func (im *importer) putPermissions(doc *Document) {
	for _, p := range doc.Permissions {
		p.VHost = im.vhost(doc, p.VHost)
		im.put(p.Record())
	}
	for _, p := range doc.TopicPermissions {
		p.VHost = im.vhost(doc, p.VHost)
		im.put(p.Record())
	}
}

func (im *importer) putEnds(doc *Document) {
	for _, x := range doc.Exchanges {
		x.VHost = im.vhost(doc, x.VHost)
		switch r := x.Record(); {
		case !r.BuiltIn():
			im.putEnd(r)
		case im.plan.Find(r) == nil:
			im.warnf("%s is skipped: names that start with amq. are the broker's own", preview.Identify(r))
		}
	}
	for _, q := range doc.Queues {
		q.VHost = im.vhost(doc, q.VHost)
		if r := q.Record(); r.Name == "" {
			im.refuse(preview.Identify(r), errors.New("queue name is empty"))
		} else {
			im.putEnd(r)
		}
	}
}

func (im *importer) putEnd(r topology.Record) {
	switch err := im.plan.Put(r); {
	case err == nil:
	case im.keepExisting && im.plan.Find(r) != nil:
		im.warnf("%s is left as it is: %s", preview.Identify(r), reason(err))
	default:
		im.refuse(preview.Identify(r), err)
	}
}

func (im *importer) putBindings(doc *Document) {
	for _, b := range doc.Bindings {
		b.VHost = im.vhost(doc, b.VHost)
		r, err := b.Record()
		switch {
		case err != nil:
			im.refuse(Object{Kind: preview.KindBinding, VHost: b.VHost, Name: b.label()}, err)
		case r.Source == "" && !r.ToExchange && b.RoutingKey == b.Destination && im.plan.HasEnds(r):
			// Every queue has this binding.
		default:
			im.put(r)
		}
	}
}

func (im *importer) putRules(doc *Document) {
	for _, p := range doc.Policies {
		p.VHost = im.vhost(doc, p.VHost)
		if r, err := p.Record(false); err != nil {
			im.refuse(Object{Kind: preview.KindPolicy, VHost: p.VHost, Name: p.Name}, err)
		} else {
			im.put(im.narrow(doc, r)...)
		}
	}
	im.put(doc.Limits.forVHost(im.vhost(doc, ""))...)
	for _, p := range doc.Parameters {
		p.VHost = im.vhost(doc, p.VHost)
		if new(topology.Parameter(p)).IsPermit() && strings.Contains(p.Name, "/") {
			continue // a node of the first release exports these
		}
		records, err := p.Records()
		if err != nil {
			im.refuse(preview.Identify(new(topology.Parameter(p))), err)
		}
		for _, r := range records {
			im.put(im.narrow(doc, r)...)
		}
	}
}

func (im *importer) put(records ...topology.Record) {
	for _, r := range records {
		if p, ok := r.(*topology.Parameter); ok && links.IsLink(p.Component) {
			im.putLink(p)
			continue
		}
		if err := im.plan.Put(r); err != nil {
			im.refuse(preview.Identify(r), err)
			continue
		}
		switch r := r.(type) {
		case *topology.Policy:
			if keys := im.plan.NotInEffect(r.Definition.Table()); len(keys) > 0 {
				im.warnf("%s has keys that are stored but not in effect: %s", preview.Identify(r), strings.Join(keys, ", "))
			}
			for _, surprise := range r.Surprises() {
				im.warnf("%s %s", preview.Identify(r), surprise)
			}
		case *topology.Parameter:
			im.warnf("%s is stored but not in effect", preview.Identify(r))
		}
	}
}

func (im *importer) refuse(o Object, err error) {
	im.problems = append(im.problems, Problem{Object: o, Reason: reason(err)})
}

func (im *importer) warnf(format string, args ...any) {
	im.warnings = append(im.warnings, fmt.Sprintf(format, args...))
}

// reason is an error's text without the name of its AMQP code.
func reason(err error) string {
	if refusal, ok := errors.AsType[*amqp.Error](err); ok {
		return refusal.Detail
	}
	return err.Error()
}

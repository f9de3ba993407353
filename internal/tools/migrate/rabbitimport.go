package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/definitions"
)

// rabbitImport is the plan of an import into RabbitMQ. Its own import has no dry run, reports
// nothing, passes over a conflict in silence, and stops halfway at the first fault.
type rabbitImport struct {
	target *peer
	// doc and present are the target's export, and queues its listing.
	doc     document
	present map[itemKey]*item
	queues  map[definitions.Object]*queue
	// changes are in the order of sections, and in the form that RabbitMQ takes.
	changes []item
	// missing are the queues and exchanges that the target will not have.
	missing map[definitions.Object]bool
	report  importReport
}

// itemKey tells objects apart. Only a binding has arguments in it.
type itemKey struct {
	definitions.Object
	arguments string
}

func (it *item) key() itemKey {
	if it.section == "bindings" {
		return itemKey{it.object(), it.content()}
	}
	return itemKey{Object: it.object()}
}

// content is what an import would overwrite, spelt the same whichever broker has exported it.
func (it *item) content() string {
	var fields struct {
		Value, Pattern, Definition, Priority, Write, Read amqp.Value
		ApplyTo                                           string `json:"apply-to"`
		Arguments                                         amqp.Table
		Metadata                                          definitions.Metadata
	}
	if json.Unmarshal(it.raw, &fields) != nil {
		return string(it.raw)
	}
	if t := fields.Metadata.DefaultQueueType; t == "classic" || t == "undefined" {
		fields.Metadata.DefaultQueueType = ""
	}
	return string(encode(fields))
}

func (p *peer) exportByKey(ctx context.Context) (doc document, byKey map[itemKey]*item, err error) {
	if err := p.export(ctx, &doc); err != nil {
		return nil, nil, err
	}
	items, err := doc.items()
	byKey = make(map[itemKey]*item, len(items))
	for i := range items {
		byKey[items[i].key()] = &items[i]
	}
	return doc, byKey, err
}

// planImport works out what importing a StowMQ's definitions would change, and changes nothing.
func (p *peer) planImport(ctx context.Context, doc document, vhosts []string) (*rabbitImport, error) {
	im := &rabbitImport{target: p, queues: make(map[definitions.Object]*queue), missing: make(map[definitions.Object]bool)}
	wanted, err := doc.items()
	if err != nil {
		return nil, err
	}
	im.doc, im.present, err = p.exportByKey(ctx)
	if err != nil {
		return nil, err
	}
	queues, err := p.listQueues(ctx, vhosts)
	if err != nil {
		return nil, err
	}
	for i := range queues {
		im.queues[queues[i].object()] = &queues[i]
	}
	for _, it := range wanted {
		old := im.present[it.key()]
		switch isChange, err := im.adapt(&it, old); {
		case err != nil:
			im.refuse(&it, err.Error())
			im.missing[it.object()] = old == nil
		case isChange:
			im.changes = append(im.changes, it)
		}
	}
	return im, nil
}

func (im *rabbitImport) refuse(it *item, reason string) {
	im.report.Skipped = append(im.report.Skipped, definitions.Problem{Object: it.object(), Reason: reason})
}

// summary returns the report, with the changes that are still in the plan.
func (im *rabbitImport) summary() importReport {
	report := im.report
	for _, it := range im.changes {
		action := "create"
		if im.present[it.key()] != nil {
			action = "update"
		}
		report.Changes = append(report.Changes, definitions.Change{Action: action, Object: it.object()})
	}
	return report
}

// forecast returns the target's layout before and after the import.
func (im *rabbitImport) forecast(vhosts []string) (*comparison, error) {
	after, err := im.layout(im.changes, vhosts)
	// Nothing else can be worse for a queue that is there, and policies that tie would seem to be.
	if err != nil || !slices.ContainsFunc(im.changes, func(it item) bool { return it.isPolicy() }) {
		return newComparison(new(layout), after), err
	}
	before, err := im.layout(nil, vhosts)
	return newComparison(before, after), err
}

func (im *rabbitImport) layout(changes []item, vhosts []string) (*layout, error) {
	items, changed, changesPolicies := slices.Clone(changes), make(map[itemKey]bool), false
	for _, it := range changes {
		changed[it.key()], changesPolicies = true, changesPolicies || it.isPolicy()
	}
	for key, it := range im.present {
		if !changed[key] {
			items = append(items, *it)
		}
	}
	var w wiring
	if err := json.Unmarshal(encode(im.doc.with(items)), &w); err != nil {
		return nil, fmt.Errorf("foresee the import: %w", err)
	}
	l := newLayout(im.target.rabbit, &w, vhosts)
	// A queue that is down has not said which policy it has, so that is worked out.
	for name, listed := range im.queues {
		q := *listed
		if changesPolicies {
			q.State, q.Operator = stateDown, ""
		}
		l.queues[name] = l.describe(&q)
	}
	for _, it := range changes {
		if it.section == "queues" {
			q, err := decodeQueue(&it)
			if err != nil {
				return nil, err
			}
			q.State = stateDown
			l.queues[q.object()] = l.describe(q)
		}
	}
	return l, nil
}

// apply makes the changes, and takes those out of the plan that RabbitMQ refuses.
func (im *rabbitImport) apply(ctx context.Context) error {
	if len(im.changes) == 0 {
		return nil
	}
	taken, err := im.post(ctx, im.changes)
	if err != nil {
		return err
	}
	_, now, err := im.target.exportByKey(ctx)
	if err != nil {
		return err
	}
	im.changes = slices.DeleteFunc(taken, func(it item) bool {
		if now[it.key()] == nil {
			im.refuse(&it, "RabbitMQ has passed over it, and its log may say why")
		}
		return now[it.key()] == nil
	})
	return nil
}

// post returns the objects that RabbitMQ has accepted. It finds the others by halving,
// which is safe since importing an object twice is as good as once.
func (im *rabbitImport) post(ctx context.Context, items []item) ([]item, error) {
	err := im.target.call(ctx, http.MethodPost, path("definitions"), document{"rabbit_version": im.doc["rabbit_version"]}.with(items), nil)
	switch r, ok := errors.AsType[*refusal](err); {
	case err == nil:
		return items, nil
	case !ok || r.status != http.StatusBadRequest && r.status != http.StatusInternalServerError:
		return nil, fmt.Errorf("--to: import the definitions: %w", err)
	case len(items) > 1:
		first, err := im.post(ctx, items[:len(items)/2])
		if err != nil {
			return nil, err
		}
		second, err := im.post(ctx, items[len(items)/2:])
		return slices.Concat(first, second), err
	case items[0].section == "users" || items[0].section == "global_parameters" || items[0].section == "parameters" && !items[0].isPolicy():
		im.refuse(&items[0], "RabbitMQ refuses it. Its reason may hold a secret, and is in its log")
	default:
		im.refuse(&items[0], "RabbitMQ refuses it: "+strings.Join(strings.Fields(err.Error()), " "))
	}
	return nil, nil
}

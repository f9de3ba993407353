package mgmt

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"

	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
)

func exportDefinitions(c *call) error {
	if name := c.query.Get("download"); name != "" {
		c.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	}
	if c.r.Method != http.MethodHead {
		c.record(event.Event{Kind: event.DefinitionsExported, VHost: c.params["vhost"]})
	}
	return c.show(definitions.Export(c.state, c.params["vhost"], c.ClusterName()))
}

func importDefinitions(c *call) error {
	data, err := c.upload()
	if err != nil {
		return err
	}
	var newVHosts []string
	if !c.isOperator && !c.user.HasInternalRights() { // a back end cannot be asked during the import
		newVHosts = definitions.VHostNames(data)
	}
	setter, err := c.setter(newVHosts...)
	if err != nil {
		return err
	}
	partial := c.flag("partial")
	report, err := definitions.Import(importTarget{c}, data, definitions.Options{
		By: c.by(), VHost: c.params["vhost"], DryRun: c.dryRun, Partial: partial, Spread: c.flag("spread"), WithOutcome: c.flag("outcome"),
		User: setter, LinksStopped: c.flag("links_stopped"),
	})
	if problems, ok := errors.AsType[*definitions.Problems](err); ok {
		return c.send(http.StatusBadRequest, struct {
			mgmtapi.Error
			Problems []definitions.Problem `json:"problems"`
		}{mgmtapi.Error{Error: "bad_request", Reason: problems.Error()}, problems.List})
	}
	if _, ok := errors.AsType[*definitions.SyntaxError](err); ok {
		return badRequest("%v", err)
	}
	if report.Outcome != nil { // which shows as much as an export
		c.record(event.Event{Kind: event.DefinitionsExported, VHost: c.params["vhost"]})
	}
	if err == nil && c.dryRun {
		return c.send(http.StatusOK, mgmtapi.ImportPreview{
			Preview: *c.preview, Warnings: report.Warnings, Empty: report.Empty, Skipped: report.Skipped, Outcome: report.Outcome,
		})
	}
	if err == nil && (partial || c.isOperator || report.Outcome != nil) {
		return c.send(http.StatusOK, report)
	}
	// RabbitMQ's answer has no body, so this is the only place to say that a policy was narrowed.
	for _, warning := range report.Warnings {
		c.Logger.Warn("Definitions were not imported as they are", "warning", warning)
	}
	return c.done(false, err)
}

// importTarget is the broker under a call's review.
type importTarget struct{ *call }

func (t importTarget) Change(_ event.Actor, build func(*topology.Plan) error) error {
	return t.change(build)
}

// Preview is called only in a dry run, and leaves what it finds in the call.
func (t importTarget) Preview(build func(*topology.Plan) error) ([]topology.Change, error) {
	if err := t.change(build); !errors.Is(err, errDryRun) {
		return nil, err
	}
	return nil, nil
}

// upload returns the body, or the field "file" of a multipart form.
func (c *call) upload() ([]byte, error) {
	data, err := c.body(maxDefinitionsBody)
	kind, params, _ := mime.ParseMediaType(c.r.Header.Get("Content-Type"))
	if err != nil || kind != "multipart/form-data" {
		return data, err
	}
	for form := multipart.NewReader(bytes.NewReader(data), params["boundary"]); ; {
		part, err := form.NextPart()
		if err != nil {
			return nil, missingField("file")
		}
		if part.FormName() == "file" {
			data, err = io.ReadAll(part)
			if err != nil {
				return nil, badRequest("cannot read the form: %v", err)
			}
			return data, nil
		}
	}
}

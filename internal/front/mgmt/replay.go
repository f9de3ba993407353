package mgmt

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/retention"
)

func replayMessages(c *call) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	if err := c.allowQuery(dryRunParam); err != nil {
		return err
	}
	var body mgmtapi.ReplayRequest
	if err := c.readStrictly(&body, "since, until, state, search, id, to, rate, dry_run, progress and resume"); err != nil {
		return err
	}
	replay, err := readReplay(&body)
	if err != nil {
		return err
	}
	replay.DryRun = body.DryRun || c.dryRun
	var rate int64
	if body.Rate != nil {
		rate = *body.Rate
		if rate <= 0 {
			return badRequest("rate must be a positive number of messages a second")
		}
	}

	progress := progressWriter{call: c}
	restoreDeadline := c.liftDeadline()
	err = client.Replay(c.r.Context(), c.params["queue"], replay, rate, func() error {
		if body.Progress && replay.Source != 0 {
			progress.write(viewReplay(replay))
		}
		if replay.DryRun {
			return nil
		}
		return c.mayPublish()
	})
	restoreDeadline()

	view, status := viewReplay(replay), http.StatusOK
	if err != nil {
		f := asFailure(explainCancel(err))
		if replay.Source == 0 {
			return f
		}
		view.Error, view.Reason, status = f.kind, f.reason, f.status
	}
	if progress.hasBegun {
		progress.write(view)
		return nil
	}
	return c.send(status, view)
}

func readReplay(body *mgmtapi.ReplayRequest) (*broker.Replay, error) {
	given := make(map[string]string)
	for name, text := range map[string]*string{
		"since": body.Since, "until": body.Until, "state": body.State, "search": body.Search, "id": body.ID, "to": body.To, "resume": body.Resume,
	} {
		if text == nil {
			continue
		}
		if *text == "" {
			return nil, badRequest("%s cannot be empty", name)
		}
		given[name] = *text
	}
	r := &broker.Replay{To: given["to"]}
	switch {
	case body.Resume != nil && len(given) > 1:
		return nil, badRequest("resume carries on with the replay's own filter and target, and takes no others")
	case body.Resume != nil:
		err := decodeToken("resume", *body.Resume, r)
		if err == nil && (r.Source == 0 || !r.Filter.IsValid()) {
			err = badRequest("resume must be one that the broker has given")
		}
		return r, err
	case body.Since == nil && body.ID == nil:
		return nil, badRequest("a replay needs since, or the id of one message")
	}
	var err error
	r.Filter, err = readFilter(given["state"], given["since"], given["until"], given["search"])
	switch {
	case err != nil:
		return nil, err
	case body.State != nil && (len(r.Filter.Outcomes) == 0 || r.Filter.Live != 0 && *body.State != "all"):
		return nil, badRequest("only retained messages can be replayed, and not ready or waiting ones")
	case body.ID != nil:
		id, err := readMessageID(*body.ID)
		r.Filter.Only = &id
		return r, err
	}
	return r, nil
}

func viewReplay(r *broker.Replay) mgmtapi.Replay {
	view := mgmtapi.Replay{
		To: r.To, DryRun: r.DryRun, Done: r.At.Done, Total: r.Total, Scanned: r.At.Scanned,
		Replayed: r.Replayed.Count, Bytes: r.Replayed.Bytes, States: make(map[string]int64),
		NotPermitted: r.NotPermitted, Damaged: r.At.Damaged, NoRoom: r.NoRoom,
	}
	for _, outcome := range retention.Outcomes() {
		if count := r.ByOutcome[outcome]; count > 0 {
			view.States[outcome.String()] = count
		}
	}
	if view.Done && r.Filter.Only == nil {
		view.Gone = max(view.Total-view.Scanned-view.Damaged, 0)
	}
	if !view.Done && !r.DryRun {
		view.Resume = encodeToken(r)
	}
	return view
}

// progressWriter answers with a line of JSON for each step. It leaves none out, so that a caller
// whose broker is lost can resume with no more than a step's messages coming twice.
type progressWriter struct {
	*call
	hasBegun bool
}

func (p *progressWriter) write(view mgmtapi.Replay) {
	if !p.hasBegun {
		p.hasBegun = true
		p.w.Header().Set("Content-Type", "application/x-ndjson")
		p.w.Header().Set("X-Accel-Buffering", "no") // or nginx would hold the lines back
	}
	// A write that fails, because the caller has gone or does not read, ends the request's context.
	writer := http.NewResponseController(p.w)
	_ = writer.SetWriteDeadline(time.Now().Add(time.Minute))
	_ = json.NewEncoder(p.w).Encode(view)
	_ = writer.Flush()
	_ = writer.SetWriteDeadline(time.Time{})
}

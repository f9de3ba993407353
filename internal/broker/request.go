package broker

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/retention"
)

// request is a queue.Request. One of its exported fields is set, and they are how it
// travels between nodes.
type request struct {
	Browse  *queue.Window   `json:",omitempty"`
	Show    *showRequest    `json:",omitempty"`
	Redrive *redriveStep    `json:",omitempty"`
	Remove  *removalRequest `json:",omitempty"`
	Replay  *replayStep     `json:",omitempty"`
	Excess  *excessQuestion `json:",omitempty"`
	// KeptBeyond asks how many of a stream queue's messages, or of another's retained ones, these limits would not keep.
	KeptBeyond *retention.Limits `json:",omitempty"`

	broker   *Broker
	response response
}

type response struct {
	queue.Page
	Shown    *queue.Browsed  `json:",omitempty"`
	Removed  removalResult   `json:",omitzero"`
	Replayed replayResult    `json:",omitzero"`
	Redriven redriveProgress `json:",omitzero"`
	Excess   excess          `json:",omitzero"`
}

func (r *request) Serve(ctx context.Context, s *queue.Server) (err error) {
	switch {
	case r.Browse != nil:
		r.response.Page, err = s.Browse(*r.Browse)
	case r.Show != nil:
		r.response.Shown, err = s.Show(r.Show.ID, r.Show.Truncate)
	case r.Remove != nil:
		r.response.Removed, err = r.broker.remove(ctx, s, r.Remove)
	case r.Replay != nil:
		r.response.Replayed, err = r.broker.replay(ctx, s, r.Replay)
	case r.Redrive != nil:
		r.response.Redriven, err = r.broker.redrive(ctx, s, r.Redrive)
	case r.KeptBeyond != nil:
		r.response.Excess = countKeptExcess(ctx, s, *r.KeptBeyond)
	case r.Excess != nil:
		r.response.Excess = r.broker.countExcess(ctx, s, r.Excess)
	default:
		err = errors.New("unknown request")
	}
	return err
}

func (r *request) Encode() json.RawMessage {
	encoded, _ := json.Marshal(r) // all of its types always encode
	return encoded
}

func (r *request) Decode(encoded json.RawMessage) error { return json.Unmarshal(encoded, &r.response) }

// ask has a request served wherever the queue is.
func (b *Broker) ask(ctx context.Context, q *queue.Queue, r request) (response, error) {
	r.broker = b
	err := q.Backend().Request(ctx, &r)
	if err == nil {
		return r.response, nil
	}
	explained, ok := errors.AsType[*amqp.Error](q.Explain(err))
	if !ok {
		explained = amqp.Errorf(amqp.InternalError, "%s: %v", q.Definition(), err)
	}
	return response{}, explained
}

package remote

import (
	"context"
	"encoding/json"
)

// Run has the queue's server run an errand, which means nothing to this package:
// see Served.Run. Only the search for the server is limited by the client's
// patience. If that server is lost, the next one runs the errand again.
func (p *Proxy) Run(ctx context.Context, errand json.RawMessage) (json.RawMessage, error) {
	var got result
	err := p.persist(ctx, func(_ context.Context, h callRef) (err error) {
		got, err = h.exchange(ctx, request{Op: opErrand, Queue: p.queue, Errand: errand})
		return err
	})
	return got.Report, err
}

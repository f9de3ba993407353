package queue

import (
	"context"

	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Excess is lazyqueue.Queue.Excess, for settings that the queue does not have yet.
func (s *Server) Excess(ctx context.Context, settings policy.Settings, see func(*lazyqueue.Delivery, lazyqueue.Reason)) (int64, error) {
	return s.core.Excess(ctx, coreSettings(settings), see)
}

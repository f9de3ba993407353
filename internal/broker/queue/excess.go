package queue

import (
	"context"

	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Excess is lazyqueue.Queue.Excess, for settings that the queue does not have yet.
func (s *Server) Excess(ctx context.Context, settings policy.Settings, see func(*lazyqueue.Delivery, lazyqueue.Reason)) (int64, error) {
	return s.core.Excess(ctx, coreSettings(settings), see)
}

// StreamExcess is lazyqueue.Queue.StreamExcess.
func (s *Server) StreamExcess(ctx context.Context, limits retention.Limits) (int64, error) {
	return s.core.StreamExcess(ctx, limits)
}

// RetainedExcess returns how many retained messages the queue would forget under other limits.
func (s *Server) RetainedExcess(ctx context.Context, limits retention.Limits) (int64, error) {
	return store.RetainedBeyond(ctx, s.core.Streams(), limits)
}

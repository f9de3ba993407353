package cluster

import (
	"context"
	"time"

	"github.com/stowmq/stowmq/internal/await"
)

// The waits in this file all end with their context, and then return its error.

const pollInterval = 10 * time.Millisecond

func poll(ctx context.Context, condition func() bool) error {
	for !condition() {
		if !await.Sleep(ctx, pollInterval) {
			return ctx.Err()
		}
	}
	return nil
}

// wait turns a group's callback into a result.
func wait(ctx context.Context, begin func(done func(error))) error {
	result := make(chan error, 1)
	begin(func(err error) { result <- err })
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

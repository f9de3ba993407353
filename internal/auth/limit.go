package auth

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"
)

// The limits of a back end that asks another server, unless the configuration has others.
const (
	DefaultTimeout     = 5 * time.Second
	DefaultConcurrency = 32
)

// Limits bound the calls to one server. Each has its own, so that a slow one uses up nothing that others need.
type Limits struct {
	timeout time.Duration
	slots   *semaphore.Weighted
}

// NewLimits lets so many calls run at once. The timeout includes the wait for a turn.
func NewLimits(timeout time.Duration, concurrency int) Limits {
	return Limits{timeout, semaphore.NewWeighted(int64(concurrency))}
}

// Do runs a call, which must return when its context ends.
func (l Limits) Do(ctx context.Context, call func(context.Context) error) error {
	deadline := time.Now().Add(l.timeout)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	err := l.slots.Acquire(ctx, 1)
	if err == nil {
		defer l.slots.Release(1)
		err = call(ctx)
	}
	if err != nil && !IsDenial(err) && !time.Now().Before(deadline) {
		return fmt.Errorf("no answer within %v: %w", l.timeout, err)
	}
	return err
}

// LimitWebLogins returns a back end that fails at once for a request over HTTP while so many wait for it.
func LimitWebLogins(behind Backend, most int) Backend {
	return webLimited{behind, semaphore.NewWeighted(int64(most))}
}

// ErrCrowded is the failure of a call that has not been let wait.
var ErrCrowded = errors.New("too many HTTP requests are waiting for an answer")

type webLimited struct {
	Backend
	slots *semaphore.Weighted
}

func (b webLimited) Login(ctx context.Context, c Credentials) (Principal, error) {
	if c.Way == WayHTTP {
		if !b.slots.TryAcquire(1) {
			return Principal{}, ErrCrowded
		}
		defer b.slots.Release(1)
	}
	return b.Backend.Login(ctx, c)
}

func (b webLimited) Check(ctx context.Context, p *Principal, r Request) error {
	if p.Way == WayHTTP && !p.IsDelegate {
		if !b.slots.TryAcquire(1) {
			return ErrCrowded
		}
		defer b.slots.Release(1)
	}
	return b.Backend.Check(ctx, p, r)
}

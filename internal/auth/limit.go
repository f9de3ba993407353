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

// LimitWebLogins returns a back end that refuses a login over HTTP at once while so many are under way.
func LimitWebLogins(behind Backend, most int) Backend {
	return webLimited{behind, semaphore.NewWeighted(int64(most))}
}

type webLimited struct {
	Backend
	slots *semaphore.Weighted
}

func (b webLimited) Login(ctx context.Context, c Credentials) (Principal, error) {
	if c.Way == WayHTTP {
		if !b.slots.TryAcquire(1) {
			return Principal{}, errors.New("too many logins over HTTP are waiting for an answer")
		}
		defer b.slots.Release(1)
	}
	return b.Backend.Login(ctx, c)
}

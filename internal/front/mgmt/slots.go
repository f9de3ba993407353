package mgmt

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"
)

// This file limits how many expensive requests are at work at once.

// cost says whether a request has to wait for a slot, and in which pool.
type cost uint8

const (
	cheap cost = iota
	costly
	// lengthy requests may run for hours, so they wait only for each other.
	lengthy
)

const (
	// maxCostly is how many requests of one pool may be at work whose time or
	// memory grows with the broker's contents.
	maxCostly = 4
	// maxSlotWait is how long a further one waits for a slot.
	maxSlotWait = 30 * time.Second
)

// pools has the slots of each cost but cheap.
type pools map[cost]*semaphore.Weighted

func newPools() pools {
	return pools{costly: semaphore.NewWeighted(maxCostly), lengthy: semaphore.NewWeighted(maxCostly)}
}

func (c *call) slots() pools {
	switch {
	case c.isOperator:
		return c.operatorSlots
	case c.user == nil:
		return c.scraperSlots
	}
	return c.userSlots
}

func awaitSlot(ctx context.Context, slots *semaphore.Weighted) error {
	ctx, cancel := context.WithTimeout(ctx, maxSlotWait)
	defer cancel()
	if slots.Acquire(ctx, 1) != nil {
		return unavailable("Too many costly requests are in progress")
	}
	return nil
}

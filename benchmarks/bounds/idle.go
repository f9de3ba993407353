//go:build linux

package main

import "time"

// idleAfter is how long a broker is left alone before it counts as idle.
const idleAfter = 3 * time.Second

func (t *trial) idleMemory(what string, most int64) error {
	if err := t.sleep(idleAfter); err != nil {
		return err
	}
	t.bytesAtMost(what, t.memory.Load(), most)
	return nil
}

// awaitSweep lets the broker finish collecting the garbage of a burst, which for a large heap
// takes seconds. It waits for a quiet second, but for no more than half a minute.
func (t *trial) awaitSweep() error {
	if err := t.sleep(idleAfter); err != nil {
		return err
	}
	for range 30 {
		cores, err := t.coresDuring(time.Second)
		if err != nil || cores[0] < mostRestingCores {
			return err
		}
	}
	return nil
}

// rest is a step that does nothing.
func (t *trial) rest() error { return t.sleep(50 * time.Millisecond) }

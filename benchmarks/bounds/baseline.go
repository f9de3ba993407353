//go:build linux

package main

import (
	"errors"
	"fmt"
)

// timesBaseline adds a rate whose target is a multiple of the baseline binary's.
// measure finds that one, with a broker of its own, once this trial's has ended.
func (t *trial) timesBaseline(what string, measured, least float64, measure func(*trial) (float64, error)) error {
	if t.options.baseline == "" {
		return errors.New("its target is a ratio, so it needs --baseline")
	}
	t.hangUp()
	t.kill()
	o := t.options
	o.binary = o.baseline
	var baseline float64
	err := o.try(t.ctx, scenario{name: t.scenario + "-baseline", run: func(t *trial) (err error) {
		baseline, err = measure(t)
		return err
	}}, t.table)
	if err != nil {
		return fmt.Errorf("the baseline: %w", err)
	}
	ratio := measured / baseline
	t.add(what, fmt.Sprintf("%s, %.1f× the baseline's %s", formatRate(measured), ratio, formatRate(baseline)),
		fmt.Sprintf("≥ %v×", least), ratio >= least)
	return nil
}

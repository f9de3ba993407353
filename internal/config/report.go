package config

import (
	"errors"
	"fmt"
	"slices"
)

// maxReported bounds the warnings, and the errors, of one load.
const maxReported = 200

// report collects all that is wrong, so that one attempt shows every mistake.
// Messages name a setting's origin and key, never its value.
type report struct {
	warnings []string
	errs     []error
}

func (r *report) warn(s Setting, message string) { r.note(s.describe(message)) }

func (r *report) note(text string) {
	if len(r.warnings) < maxReported && !slices.Contains(r.warnings, text) {
		r.warnings = append(r.warnings, text)
	}
}

func (r *report) fail(s Setting, message string) {
	if len(r.errs) < maxReported {
		r.errs = append(r.errs, errors.New(s.describe(message)))
	}
}

// check reports err, if there is one, and says whether there was none.
func (r *report) check(s Setting, err error) bool {
	if err != nil {
		r.fail(s, err.Error())
	}
	return err == nil
}

// refuse stops the start over a security setting that cannot be honoured.
func (r *report) refuse(s Setting, reason string) {
	r.fail(s, "cannot honour this security setting: "+reason)
}

func (s Setting) describe(message string) string {
	if s.Key == "" {
		return fmt.Sprintf("%s: %s", s.Origin, message)
	}
	return fmt.Sprintf("%s: %s: %s", s.Origin, s.Key, message)
}

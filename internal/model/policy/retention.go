package policy

import (
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/retention"
)

const (
	retentionAgeKey   = "retention-age"
	retentionBytesKey = "retention-bytes"
)

func age(v amqp.Value) error {
	text, ok := v.Text()
	if !ok {
		return errNotText
	}
	_, err := retention.ParseAge(text)
	return err
}

// magnitude returns the number by which two values of a limit compare: that of an age is in milliseconds.
func magnitude(v amqp.Value) int64 {
	if n, ok := v.Int(); ok {
		return n
	}
	text, _ := v.Text()
	if age, err := retention.ParseAge(text); err == nil {
		return age.Milliseconds()
	}
	return Unset
}

// retentionLimits passes over an invalid value, which the first release may have stored.
func retentionLimits(t amqp.Table) (limits retention.Limits) {
	age, _ := text(t, retentionAgeKey)
	limits.Age, _ = retention.ParseAge(age)
	limits.Bytes = max(intOr(t, retentionBytesKey, 0), 0)
	return limits
}

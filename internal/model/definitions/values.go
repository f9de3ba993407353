package definitions

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// The types here read a value in each of the spellings that RabbitMQ's releases
// and people's templates have used, and write it in today's.

// Tags is a list of tags. It also reads a comma-separated string.
type Tags []string

// MarshalJSON writes no tags as [].
func (t Tags) MarshalJSON() ([]byte, error) { return json.Marshal(append([]string{}, t...)) }

// UnmarshalJSON implements json.Unmarshaler.
func (t *Tags) UnmarshalJSON(data []byte) error {
	var list []string
	var joined string
	if json.Unmarshal(data, &joined) == nil {
		list = strings.Split(joined, ",")
	} else if json.Unmarshal(data, &list) != nil {
		return errors.New("tags must be a list of strings or a comma-separated string")
	}
	*t = nil
	for _, tag := range list {
		tag = strings.TrimSpace(tag)
		if tag != "" {
			*t = append(*t, tag)
		}
	}
	return nil
}

// Bool is a boolean that may be in quotes. Null leaves it as it is.
type Bool bool

// UnmarshalJSON implements json.Unmarshaler.
func (b *Bool) UnmarshalJSON(data []byte) error {
	switch string(data) {
	case `true`, `"true"`:
		*b = true
	case `false`, `"false"`:
		*b = false
	case `null`:
	default:
		return errors.New("durable, auto_delete, internal and protected_from_deletion must be true or false")
	}
	return nil
}

// Int is a whole number that may be in quotes. Null leaves it as it is.
type Int int64

// UnmarshalJSON implements json.Unmarshaler.
func (n *Int) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	parsed, err := strconv.ParseInt(strings.Trim(string(data), `"`), 10, 64)
	if err != nil {
		return errors.New("priorities and limits must be whole numbers")
	}
	*n = Int(parsed)
	return nil
}

// Limits are the limits of a user or a vhost, by name.
type Limits map[string]Int

// UnmarshalJSON also takes [] as no limits. A null limit is left out, since 0
// would lock everybody out.
func (l *Limits) UnmarshalJSON(data []byte) error {
	var none []struct{}
	if json.Unmarshal(data, &none) == nil && len(none) == 0 {
		return nil
	}
	var values map[string]*Int
	if json.Unmarshal(data, &values) != nil {
		return errors.New("limits must be an object of whole numbers")
	}
	*l = make(Limits, len(values))
	for name, value := range values {
		if value != nil {
			(*l)[name] = *value
		}
	}
	return nil
}

func (l Limits) names() []string { return slices.Sorted(maps.Keys(l)) }

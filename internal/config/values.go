package config

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/stowmq/stowmq/internal/auth/pattern"
)

// The parsers here say what they expected and never repeat what they got.

// maxNameBytes is the most that an AMQP short string holds.
const maxNameBytes = 255

var (
	// sizePattern keeps out the commas that humanize would drop: 1,5GB is not 15GB.
	sizePattern        = regexp.MustCompile(`^(\d+|\d+(\.\d+)? ?(?i:[kmgtp]i?b?)|\d+ ?B)$`)
	decimalPattern     = regexp.MustCompile(`^\d*\.?\d+$`)
	decimalUnitPattern = regexp.MustCompile(`(?i)([kmg])b$`)
	// longUnitPattern finds the days, weeks and fortnights in a duration.
	longUnitPattern = regexp.MustCompile(`[\d.]+[dwf]`)

	boolean = choice(map[string]bool{"true": true, "false": false})
)

func anyText(value string) (string, error) { return value, nil }

func text(value string) (string, error) {
	if value == "" {
		return "", errors.New("the value is empty")
	}
	return value, nil
}

func name(value string) (string, error) {
	if len(value) > maxNameBytes || !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl) {
		return "", fmt.Errorf("expected a name of at most %d bytes of UTF-8, without control characters", maxNameBytes)
	}
	return text(value)
}

// words accepts names with commas between.
func words(value string) ([]string, error) {
	var list []string
	for item := range strings.SplitSeq(value, ",") {
		w, err := name(strings.TrimSpace(item))
		if err != nil {
			return nil, errors.New("expected names with commas between")
		}
		list = append(list, w)
	}
	return list, nil
}

func expression(value string) (string, error) {
	if _, err := pattern.Compile(value); err != nil {
		return "", errors.New("expected a regular expression")
	}
	return value, nil
}

// choice accepts the keys of options, in any case.
func choice[T any](options map[string]T) func(string) (T, error) {
	return func(value string) (none T, err error) {
		for word, option := range options {
			if strings.EqualFold(word, value) {
				return option, nil
			}
		}
		return none, fmt.Errorf("expected one of %s", strings.Join(slices.Sorted(maps.Keys(options)), ", "))
	}
}

func oneOf[T ~string](words ...T) func(string) (T, error) {
	options := map[string]T{}
	for _, word := range words {
		options[string(word)] = word
	}
	return choice(options)
}

func integer(least, most int) func(string) (int, error) {
	return func(value string) (int, error) {
		n, err := strconv.Atoi(value)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("expected a whole number from %d to %d", least, most)
		}
		return n, nil
	}
}

// orUnlimited reads RabbitMQ's words for "no limit" as 0.
func orUnlimited[T any](parse func(string) (T, error)) func(string) (T, error) {
	return func(value string) (T, error) {
		if value == "infinity" || value == "undefined" {
			value = "0"
		}
		return parse(value)
	}
}

// duration accepts a bare number of units, as RabbitMQ does, or a form like 30m.
func duration(unit, least, most time.Duration) func(string) (time.Duration, error) {
	suffix := strings.TrimPrefix(unit.String(), "1")
	return func(value string) (time.Duration, error) {
		if _, err := strconv.ParseUint(value, 10, 64); err == nil {
			value += suffix
		}
		d, err := time.ParseDuration(longUnitPattern.ReplaceAllStringFunc(value, inHours))
		if err != nil || d < least || d > most || d%unit != 0 {
			return 0, fmt.Errorf("expected a whole number of %s, or a duration such as 90s, from %v to %v", suffix, least, most)
		}
		return d, nil
	}
}

// inHours rewrites days, weeks or fortnights, which package time does not know.
func inHours(amount string) string {
	last := len(amount) - 1
	n, err := strconv.ParseFloat(amount[:last], 64)
	if err != nil {
		return amount
	}
	days := map[byte]float64{'d': 1, 'w': 7, 'f': 14}[amount[last]]
	return strconv.FormatFloat(n*days*24, 'f', -1, 64) + "h"
}

// size accepts bytes with RabbitMQ's units: MB and M are decimal, MiB and Mi binary.
func size(least, most int64) func(string) (int64, error) {
	return func(value string) (int64, error) {
		n, err := humanize.ParseBytes(value)
		if err != nil || !sizePattern.MatchString(value) || n < uint64(least) || n > uint64(most) {
			return 0, fmt.Errorf("expected a size such as 1048576, 50MB or 2GiB, from %s to %s",
				humanize.IBytes(uint64(least)), humanize.IBytes(uint64(most)))
		}
		return int64(n), nil
	}
}

// fraction accepts 0.6 or 60%.
func fraction(least, most float64) func(string) (float64, error) {
	return func(value string) (float64, error) {
		number, isPercent := strings.CutSuffix(value, "%")
		f, err := strconv.ParseFloat(number, 64)
		if isPercent {
			f /= 100
		}
		if err != nil || !decimalPattern.MatchString(number) || f < least || f > most {
			return 0, fmt.Errorf("expected a fraction of the total memory such as 0.6 or 60%%, from %v to %v", least, most)
		}
		return f, nil
	}
}

// orNone reads none as the zero value.
func orNone[T any](parse func(string) (T, error)) func(string) (T, error) {
	return func(value string) (none T, err error) {
		if value == "none" {
			return none, nil
		}
		return parse(value)
	}
}

// spaced accepts words with spaces between.
func spaced(value string) ([]string, error) {
	_, err := text(strings.TrimSpace(value))
	return strings.Fields(value), err
}

// encryptedPrefix marks a value that only RabbitMQ can read.
const encryptedPrefix = "encrypted:"

func password(value string) (string, error) {
	if strings.HasPrefix(value, encryptedPrefix) {
		return "", errors.New("encrypted values cannot be read; use $(</path/to/file) or RABBITMQ_DEFAULT_PASS")
	}
	return text(value)
}

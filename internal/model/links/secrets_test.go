package links

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWithoutSecrets(t *testing.T) {
	for value, want := range map[string]string{
		`{"src-uri":"amqp://u:secret@a/v","src-queue":"q"}`:        `{"src-uri":"amqp://a/v","src-queue":"q"}`,
		`{"uri":["amqps://a?password=secret","amqp://u:secret@"]}`: `{"uri":["amqps://a","amqp://"]}`,
		`[{"upstream":"u","uri":"amqp://u:secret@a"}]`:             `[{"upstream":"u","uri":"amqp://a"}]`,
		`{"uri":["amqp://u:sec/ret@a","u:secret@a"]}`:              `{"uri":["(hidden)","(hidden)"]}`,
		`{"src-url":"amqp://u:secret@a","expires":60000}`:          `{"src-url":"amqp://a","expires":60000}`,
		`"amqp://u:secret@a"`:                                      `"amqp://a"`,
	} {
		assert.JSONEq(t, want, string(WithoutSecrets([]byte(value))), value)
	}
}

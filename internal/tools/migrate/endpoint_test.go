package migrate

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAddressesAreWorkedOut(t *testing.T) {
	for e, want := range map[Endpoint]string{
		{URL: "amqp://r"}:                                      "amqp://guest:guest@r http://guest:guest@r:15672 ",
		{URL: " AMQP://u:p@r:5672/\n"}:                         "amqp://u:p@r:5672 http://u:p@r:15672 ",
		{URL: "amqps://u@[::1]/%2f", Password: "a/b"}:          "amqps://u:a%2Fb@[::1] https://u:a%2Fb@[::1]:15671 /",
		{URL: "amqp://u:p@r:1/shop", HTTP: "https://m/q/api/"}: "amqp://u:p@r:1 https://u:p@m/q shop",
		{URL: "http://u:p@r:15672/#/queues", Password: "x"}:    "<nil> http://u:p@r:15672 ",
		{URL: "http://u:p@r", AMQP: "amqp://v@r:2"}:            "amqp://v:@r:2 http://u:p@r ",
	} {
		a, err := e.resolve("--from")
		require.NoError(t, err, e.URL)
		assert.Equal(t, want, fmt.Sprintf("%v %v %s", a.amqp, a.http, a.vhost))
	}
}

func TestABadURLIsNotRepeated(t *testing.T) {
	for e, want := range map[Endpoint]string{
		{URL: "u:secret@r"}:                              "must start with",
		{URL: "amqp://u:secret/x@r"}:                     "percent-encode",
		{URL: "amqp://u:123#secret@r"}:                   "percent-encode",
		{URL: "amqp://u:secret%@r"}:                      "percent-encode",
		{URL: "amqp://u:secret@"}:                        "SCHEME://",
		{URL: "amqp://u:secret@r:1234"}:                  "--from-http",
		{URL: "http://u:secret@r", HTTP: "http://r"}:     "both give",
		{URL: "http://r", AMQP: "https://u:secret@r:12"}: "--from-amqp must start with amqp://",
	} {
		_, err := e.resolve("--from")
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "secret")
	}
}

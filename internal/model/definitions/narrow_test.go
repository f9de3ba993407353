package definitions

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stowmq/stowmq/internal/model/policy"
)

// Each case has a policy "p" above a policy "rest" that matches everything.
func TestAnExportOfRabbitMQReachesWhatItReachedThere(t *testing.T) {
	const rabbit, limited = `"rabbit_version":"4.2.5",`, `{"delivery-limit":5,"message-ttl":3000}`
	for name, test := range map[string]struct {
		header, applyTo, definition string
		classic, quorum, exchange   string
		warning                     string
	}{
		"queues":        {rabbit, "queues", limited, "rest", "p", "rest", "is narrowed to quorum_queues"},
		"all":           {rabbit, "all", limited, "rest", "p", "p-exchanges", "goes on applying to exchanges"},
		"no apply-to":   {rabbit, "", limited, "rest", "p", "p-exchanges", "is narrowed to quorum_queues"},
		"classic":       {rabbit, "classic_queues", limited, "rest", "rest", "rest", "is skipped"},
		"neither type":  {rabbit, "all", `{"dead-letter-strategy":"at-least-once","ha-mode":"all"}`, "rest", "rest", "p", "is narrowed to exchanges"},
		"3.13 locator":  {`"rabbitmq_version":"3.13.7",`, "queues", `{"queue-leader-locator":"balanced","max-length":1}`, "rest", "p", "rest", "queue-leader-locator"},
		"4.2 locator":   {rabbit, "queues", `{"queue-leader-locator":"balanced","max-length":1}`, "p", "p", "rest", "not in effect"},
		"3.9":           {`"rabbit_version":"3.9.13",`, "queues", limited, "p", "rest", "rest", "is narrowed to classic_queues"},
		"by hand":       {"", "queues", limited, "p", "p", "rest", "applies to classic queues"},
		"our export":    {rabbit + `"product_name":"StowMQ",`, "queues", limited, "p", "p", "rest", "applies to classic queues"},
		"stream's keys": {"", "all", `{"max-age":"7D","max-length-bytes":10000}`, "rest", "rest", "p", "does not apply to classic queues at all"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBroker(t)
			document := fmt.Sprintf(`{%s"policies":[{"name":"p","pattern":".*","priority":1,"apply-to":%q,"definition":%s},
				{"name":"rest","pattern":".*","definition":{"alternate-exchange":"spare"}}]}`, test.header, test.applyTo, test.definition)
			report := mustImport(t, b, document, Options{})
			policies := b.State().PolicySet("/", nil)
			assert.Equal(t, test.classic, policies.Applied(policy.Classic, "q").Policy)
			assert.Equal(t, test.quorum, policies.Applied(policy.Quorum, "q").Policy)
			assert.Equal(t, test.exchange, policies.Applied(policy.Exchange, "x").Policy)
			assert.Contains(t, strings.Join(report.Warnings, "\n"), test.warning)
			assert.Empty(t, mustImport(t, b, document, Options{}).Changes, "a second import")
		})
	}
}

func TestOperatorPoliciesAreNarrowedToo(t *testing.T) {
	b := newBroker(t)
	mustImport(t, b, `{"rabbit_version":"4.2.5","parameters":[{"component":"operator_policy","vhost":"/","name":"cap",
		"value":{"pattern":".*","apply-to":"queues","definition":{"delivery-limit":5,"max-length":1}}}]}`, Options{})
	policies := b.State().PolicySet("/", nil)
	assert.Empty(t, policies.Applied(policy.Classic, "q").Operator)
	assert.Equal(t, "cap", policies.Applied(policy.Quorum, "q").Operator)
}

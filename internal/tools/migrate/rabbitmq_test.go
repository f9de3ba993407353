package migrate

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/model/topology"
)

// TestDifferencesByRelease compares a queue of RabbitMQ with what importing its export makes of it.
func TestDifferencesByRelease(t *testing.T) {
	const (
		quorum      = `"x-queue-type":"quorum"`
		deadLetters = `,"x-dead-letter-exchange":"","x-dead-letter-routing-key":"dead"`
		atBack      = "Differs: a requeued message returns to its place"
		gainsTwo    = "Differs: the priorities that it tells apart go from none to two"
		loses30     = "Differs: the priorities that it tells apart go from 0 to 31 to two"
	)
	policyOf := func(name, definition string) string {
		return `{"vhost":"/","name":"` + name + `","pattern":"^q$","apply-to":"queues","definition":{` + definition + `}}`
	}
	operator := func(name, pattern, definition string) string {
		return `{"vhost":"/","component":"operator_policy","name":"` + name + `","value":{"pattern":"` + pattern + `","apply-to":"queues","definition":{` + definition + `}}}`
	}
	for name, c := range map[string]struct {
		release, args, policies, operators string
		// named is the policy that the queue says it has.
		named  string
		plugin bool
		want   []string
	}{
		"a plain classic queue":                  {release: "4.2.5"},
		"a plain quorum queue":                   {release: "4.2.5", args: quorum},
		"no limit":                               {release: "4.2.5", args: quorum + `,"x-delivery-limit":-1`, want: []string{atBack}},
		"a policy that classic queues pass over": {release: "4.2.5", policies: policyOf("p", `"delivery-limit":5,"message-ttl":3000`)},
		"no limit and a policy's": {
			release: "4.2.5", args: quorum + `,"x-delivery-limit":-1`, policies: policyOf("p", `"delivery-limit":3`), named: "p",
		},
		"3.x gains a limit": {
			release: "3.13.7", args: quorum, want: []string{"Worse: it gains a quorum queue's default delivery limit of 20", atBack, gainsTwo},
		},
		"3.x gains a limit and dead-letters": {
			release: "3.13.7", args: quorum + deadLetters, want: []string{"Differs: it gains a quorum queue's default", atBack, gainsTwo},
		},
		"3.x lets a policy extend expiry": {
			release: "3.12.14", args: quorum + `,"x-delivery-limit":5,"x-expires":1000`, policies: policyOf("p", `"expires":60000`), named: "p",
			want: []string{`Worse: expires goes from 1m0s to 1s (its argument says 1000, and policy "p" says 60000)`, gainsTwo},
		},
		"3.9 has no expiry": {
			release: "3.9.29", args: quorum + `,"x-delivery-limit":5,"x-message-ttl":1000`,
			want: []string{"Worse: message-ttl goes from none", "Differs: a message's own expiration", gainsTwo},
		},
		"3.9 ignores a classic queue's limit": {
			release: "3.9.29", policies: policyOf("p", `"delivery-limit":5`), named: "p", want: []string{"Worse: delivery-limit goes from none"},
		},
		"4.3 counts no nacks":        {release: "4.3.5", args: quorum, want: []string{"Worse: basic.nack counts", loses30}},
		"4.3 has no classic timeout": {release: "4.3.0", want: []string{"Differs: a consumer that holds a message"}},
		"4.3 does not let waits grow": {
			release: "4.3.5", args: quorum + deadLetters + `,"x-delayed-retry-type":"all","x-delayed-retry-min":1000`,
			want: []string{"Differs: basic.nack counts", "Differs: delayed-retry-min goes from a wait of 1s after a requeue to a wait of 1s after a requeue that grows", loses30},
		},
		"a policy's reject-publish": {
			release: "4.2.5", args: quorum + `,"x-max-length":5,"x-overflow":"drop-head"`, policies: policyOf("p", `"overflow":"reject-publish"`), named: "p",
		},
		"an overflow mode that quorum queues lack": {
			release: "4.2.5", args: quorum + `,"x-max-length":5,"x-overflow":"reject-publish-dlx"`, want: []string{"Differs: overflow goes from drop-head"},
		},
		"at-least-once without reject-publish": {
			release: "4.2.5", args: quorum + deadLetters + `,"x-dead-letter-strategy":"at-least-once"`, want: []string{"Differs: dead-letter-strategy goes from at-most-once"},
		},
		"the plugin":     {release: "4.2.5", args: `"x-message-deduplication":true`, plugin: true, want: []string{"Differs: a duplicate is dropped for 10m0s"}},
		"not the plugin": {release: "4.2.5", args: `"x-message-deduplication":true`, want: []string{"Worse: message-deduplication goes from off"}},
		"a tie that went the other way": {
			release: "4.2.5", policies: policyOf("a", `"max-length":1`) + "," + policyOf("b", `"max-length":9`), named: "b",
			want: []string{`Worse: max-length goes from 9 (policy "b") to 1 (policy "a")`},
		},
		"a tie that may have": {
			release: "4.2.5", operators: operator("a", "q", `"max-length":1`) + "," + operator("b", "q", `"max-length":9`),
			want: []string{`Worse: max-length goes from 9 (operator policy "b") to 1`},
		},
		"a policy that is not exported": {release: "4.2.5", named: "new", want: []string{"Worse: its settings cannot be told"}},
		"a pattern that cannot be read": {release: "4.2.5", operators: operator("a", "(", `"max-length":1`), want: []string{"Worse: its settings cannot be told"}},
		"a later release":               {release: "5.0.0", want: []string{"Worse: its settings cannot be told", "Differs: a consumer that holds"}},
	} {
		t.Run(name, func(t *testing.T) {
			export := []byte(`{"rabbit_version":"` + c.release + `","vhosts":[{"name":"/"}],"policies":[` + c.policies + `],"parameters":[` + c.operators + `],
				"queues":[{"vhost":"/","name":"q","durable":true,"arguments":{` + c.args + `}},{"vhost":"/","name":"dead","durable":true}]}`)
			var doc document
			var w wiring
			var listed struct{ Queues []queue }
			require.NoError(t, cmp.Or(json.Unmarshal(export, &doc), json.Unmarshal(export, &w), json.Unmarshal(export, &listed)))
			var exchangeTypes []named
			if c.plugin {
				exchangeTypes = []named{{dedupPlugin}}
			}
			rabbit, err := newRabbitMQ(c.release, exchangeTypes)
			require.NoError(t, err)
			source := newLayout(rabbit, &w, []string{"/"})
			listed.Queues[0].Policy = c.named
			for _, q := range listed.Queues {
				q.Type = "classic"
				if kind, ok := q.Arguments.Get("x-queue-type"); ok {
					q.Type = kind.String()
				}
				source.queues[q.object()] = source.describe(&q)
			}
			target := &sandbox{topology.NewState()}
			require.NoError(t, target.load(doc))

			found := newComparison(source, target.layout([]string{"/"})).ofQueue(queueObject("/", "q"))
			require.Len(t, found, len(c.want))
			for i, d := range found {
				require.Contains(t, d.label()+": "+d.text, c.want[i])
				require.NotEmpty(t, d.remedy)
			}
		})
	}
}

func TestAQueueThatDoesNotAnswerInTimeIsStillListed(t *testing.T) {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := `[{"name":"quick","messages":3}]`
		if !strings.Contains(r.URL.RawQuery, "enable_queue_totals=true") {
			answer = `[{"name":"slow"},{"name":"quick"}]`
		}
		_, _ = w.Write([]byte(answer))
	}))
	defer api.Close()
	source, err := remotePeer("--from", Endpoint{URL: api.URL})
	require.NoError(t, err)
	queues, err := source.listQueues(t.Context(), []string{"/"})
	require.NoError(t, err)
	require.Equal(t, []queue{{Name: "quick", Type: "classic", Messages: 3}, {Name: "slow", Type: "classic", State: stateDown}}, queues)
}

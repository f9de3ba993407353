//go:build parity

package parity

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

// linkObjects has, of shovels and of federation links, some that run and some whose login is refused.
const linkObjects = `
PUT vhosts/$V {}
PUT vhosts/$EMPTY {}
PUT exchanges/$EMPTY/federated {"type":"topic","durable":true}
PUT exchanges/$V/federated {"type":"topic","durable":true}
PUT queues/$V/federated {"durable":true}
PUT parameters/shovel/$V/queues {"value":{"src-uri":"amqp:///$V","src-queue":"in","dest-uri":"amqp:///$V","dest-queue":"out"}}
PUT parameters/shovel/$V/protected {"value":{"src-uri":"amqp:///$V","src-queue":"in","dest-uri":"amqp:///$V","dest-queue":"out","internal":true}}
PUT parameters/shovel/$V/routed {"value":{"src-uri":"amqp:///$V","src-exchange":"amq.topic","src-exchange-key":"#","dest-uri":"amqp:///$V","dest-exchange":"amq.direct","dest-exchange-key":"k","src-delete-after":5}}
PUT parameters/shovel/$V/refused {"value":{"src-uri":"amqp://nobody:wrong@$ADDRESS","src-queue":"in","dest-uri":"amqp:///$V","reconnect-delay":600}}
PUT parameters/federation-upstream/$V/near {"value":{"uri":"amqp:///$EMPTY"}}
PUT parameters/federation-upstream/$V/refused {"value":{"uri":"amqp://nobody:wrong@$ADDRESS","reconnect-delay":600}}
PUT policies/$V/federated {"pattern":"^federated$","definition":{"federation-upstream-set":"all"}}
`

const linkReads = `
GET shovels
GET shovels/$V
= GET shovels/$V?sort=name&columns=name,vhost,type,state,src_uri,src_protocol,src_queue,src_exchange,src_exchange_key,dest_uri,dest_queue,dest_exchange,dest_exchange_key,remaining,remaining_unacked,forwarded,pending,blocked_status
GET shovels/$EMPTY
GET shovels/missing
= GET shovels/vhost/$V/queues
GET shovels/vhost/$V/missing
GET shovels/vhost/missing/queues
GET federation-links
GET federation-links/$V
= GET federation-links/$V?sort=upstream&columns=vhost,upstream,status
= GET federation-links/$V?sort=type&columns=type,queue,upstream_queue,exchange,upstream_exchange
GET federation-links/$EMPTY
GET federation-links/missing
GET federation-links/state/down
GET federation-links/$V/state/down
`

const linkChanges = `
DELETE federation-links/vhost/$V/$LINK/$NODE/restart
DELETE federation-links/vhost/$V/missing/$NODE/restart
DELETE federation-links/vhost/missing/$LINK/$NODE/restart
DELETE shovels/vhost/$V/missing/restart
DELETE shovels/vhost/$V/missing
DELETE shovels/vhost/missing/queues
DELETE shovels/vhost/$V/protected
DELETE shovels/vhost/$V/refused
DELETE shovels/vhost/$V/routed/restart
`

// linkListings and linkActions are read as ctlSteps are.
const (
	linkListings = `
shape shovel_status
shape federation_status
shape federation_status --only-down
`
	linkActions = `
text  restart_federation_link $LINK
text  restart_federation_link absent
text  restart_shovel -p $VHOST absent
text  delete_shovel -p $VHOST absent
text  delete_shovel -p $VHOST protected
text  delete_shovel -p $VHOST protected --force
json  delete_shovel -p $VHOST queues
text  restart_shovel -p $VHOST routed
`
)

var acceptedOfLinks = []accepted{
	{"A link has no connection or channel at this broker", []string{
		"GET federation-links{,/$V}: $[].local_connection is missing",
		"GET federation-links{,/$V}: $[].local_channel.* is missing",
	}},
	{"An error is a sentence, not an Erlang term", []string{"federation_status{, --only-down} (JSON): $[].error is string, not array*"}},
	{"A refusal is JSON, and gives its reason", []string{
		"DELETE shovels/vhost/$V/protected: content type is application/json, not text/plain",
		"DELETE shovels/vhost/$V/protected: $ is object, not text",
	}},
	{"A success says so in JSON", []string{"delete_shovel * (JSON): output is text, not empty"}},
}

func TestLinks(t *testing.T) {
	metricsAddr := proc.FixedAddrs(t, 1)[0]
	p := startEmptyPair(t, proc.Options{Args: []string{"--metrics-addr", metricsAddr}})
	vhost = fmt.Sprint(prefix, "-", time.Now().UnixMilli())
	d := expectDifferences(t, acceptedOfLinks)
	rabbit, stow := p.commandLines(t)
	listings := func(when string) { d.compareCommands(when, linkListings, rabbit, stow, nil) }
	listings("with no links, ")

	rabbit.variables, stow.variables = p.rabbit.startLinks(t), p.stow.startLinks(t)
	c := httpComparison{d, p.rabbit, p.stow, rabbit.variables, stow.variables}
	for _, r := range parseRequests(linkReads) {
		c.compareAnswers(r)
	}
	c.compareRefusals(parseRequests(linkReads), 5)
	listings("")

	there, here := scrape(t, setting(t, "STOWMQ_PARITY_METRICS_URL")+"/metrics"), scrape(t, "http://"+metricsAddr+"/metrics")
	maps.DeleteFunc(there, func(name string, _ family) bool {
		return !strings.HasPrefix(name, "rabbitmq_shovel") && !strings.HasPrefix(name, "rabbitmq_federation")
	})
	require.Len(t, there, 2)
	compareFamilies(d, "/metrics", there, here)
	for name, f := range there {
		d.compare("/metrics", name, f.byStatus(), here[name].byStatus())
	}

	for _, r := range parseRequests(linkChanges) {
		c.compareAnswers(r)
	}
	for _, b := range p.both() {
		b.awaitLinks(t, "shovels", "state", map[string]int{"running": 3})
		b.awaitLinks(t, "federation-links", "status", map[string]int{"running": 2, "error": 2})
	}
	d.compareCommands("", linkActions, rabbit, stow, nil)
}

// startLinks makes linkObjects, and returns the placeholders of the requests and the commands.
func (b *broker) startLinks(t *testing.T) *strings.Replacer {
	names := []string{"$VHOST", vhost, "$V", vhost, "$EMPTY", emptyVHost, "$NODE", b.node, "$ADDRESS", b.amqp.Host}
	fill := strings.NewReplacer(names...).Replace
	for _, r := range parseRequests(linkObjects) {
		b.must(t, r.method, "/api/"+fill(r.path), fill(r.body))
	}
	b.awaitLinks(t, "shovels", "state", map[string]int{"running": 3, "terminated": 1})
	b.awaitLinks(t, "federation-links", "status", map[string]int{"running": 2, "error": 2})
	b.await(t, "/api/federation-links/"+vhost, "local_channel")
	var federated []struct{ ID string }
	b.get(t, "/api/federation-links/"+vhost+"?sort=upstream", &federated)
	return strings.NewReplacer(append(names, "$LINK", federated[0].ID)...)
}

// awaitLinks waits until so many links of a list have each value of a member.
func (b *broker) awaitLinks(t *testing.T, list, member string, want map[string]int) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(250 * time.Millisecond) {
		var rows []map[string]string
		b.get(t, "/api/"+list+"/"+vhost+"?columns="+member, &rows)
		counts := make(map[string]int)
		for _, row := range rows {
			counts[row[member]]++
		}
		if maps.Equal(want, counts) {
			return
		}
		require.True(t, time.Now().Before(deadline), "%s: %s", b.product, b.must(t, http.MethodGet, "/api/"+list, ""))
	}
}

func (f family) byStatus() map[string]float64 {
	counts := make(map[string]float64)
	for _, s := range f.series {
		counts[s.labels["status"]] = s.value
	}
	return counts
}

package message

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
)

var route = amqp.AppendRoute(nil, "orders", "eu")

func propsWith(expiration string, headers ...amqp.Field) []byte {
	var p amqp.Properties
	p.SetHeaders(amqp.Table(headers).AppendRaw(nil))
	if expiration != "" {
		p.SetText(amqp.PropExpiration, []byte(expiration))
	}
	return p.Append(nil)
}

func parsed(t *testing.T, props []byte) *Message {
	t.Helper()
	m := new(Message)
	require.NoError(t, m.Parse(route, props, []byte("body")))
	return m
}

func keys(name string, key string) amqp.Field {
	return amqp.Field{Name: name, Value: amqp.Array(amqp.String(key))}
}

func header(m *Message, name string) string {
	if v, ok := m.Properties.Headers().Get(name); ok {
		return v.Decode().String()
	}
	return "absent"
}

func deathsOf(m *Message) (summaries []string, entries []amqp.Table) {
	deaths, _ := m.Properties.Headers().Get(deathHeader)
	for item := range deaths.Items() {
		entry, _ := item.Decode().Table()
		count, _ := entry.Get("count")
		summaries = append(summaries, fmt.Sprint(entry.Text("queue"), " ", entry.Text("reason"), " ", count))
		entries = append(entries, entry)
	}
	return summaries, entries
}

func TestDeathsAreCountedNewestFirst(t *testing.T) {
	m := parsed(t, propsWith("500"))
	require.EqualValues(t, 500, m.TTL)
	rejected := Death{Queue: "work", Reason: "rejected", ByClient: true, Exchange: "retry", Time: time.Unix(7, 0)}
	expired := Death{Queue: "wait", Reason: "expired", Exchange: "orders"}
	var visited []string
	for _, d := range []Death{rejected, expired, rejected, expired} {
		m, visited = m.DeadLetter(d)
	}
	require.Equal(t, []string{"wait"}, visited, "a loop with a client in it is no cycle")
	summaries, entries := deathsOf(m)
	require.Equal(t, []string{"wait expired 2", "work rejected 2"}, summaries)
	require.Equal(t, "500", entries[1].Text("original-expiration"))
	require.False(t, m.Properties.Has(amqp.PropExpiration))
	require.Equal(t, "work", header(m, "x-first-death-queue"))
	require.Equal(t, "retry", header(m, "x-last-death-exchange"))

	_, visited = m.DeadLetter(Death{Queue: "work", Reason: "maxlen"})
	require.Equal(t, []string{"work", "wait"}, visited)
}

func TestARepublishedDeathCarriesOnButIsNoCycle(t *testing.T) {
	entry := func(queue string) amqp.Value {
		return amqp.TableValue(amqp.Table{
			{Name: "queue", Value: amqp.String(queue)}, {Name: "reason", Value: amqp.String("expired")}, {Name: "count", Value: amqp.Int8(4)},
		})
	}
	m := parsed(t, propsWith("", amqp.Field{Name: deathHeader, Value: amqp.Array(amqp.Int32(1), entry("work"), entry("wait"))}))
	dead, visited := m.DeadLetter(Death{Queue: "wait", Reason: "expired"})
	summaries, _ := deathsOf(dead)
	require.Equal(t, []string{"wait expired 5", "work expired 4"}, summaries)
	require.Equal(t, []string{"wait"}, visited)
}

func TestBlindCopiesRouteButNeverShow(t *testing.T) {
	var m Message
	m.Load(&parsed(t, propsWith("", keys("CC", "open"), keys("BCC", "secret"))).Message)
	require.Equal(t, route, PublicRoute(m.Route))

	dead, _ := m.DeadLetter(Death{Queue: "q", Reason: "expired"})
	require.Equal(t, [][]byte{[]byte("open"), []byte("secret")}, dead.ExtraKeys)
	require.NotContains(t, string(dead.Props), "secret")

	dead, _ = dead.DeadLetter(Death{Queue: "r", Reason: "expired", Key: "new", HasKey: true})
	require.Equal(t, "new", string(dead.Key))
	require.Empty(t, dead.ExtraKeys)
}

func TestBadPropertiesAreRefused(t *testing.T) {
	for _, props := range [][]byte{
		propsWith("soon"), propsWith("-1"), propsWith("315360000001"),
		propsWith("", amqp.Field{Name: "CC", Value: amqp.String("key")}),
	} {
		require.ErrorContains(t, new(Message).Parse(route, props, nil), "PRECONDITION_FAILED")
	}
}

// Whatever Parse accepts must still be valid after all that the broker may do to it.
func FuzzParse(f *testing.F) {
	f.Add(propsWith("10", keys("CC", "a"), keys("BCC", "b")))
	f.Add(propsWith("", keys(deathHeader, "junk")))
	f.Add(propsWith("", amqp.Field{Name: deathHeader, Value: amqp.Array(amqp.TableValue(amqp.Table{keys("queue", "q")}))}))
	f.Fuzz(func(t *testing.T, props []byte) {
		var sent, stored Message
		if sent.Parse(route, props, nil) != nil {
			return
		}
		stored.Load(&sent.Message)
		require.Equal(t, fmt.Sprintf("%q", sent.ExtraKeys), fmt.Sprintf("%q", stored.ExtraKeys))
		require.Equal(t, "absent", header(&stored, "BCC"))
		dead, visited := stored.DeadLetter(Death{Queue: "q", Reason: "expired"})
		require.Equal(t, []string{"q"}, visited)
		require.NoError(t, new(Message).Parse(route, WithDeliveryCount(dead.Props, 1), nil))
	})
}

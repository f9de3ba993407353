package durability

import (
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/topology"
)

func text(name, value string) topology.Arguments {
	return topology.Arguments{{Name: name, Value: amqp.String(value)}}
}

func declare(t *testing.T, records ...topology.Record) *topology.State {
	t.Helper()
	plan := topology.NewState().Plan()
	require.NoError(t, plan.Put(&topology.VHost{Name: "/"}))
	for _, r := range records {
		require.NoError(t, plan.Put(r))
	}
	return plan.State
}

func idsOf(findings []Finding) (ids []string) {
	for _, f := range findings {
		ids = append(ids, f.ID)
	}
	return ids
}

func TestRulesAboutDefinitions(t *testing.T) {
	const dlx = "x-dead-letter-exchange"
	findings := Check(declare(t,
		&topology.Exchange{VHost: "/", Name: "brief", Type: "fanout"},
		&topology.Exchange{VHost: "/", Name: "sound", Type: "fanout", Durable: true, Arguments: text("alternate-exchange", "amq.fanout")},
		&topology.Exchange{VHost: "/", Name: "ae", Type: "fanout", Durable: true, Arguments: text("alternate-exchange", "none")},
		&topology.Exchange{VHost: "/", Name: "p.ae", Type: "fanout", Durable: true},
		&topology.Queue{VHost: "/", Name: "a:b c"},
		&topology.Queue{VHost: "/", Name: "mine", Owner: 1, Arguments: text(dlx, "none")},
		&topology.Queue{VHost: "/", Name: "sound", Durable: true, Arguments: text(dlx, "")},
		&topology.Queue{VHost: "/", Name: "dlx", Durable: true, Arguments: text(dlx, "none")},
		&topology.Queue{VHost: "/", Name: "p.dlx", Durable: true},
		&topology.Queue{VHost: "/", Name: "p.overridden", Durable: true, Arguments: text(dlx, "sound")},
		&topology.Policy{VHost: "/", Name: "p", Pattern: `^p\.`, ApplyTo: "all", Definition: append(text("dead-letter-exchange", "brief"), text("alternate-exchange", "brief")...)},
		&topology.Binding{VHost: "/", Source: "brief", Destination: "sound", RoutingKey: "1"},
		&topology.Binding{VHost: "/", Source: "brief", Destination: "sound", RoutingKey: "2"},
		&topology.Binding{VHost: "/", Source: "brief", Destination: "a:b c"},
		&topology.Binding{VHost: "/", Source: "brief", Destination: "mine"},
		&topology.Binding{VHost: "/", Source: "sound", Destination: "brief", ToExchange: true},
		&topology.Binding{VHost: "/", Source: "sound", Destination: "sound"},
	), "/", nil, Members{})
	require.Equal(t, []string{
		"transient-exchange:/:brief",
		"transient-queue:/:a%3Ab%20c",
		"transient-binding:/:brief:queue:a%3Ab%20c",
		"transient-binding:/:brief:queue:sound",
		"transient-binding:/:sound:exchange:brief",
		"missing-dead-letter-exchange:/:dlx",
		"transient-dead-letter-exchange:/:p.dlx",
		"missing-alternate-exchange:/:ae",
		"transient-alternate-exchange:/:p.ae",
	}, idsOf(findings))
	assert.Equal(t, "stowmq ctl alter_exchange brief --durable true && stowmq ctl alter_queue 'a:b c' --durable true", findings[2].Remedy)
}

func TestRulesAboutTraffic(t *testing.T) {
	state := declare(t,
		&topology.Queue{VHost: "/", Name: "classic", Durable: true},
		&topology.Queue{VHost: "/", Name: "quorum", Durable: true, Arguments: text("x-queue-type", "quorum")},
		&topology.Queue{VHost: "/", Name: "transient"},
	)
	var w Watch
	app, then := &Client{User: "app"}, time.Unix(1000, 0).UTC()
	w.Note(TransientMessage, 1000, app)
	w.Note(UnconfirmedPublish, 1001, nil)
	w.Note(AutoAck, 1002, app)
	since := func(start time.Time) []Finding {
		traffic := make(Traffic)
		for q := range state.Queues() {
			traffic[q.ID] = w.Since(start)
		}
		return Check(state, "/", traffic, Members{})[1:] // after the transient queue
	}
	all := since(then)
	require.Equal(t, []string{
		"transient-messages:/:classic", "unconfirmed-publishes:/:classic", "unconfirmed-publishes:/:quorum",
		"auto-ack-consumer:/:classic", "auto-ack-consumer:/:quorum",
	}, idsOf(all))
	assert.Equal(t, []Client{*app}, all[0].Clients)
	assert.Equal(t, then, all[0].LastSeen)
	assert.Equal(t, all[3:], since(then.Add(2*time.Second)))
	assert.Empty(t, since(then.Add(3*time.Second)))
	assert.Zero(t, testing.AllocsPerRun(10, func() { w.Note(AutoAck, 2000, app) }))
}

func TestAShellReadsNamesAsTheyAre(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("no bash")
	}
	for _, name := range []string{"plain", "", "it's $HOME; `id` *", "a\nb\x1b[0m'\\", "\xff", "größe", "~"} {
		got, err := exec.CommandContext(t.Context(), "bash", "-c", "printf %s "+shellWord(name)).Output()
		require.NoError(t, err)
		assert.Equal(t, name, string(got))
	}
}

func TestAcceptance(t *testing.T) {
	findings := []Finding{{ID: "transient-queue:/:a"}, {ID: "transient-queue:/:ab"}, {ID: "transient-exchange:/:tmp.x"}, {ID: "auto-ack-consumer:v:q"}}
	var known Acceptance
	require.NoError(t, known.AddFile([]byte("\ufeff# known\r\n transient-queue:/:a  # why\r\n\r\n*:/:tmp.*\rauto-ack-consumer,transient-queue:/:gone")))
	report := NewReport(findings, nil, time.Minute)
	assert.Equal(t, []string{"transient-queue:/:gone"}, report.Accept(&known))
	assert.Equal(t, findings[1:2], report.Findings)
	assert.Len(t, report.Accepted, 3)
	assert.False(t, report.Passed)

	require.NoError(t, known.Add("transient-queue"))
	report.Accept(&known)
	assert.True(t, report.Passed)
	assert.False(t, NewReport(nil, []string{"n1"}, time.Minute).Passed)
	assert.ErrorContains(t, known.AddFile([]byte("\norders")), `line 2: "orders" is not the id`)
}

func FuzzAcceptanceFile(f *testing.F) {
	f.Add([]byte("transient-queue:/:a* # why\n\xff\xfe*"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var known Acceptance
		if known.AddFile(data) == nil {
			report := NewReport([]Finding{{ID: "transient-queue:/:a"}}, nil, time.Minute)
			report.Accept(&known)
			assert.Len(t, append(report.Findings, report.Accepted...), 1)
		}
	})
}

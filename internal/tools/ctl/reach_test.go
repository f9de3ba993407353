package ctl

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/stowmq/stowmq/internal/mgmtapi"
)

func TestWhichNodeANameMeans(t *testing.T) {
	local := mgmtapi.NodePhase{Node: "a@mq1", Nodes: []string{"a@mq1", "b@mq1", "a@mq2.shop.test", "a@mq3", "b@mq3", "bare"}}
	for name, want := range map[string][]string{
		"a@mq3":            {"a@mq3"},
		"bare":             {"bare"},
		"rabbit":           {"a@mq1"},
		"rabbit@localhost": {"a@mq1"},
		"rabbit@MQ1.shop":  {"a@mq1"},
		"rabbit@box":       {"a@mq1"},
		"b":                {"b@mq1"},
		"rabbit@mq2":       {"a@mq2.shop.test"},
		"b@mq3.shop.test":  {"b@mq3"},
		"rabbit@mq3":       {"a@mq3", "b@mq3"},
		"rabbit@mq":        nil,
		"rabbit@mq10":      nil,
		"mq3":              nil,
		"forgotten":        nil,
		"c@mq1":            nil,
	} {
		assert.Equal(t, want, nodesMeant(name, local, "box"), name)
	}
}

func TestAHostOfTheSameNameInAnotherDomainIsNotThisOne(t *testing.T) {
	local := mgmtapi.NodePhase{Node: "a@mq.north", Nodes: []string{"a@mq.north", "a@mq.south"}}
	for name, want := range map[string][]string{
		"rabbit@mq":       {"a@mq.north"},
		"shop@mq.north":   {"a@mq.north"},
		"rabbit@mq.south": {"a@mq.south"},
		"rabbit@mq.west":  nil,
	} {
		assert.Equal(t, want, nodesMeant(name, local, "mq"), name)
	}
}

func TestALoneBrokerAnswersToAnyNameOnItsHost(t *testing.T) {
	local := mgmtapi.NodePhase{Node: "stowmq@box", Nodes: []string{"stowmq@box"}}
	for _, name := range []string{"rabbit", "shop", "shop@localhost", "shop@box.shop.test"} {
		assert.Equal(t, local.Nodes, nodesMeant(name, local, "box"), name)
	}
}

// overdue is a context between its deadline and the firing of its timer.
type overdue struct{ context.Context } //nolint:containedctx // It is a context.

func (overdue) Deadline() (time.Time, bool) { return time.Unix(1, 0), true }

func TestRunningOutOfTimeIsNoSignThatTheBrokerIsGone(t *testing.T) {
	c := newClient(overdue{t.Context()}, t.TempDir())
	_, _, err := c.dial()
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

package ctl

import (
	"testing"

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
	} {
		assert.Equal(t, want, nodesMeant(name, local, "box"), name)
	}
}

package ctl

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/policy"
)

// policyKind is what tells the commands for policies from those for operator policies.
type policyKind struct{ resource, noun string }

var (
	userPolicies     = policyKind{"policies", "policy"}
	operatorPolicies = policyKind{"operator-policies", "operator policy override"}
)

var policyCommands = []command{
	{name: "set_policy", usage: "NAME PATTERN JSON", summary: "Set a policy", flags: policyFlags("all"), run: inVHostOr(statusData, userPolicies.set)},
	{name: "clear_policy", usage: "NAME", summary: "Delete a policy", run: inVHost(userPolicies.clear)},
	{name: "list_policies", summary: "List policies", run: inVHostOr(statusData, func(c *call) error {
		c.banner(`Listing policies for vhost "%s" ...`, c.vhost)
		return userPolicies.list(c)
	})},
	{name: "set_operator_policy", usage: "NAME PATTERN JSON", summary: "Set an operator policy", flags: policyFlags("queues"), run: inVHostOr(statusData, operatorPolicies.set)},
	{name: "clear_operator_policy", usage: "NAME", summary: "Delete an operator policy", run: inVHost(operatorPolicies.clear)},
	{name: "list_operator_policies", summary: "List operator policies", run: inVHostOr(statusData, func(c *call) error {
		c.banner(`Listing operator policy overrides for vhost "%s" ...`, c.vhost)
		return operatorPolicies.list(c)
	})},
	{
		name: "list_policies_that_match", usage: "NAME", summary: "List the policies that reach a queue or an exchange, the one in force first",
		flags: func(f *pflag.FlagSet) { f.String("object-type", "queue", "`KIND`: queue or exchange") }, run: inVHost(listMatchingPolicies),
	},
	{name: "list_policies_with_classic_queue_mirroring", summary: "List all policies that have ha-mode or its like", run: userPolicies.listMirroring},
	{name: "list_operator_policies_with_classic_queue_mirroring", summary: "The same for operator policies", run: operatorPolicies.listMirroring},

	{name: "set_parameter", usage: "COMPONENT NAME JSON", summary: "Set a virtual host's parameter", run: inVHostOr(statusData, func(c *call) error {
		// Not the value, which may be a URI with a password.
		c.banner(`Setting runtime parameter "%s" for component "%s" in vhost "%s" ...`, c.args[1], c.args[0], c.vhost)
		return c.putValue(path("parameters", c.args[0], c.vhost, c.args[1]), c.args[2])
	})},
	{name: "clear_parameter", usage: "COMPONENT NAME", summary: "Delete a virtual host's parameter", run: inVHost(func(c *call) error {
		c.banner(`Clearing runtime parameter "%s" for component "%s" on vhost "%s" ...`, c.args[1], c.args[0], c.vhost)
		return c.deleteParameter(path("parameters", c.args[0], c.vhost, c.args[1]))
	})},
	{name: "list_parameters", summary: "List a virtual host's parameters", run: inVHostOr(statusData, listParameters)},
	{name: "set_global_parameter", usage: "NAME JSON", summary: "Set a global parameter", run: func(c *call) error {
		c.banner(`Setting global runtime parameter "%s" ...`, c.args[0])
		return c.putValue(path("global-parameters", c.args[0]), c.args[1])
	}},
	{name: "clear_global_parameter", usage: "NAME", summary: "Delete a global parameter", run: func(c *call) error {
		c.banner(`Clearing global runtime parameter "%s" ...`, c.args[0])
		return c.deleteParameter(path("global-parameters", c.args[0]))
	}},
	{name: "list_global_parameters", summary: "List global parameters", run: func(c *call) error {
		c.banner("Listing global runtime parameters ...")
		return c.list(path("global-parameters"), "name value")
	}},
}

func policyFlags(applyTo string) func(*pflag.FlagSet) {
	return func(f *pflag.FlagSet) {
		f.Int64("priority", 0, "of the policies that match, the one with the highest `N` applies")
		f.String("apply-to", applyTo, "`KIND`: all, exchanges, queues, classic_queues, quorum_queues or streams")
	}
}

func (k policyKind) set(c *call) error {
	name, pattern, text := c.args[0], c.args[1], c.args[2]
	c.banner(`Setting %s "%s" for pattern "%s" to "%s" with priority "%s" for vhost "%s" ...`, k.noun, name, pattern, text, c.text("priority"), c.vhost)
	var definition amqp.Table
	if err := json.Unmarshal([]byte(text), &definition); err != nil {
		return fmt.Errorf("the definition is not a JSON object: %w", err)
	}
	err := put(c, path(k.resource, c.vhost, name), row{
		"pattern": mustJSON(pattern), "definition": mustJSON(definition),
		"priority": json.RawMessage(c.text("priority")), "apply-to": mustJSON(c.text("apply-to")),
	})
	if err != nil || c.preview != nil {
		return err
	}
	stored, err := get[mgmtapi.Policy](c, path(k.resource, c.vhost, name))
	if len(stored.NotInEffect) > 0 {
		c.warn("these keys are stored but not in effect: " + strings.Join(stored.NotInEffect, ", "))
	}
	for _, warning := range stored.Warnings {
		c.warn(k.noun + " '" + name + "' " + warning)
	}
	return err
}

func (k policyKind) clear(c *call) error {
	c.banner(`Clearing %s "%s" on vhost "%s" ...`, k.noun, c.args[0], c.vhost)
	return c.deleteParameter(path(k.resource, c.vhost, c.args[0]))
}

func (k policyKind) list(c *call) error {
	return c.list(path(k.resource, c.vhost), policyColumns)
}

const policyColumns = "vhost name pattern apply-to definition priority"

func (k policyKind) mirroring(c *call) ([]row, error) {
	rows, err := get[[]row](c, path(k.resource))
	return slices.DeleteFunc(rows, func(r row) bool {
		return !slices.ContainsFunc(decodeTable(r.field("definition")), func(f amqp.Field) bool { return policy.IsForMirroring(f.Name) })
	}), err
}

func (k policyKind) listMirroring(c *call) error {
	c.banner("Listing %s with classic queue mirroring ...", strings.ReplaceAll(k.resource, "-", " "))
	rows, err := k.mirroring(c)
	if err != nil {
		return err
	}
	return c.printRecords(columnsOf(policyColumns), rows)
}

func checkNoMirroring(c *call) error {
	var faults []string
	for _, k := range []policyKind{userPolicies, operatorPolicies} {
		rows, err := k.mirroring(c)
		if err != nil {
			return err
		}
		for _, r := range rows {
			faults = append(faults, sprintf("The %s %s in vhost '%s' enables classic queue mirroring, which StowMQ honours", k.noun, r.text("name"), r.text("vhost")))
		}
	}
	return c.judge(faults, nil, "Cluster reported no policies that enable classic queue mirroring")
}

func listMatchingPolicies(c *call) error {
	name, kind := c.args[0], c.text("object-type")
	c.banner("Listing policies that match %s '%s' in vhost '%s' ...", kind, name, c.vhost)
	switch kind {
	case "exchange":
		kind = policy.Exchange
	case "queue":
		q, err := get[row](c, path("queues", c.vhost, name)+"?columns=type")
		if err != nil {
			return c.explainQueueAs(statusData, err)
		}
		kind = q.text("type")
	default:
		return usagef("the object type must be queue or exchange")
	}
	all, err := get[[]definitions.Policy](c, path("policies", c.vhost))
	if err != nil {
		return err
	}
	slices.SortStableFunc(all, func(a, b definitions.Policy) int { return cmp.Compare(b.Priority, a.Priority) })
	rows := []row{}
	for _, p := range all {
		compiled, err := policy.New(p.Name, *p.Pattern, p.ApplyTo, int64(p.Priority), p.Definition, false)
		if err != nil {
			return err
		}
		tooSlow := func(_ *policy.Policy, why error) { c.warn("policy " + p.Name + ": " + why.Error()) }
		if policy.Own.Select([]*policy.Policy{compiled}, kind, name, tooSlow) == compiled {
			rows = append(rows, extend(p, nil))
		}
	}
	if c.formatter == formatJSON {
		c.printResult(row{"policies": mustJSON(rows)})
		return nil
	}
	return c.printRecords(columnsOf(policyColumns), rows)
}

func (c *call) putValue(target, text string) error {
	if !json.Valid([]byte(text)) {
		return failf(statusUnavailable, "The value is not JSON")
	}
	return put(c, target, row{"value": json.RawMessage(text)})
}

func (c *call) deleteParameter(target string) error {
	err := c.delete(target)
	if isMissing(err) {
		return failf(statusUnavailable, "Parameter does not exist")
	}
	return err
}

func listParameters(c *call) error {
	c.banner(`Listing runtime parameters for vhost "%s" ...`, c.vhost)
	all, err := get[[]row](c, path("parameters"))
	if err != nil {
		return err
	}
	var rows []row
	for _, r := range all {
		if r.text("vhost") == c.vhost {
			rows = append(rows, r)
		}
	}
	return c.printRecords(columnsOf("component name value"), rows)
}

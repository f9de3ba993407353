package ctl

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/model/links"
)

var linkCommands = []command{
	{name: "shovel_status", summary: "List the shovels of all virtual hosts and nodes", run: showShovels},
	{name: "restart_shovel", usage: "NAME", summary: "Have a shovel connect anew, or start one that is stopped", run: restartShovel},
	{
		name: "delete_shovel", usage: "NAME", summary: "Delete a shovel", run: deleteShovel,
		flags: func(f *pflag.FlagSet) { f.Bool("force", false, "delete it even if it is protected") },
	},
	{
		name: "federation_status", summary: "List the federation links of all virtual hosts and nodes", run: showFederationLinks,
		flags: func(f *pflag.FlagSet) { f.Bool("only-down", false, "list only those that have failed or are stopped") },
	},
	{name: "restart_federation_link", usage: "ID", summary: "Have a federation link connect anew, or start one that is stopped", run: restartFederationLink},
}

// Both lists have rabbitmqctl's columns first, in its order. Its shovels' are those of one that runs between queues.
const (
	shovelColumns = `name pending type state source=src_uri destination=dest_uri vhost last_changed=timestamp termination_reason=reason
		destination_protocol=dest_protocol source_protocol=src_protocol source_queue=src_queue destination_queue=dest_queue remaining remaining_unacked forwarded
		source_exchange=src_exchange source_exchange_key=src_exchange_key destination_exchange=dest_exchange destination_exchange_key=dest_exchange_key
		node backlog held_up_by source_address=src_address destination_address=dest_address`
	federationColumns = `error id status type exchange queue uri vhost consumer_tag last_changed=timestamp local_connection upstream_exchange upstream_queue upstream
		node forwarded backlog held_up_by`
)

var linkFigures = []string{"pending", "forwarded", "remaining", "remaining_unacked", "backlog"}

func showShovels(c *call) error {
	if err := c.nodeBanner("Shovel status on node %s"); err != nil {
		return err
	}
	columns := columnsOf(shovelColumns)
	rows, err := c.fetch(path("shovels"), columns)
	if err != nil {
		return err
	}
	return c.printLinks(columns, rows)
}

// printLinks leaves out of the JSON the figures that a link lacks, where other lists have an empty text.
func (c *call) printLinks(columns []column, rows []row) error {
	if c.formatter != formatJSON {
		return c.printRows(columns, rows)
	}
	objects := make([]row, len(rows))
	for i, r := range rows {
		objects[i] = make(row)
		for _, col := range columns {
			if value := r.field(col.field); !isAbsent(value) || !slices.Contains(linkFigures, col.name) {
				objects[i][col.name] = plainJSON(value)
			}
		}
	}
	c.printJSON(mustJSON(objects))
	return nil
}

func shovelPath(c *call, more ...string) string {
	return path(append([]string{"shovels", "vhost", c.vhost, c.args[0]}, more...)...)
}

// needShovel goes by the parameter, so that the first release is not said to lack a shovel that it has stored.
func (c *call) needShovel() error {
	err := c.read(path("parameters", links.ComponentShovel, c.vhost, c.args[0])+"?columns=name", new(row))
	if isMissing(err) {
		return failf(statusUnavailable, "Shovel '%s' was not found in virtual host '%s'", c.args[0], c.vhost)
	}
	return err
}

func restartShovel(c *call) error {
	c.banner("Restarting dynamic Shovel %s in virtual host %s", c.args[0], c.vhost)
	if err := c.needShovel(); err != nil {
		return err
	}
	return c.delete(shovelPath(c, "restart"))
}

func deleteShovel(c *call) error {
	c.banner("Deleting shovel %s in vhost %s", c.args[0], c.vhost)
	if err := c.needShovel(); err != nil {
		return err
	}
	if c.isSet("force") {
		return c.deleteParameter(path("parameters", links.ComponentShovel, c.vhost, c.args[0]))
	}
	return c.delete(shovelPath(c))
}

func showFederationLinks(c *call) error {
	banner, target := "Listing federation links on node %s...", path("federation-links")
	if c.isSet("only-down") {
		banner, target = "Listing federation links which are down on node %s...", path("federation-links", "state", "down")
	}
	if err := c.nodeBanner(banner); err != nil {
		return err
	}
	columns := columnsOf(federationColumns)
	rows, err := c.fetch(target, columns)
	if err != nil {
		return err
	}
	if c.flags.Changed("formatter") {
		return c.printLinks(columns, rows)
	}
	// This is rabbitmqctl's format for the command, which scripts search for "status => running".
	maps := linesOf(rows, func(r row) string {
		return "#{" + strings.Join(linesOf(columns, func(col column) string { return erlangMember(col.name, r.field(col.field)) }), ",") + "}"
	})
	printf(c.out, "[%s]\n", printableLines(strings.Join(maps, ",\n ")))
	return nil
}

// erlangMember writes a text or a number of a federation link as a member of a map.
func erlangMember(name string, value json.RawMessage) string {
	term := plainText(value)
	switch {
	case term == "":
		term = "<<>>"
	case value[0] == '"' && name != "status" && name != "type":
		term = "<<" + string(mustJSON(term)) + ">>"
	}
	return name + " => " + term
}

func restartFederationLink(c *call) error {
	id := c.args[0]
	c.banner("Restarting federation link %s", id)
	rows, err := c.fetch(path("federation-links"), columnsOf("id vhost node"))
	if err != nil {
		return err
	}
	i := slices.IndexFunc(rows, func(r row) bool { return r.text("id") == id })
	if i < 0 {
		return failf(statusUnavailable, "Link with the given ID was not found")
	}
	return c.delete(path("federation-links", "vhost", rows[i].text("vhost"), id, rows[i].text("node"), "restart"))
}

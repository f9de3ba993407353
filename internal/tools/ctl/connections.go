package ctl

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/tools/terminal"
)

// A connection's or a channel's name stands in for its Erlang process id.
var (
	connectionListing = listing{
		defaults: "user peer_host peer_port state",
		others: `name pid=name vhost host port ssl ssl_protocol ssl_key_exchange ssl_cipher ssl_hash peer_cert_subject peer_cert_issuer
			peer_cert_validity protocol auth_mechanism container_id channels channel_max frame_max timeout client_properties connected_at
			recv_oct recv_cnt send_oct send_cnt send_pend node`,
		source: brokerSource("connections", "Listing connections ..."),
	}
	channelListing = listing{
		defaults: "pid=name user consumer_count messages_unacknowledged",
		others: `name connection=connection_details.name number vhost state transactional confirm prefetch_count
			global_prefetch_count messages_unconfirmed messages_uncommitted acks_uncommitted node`,
		source: brokerSource("channels", "Listing channels ..."),
	}
)

var connectionCommands = []command{
	connectionListing.command("list_connections", "List connections"),
	listing{
		defaults: "pid=name",
		others:   "name node user vhost state container_id auth_mechanism host port peer_host peer_port ssl channels frame_max timeout connected_at",
		source:   brokerSource("connections", "Listing AMQP 1.0 connections ..."),
		needs:    func(*call, []column) string { return "protocol" },
		refine: func(_ *call, _ []column, rows []row) ([]row, error) {
			return slices.DeleteFunc(rows, func(r row) bool { return r.text("protocol") != "AMQP 1-0" }), nil
		},
	}.command("list_amqp10_connections", "List the connections of AMQP 1.0"),
	channelListing.command("list_channels", "List channels, and the sessions of AMQP 1.0"),
	listing{
		defaults: "connection session=channel_number role address credit unsettled",
		others:   "name=link_name handle vhost user delivery_count max_message_size",
		source:   brokerSource("amqp10-links", "Listing AMQP 1.0 links ..."),
	}.command("list_amqp10_links", "List the links of AMQP 1.0"),
	listing{
		defaults: "queue_name=queue.name channel_pid=channel_details.name consumer_tag ack_required prefetch_count active arguments",
		others:   "activity_status client_name messages_unacknowledged ack_rate=message_stats.ack_details.rate slow",
		source:   vhostSource("consumers", "Listing consumers in vhost %s ..."),
	}.command("list_consumers", "List consumers"),
	{name: "close_connection", usage: "NAME REASON", summary: "Close the connection with a name that list_connections shows", run: closeConnection},
	{
		name: "close_all_connections", usage: "REASON", summary: "Close a virtual host's connections", run: closeAllConnections,
		timeout: noTimeout,
		flags: func(f *pflag.FlagSet) {
			f.Bool("global", false, "in all virtual hosts")
			f.Uint("limit", 0, "close at most `N`")
			f.Uint32("per-connection-delay", 0, "wait `MILLISECONDS` after each")
		},
	},
	{name: "close_all_user_connections", usage: "USER REASON", summary: "Close a user's connections", run: closeUserConnections},
}

func (c *call) close(target, reason string) error {
	_, err := c.do(http.MethodDelete, target, http.Header{"X-Reason": {terminal.Printable(reason)}}, nil)
	return err
}

func closeConnection(c *call) error {
	c.banner("Closing connection %s, reason: %s...", c.args[0], c.args[1])
	err := c.close(path("connections", c.args[0]), c.args[1])
	if isMissing(err) {
		return failf(statusData, "Connection '%s' does not exist", c.args[0])
	}
	return err
}

func closeAllConnections(c *call) error {
	target := path("connections")
	if c.isSet("global") {
		c.banner("Closing all connections, reason: %s...", c.args[0])
	} else {
		c.banner("Closing all connections in vhost %s, reason: %s...", c.vhost, c.args[0])
		if err := c.needVHost(c.vhost); err != nil {
			return err
		}
		target = path("vhosts", c.vhost, "connections")
	}
	rows, err := c.fetch(target, columnsOf("name"))
	if err != nil {
		return err
	}
	if limit, _ := strconv.Atoi(c.text("limit")); limit > 0 && limit < len(rows) {
		rows = rows[:limit]
	}
	delay, _ := strconv.Atoi(c.text("per-connection-delay")) // the flag holds a number
	left := rows
	err = c.pollEvery(time.Duration(delay)*time.Millisecond, func() (bool, error) {
		if len(left) == 0 {
			return true, nil
		}
		name := left[0].text("name")
		left = left[1:]
		return false, ignoreMissing(c.close(path("connections", name), c.args[0]))
	})
	if err == nil && c.lacksMajority {
		return failf(statusUnavailable, "Closed %d connections, but the nodes that are out of reach keep theirs", len(rows))
	}
	if err == nil {
		c.succeedAsValue("Closed " + strconv.Itoa(len(rows)) + " connections")
	}
	return err
}

func closeUserConnections(c *call) error {
	c.banner("Closing connections of user %s, reason: %s...", c.args[0], c.args[1])
	if err := c.needUser(c.args[0]); err != nil {
		return err
	}
	return ignoreMissing(c.close(path("connections", "username", c.args[0]), c.args[1]))
}

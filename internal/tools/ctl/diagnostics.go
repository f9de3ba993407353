package ctl

import (
	"crypto/x509"
	"encoding/pem"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/mgmtapi"
)

var diagnosticCommands = []command{
	{name: "report", summary: "Show the status, the settings and all lists, without passwords", timeout: noTimeout, run: printReport},
	{name: "memory_breakdown", summary: "Show what the memory is used for", flags: unitFlag("gb"), run: printMemoryBreakdown},
	{name: "force_gc", summary: "Collect garbage, and give the memory back to the system", run: onNode("Collecting garbage on node %s ...", "collect-garbage")},
	{name: "certificates", summary: "Show the certificates of each TLS listener", run: printCertificates},
	{name: "tls_versions", summary: "List the versions of TLS that a listener can be given", offline: true, run: func(c *call) error {
		versions := []string{"tlsv1.3", "tlsv1.2"}
		c.printLines(versions, mustJSON(row{"versions": mustJSON(versions)}))
		return nil
	}},
	{
		name: "cipher_suites", summary: "List the cipher suites that a listener can be given", offline: true, run: listCipherSuites,
		flags: func(f *pflag.FlagSet) {
			f.String("format", "openssl", "only `openssl` is supported")
			f.Bool("all", false, "has no effect, since all are listed")
		},
	},
	{
		name: "list_node_auth_attempt_stats", summary: "Count the logins that have succeeded and failed", run: listLogins,
	},
	{name: "reset_node_auth_attempt_metrics", summary: "Count them from zero again", run: func(c *call) error {
		if err := c.nodeBanner("Resetting auth attempt metrics on node %s ..."); err != nil {
			return err
		}
		return c.delete(path("auth", "attempts", c.reached))
	}},
	{name: "list_network_interfaces", summary: "List this host's network interfaces", flags: offlineFlag, offline: true, run: onThisHost(listInterfaces)},
	{
		name: "resolve_hostname", usage: "HOSTNAME", summary: "Look up a name on this host", offline: true, run: onThisHost(resolveHostname),
		flags: func(f *pflag.FlagSet) {
			offlineFlag(f)
			f.StringP("address-family", "a", "IPv4", "`FAMILY`: IPv4 or IPv6")
		},
	},
}

func offlineFlag(f *pflag.FlagSet) {
	f.Bool("offline", false, "has no effect, since no broker is needed")
}

func allLogsFlag(f *pflag.FlagSet) {
	f.BoolP("all", "a", false, "has no effect, since there is one log")
}

// printReport leaves out parameters' values, which may be URIs with passwords: a report gets passed around.
func printReport(c *call) error {
	if c.formatter != formatTable {
		return usagef("a report has only its own format")
	}
	if err := c.nodeBanner("Reporting server status of node %s ..."); err != nil {
		return err
	}
	vhosts, err := c.fetch(path("vhosts"), columnsOf("name"))
	// A part that fails is noted, since a report is wanted most when something is wrong.
	part := func(name, vhost string, columns ...column) {
		if err != nil {
			return
		}
		c.say("")
		if partErr := c.runPart(name, vhost, namesOf(columns)); partErr != nil {
			c.say("%s failed: %s", name, partErr.Error())
		}
		err = c.ctx.Err()
	}
	for _, name := range []string{"status", "memory_breakdown", "cluster_status", "environment", "command_line_arguments", "os_env"} {
		part(name, "")
	}
	part("list_connections", "", connectionListing.allColumns()...)
	part("list_channels", "", channelListing.allColumns()...)
	part("shovel_status", "")
	part("federation_status", "")
	for _, r := range vhosts {
		vhost := r.text("name")
		part("list_queues", vhost, queueListing.allColumns()...)
		part("list_exchanges", vhost, exchangeListing.allColumns()...)
		for _, name := range []string{"list_bindings", "list_consumers", "list_permissions", "list_policies", "list_operator_policies", "list_vhost_limits"} {
			part(name, vhost)
		}
	}
	if err != nil {
		return err
	}
	c.say("\nListing the names of parameters ...")
	if err := c.list(path("parameters"), "vhost component name"); err != nil {
		return err
	}
	c.say("\nListing the names of global parameters ...")
	return c.list(path("global-parameters"), "name")
}

// runPart runs another command with its usual options, and with the banner that is its title.
func (c *call) runPart(name, vhost string, args []string) error {
	cmd, err := c.find(name)
	if err != nil {
		return err
	}
	part := *c
	part.flags = part.flagSet() // which resets the options
	part.vhost, part.args = vhost, args
	if cmd.flags != nil {
		cmd.flags(part.flags)
	}
	return cmd.run(&part)
}

func printCertificates(c *call) error {
	if err := c.nodeBanner("Certificates of node %s ..."); err != nil {
		return err
	}
	all, err := get[[]mgmtapi.ListenerCertificates](c, path("stowmq", "certificates"))
	if err != nil {
		return err
	}
	var lines []string
	rows := []row{}
	for _, l := range all {
		view := viewListeners([]mgmtapi.Listener{l.Listener})[0]
		rows = append(rows, extend(view, extend(l, nil)))
		lines = slices.Concat(lines, []string{view.String()}, describeCertificates("certfile", l.Chain), describeCertificates("cacertfile", l.Authorities))
	}
	if len(all) == 0 {
		lines = []string{"No listener has a certificate"}
	}
	c.printLines(lines, mustJSON(rows))
	return nil
}

// describeCertificates puts what matters most before each certificate's PEM, where other tools pass over it.
func describeCertificates(setting, text string) (lines []string) {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		summary := setting + ": cannot be read"
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			summary = setting + ": " + cert.Subject.String() + ", issued by " + cert.Issuer.String() + ", expires " + cert.NotAfter.Format(time.RFC3339)
		}
		lines = append(append(lines, summary), strings.Split(strings.TrimSpace(string(pem.EncodeToMemory(block))), "\n")...)
	}
	return lines
}

func listCipherSuites(c *call) error {
	if !strings.EqualFold(c.text("format"), "openssl") {
		return usagef("only the openssl format is supported")
	}
	c.banner("Listing available cipher suites in OpenSSL format")
	names := config.CipherSuiteNames()
	c.printLines(names, mustJSON(names))
	return nil
}

func listLogins(c *call) error {
	if err := c.nodeBanner(`Listing authentication attempts for node "%s" ...`); err != nil {
		return err
	}
	rows, err := get[[]row](c, path("auth", "attempts", c.reached))
	switch {
	case err != nil:
		return err
	case c.formatter == formatJSON:
		c.printResult(row{"attempts": mustJSON(rows)})
		return nil
	}
	return c.printRows(columnsOf("protocol auth_attempts auth_attempts_failed auth_attempts_succeeded"), rows)
}

// onThisHost is for a command that asks the system and not the broker, so that it cannot speak for another node.
func onThisHost(run func(*call) error) func(*call) error {
	return func(c *call) error {
		if err := c.reachNode(); err != nil {
			return err
		}
		if c.relayTo != "" {
			return failf(statusUnavailable, "This command looks at the host that it runs on. Run it on the host of %s.", c.relayTo)
		}
		return run(c)
	}
}

func listInterfaces(c *call) error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	type view struct {
		Flags     string   `json:"flags"`
		Hardware  string   `json:"hwaddr"`
		Addresses []string `json:"addresses"`
	}
	var lines []string
	views := make(map[string]view)
	for _, nic := range interfaces {
		addrs, err := nic.Addrs()
		if err != nil {
			return err
		}
		v := view{nic.Flags.String(), nic.HardwareAddr.String(), linesOf(addrs, net.Addr.String)}
		views[nic.Name] = v
		lines = append(lines, "Interface "+nic.Name, "", "flags: "+v.Flags, "hwaddr: "+v.Hardware)
		lines = append(append(lines, linesOf(v.Addresses, func(addr string) string { return "addr: " + addr })...), "")
	}
	c.printResultLines(lines, row{"interfaces": mustJSON(views), "message": mustJSON("The host reported network interfaces")})
	return nil
}

func resolveHostname(c *call) error {
	family := c.text("address-family")
	network, isKnown := map[string]string{"ipv4": "ip4", "ipv6": "ip6"}[strings.ToLower(family)]
	if !isKnown {
		return failf(statusData, "The address family must be IPv4 or IPv6")
	}
	c.banner("Resolving hostname %s to %s addresses...", c.args[0], family)
	ips, err := net.DefaultResolver.LookupIP(c.ctx, network, c.args[0])
	if err != nil {
		return failf(statusData, "Hostname does not resolve: %s", err.Error())
	}
	addresses := linesOf(ips, net.IP.String)
	c.printResultLines(addresses, row{"hostname": mustJSON(c.args[0]), "address_family": mustJSON(family), "addresses": mustJSON(addresses)})
	return nil
}

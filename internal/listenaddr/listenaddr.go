// Package listenaddr says what an address to listen on means, for all of the broker's ports alike.
package listenaddr

import (
	"net"
	"net/netip"
)

// Network returns the network that package net must be given to listen on addr
// and no more. For "tcp" it takes 0.0.0.0 to mean every IPv6 address too, which
// opens a port that a firewall with rules for IPv4 alone does not guard.
func Network(addr string) string {
	host, _, _ := net.SplitHostPort(addr) // listening reports a bad address
	if ip, err := netip.ParseAddr(host); err == nil && ip.Is4() {
		return "tcp4"
	}
	return "tcp"
}

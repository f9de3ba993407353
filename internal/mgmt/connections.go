package mgmt

import (
	"cmp"
	"crypto/tls"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/session"
)

type connectionRef struct {
	Name     string `json:"name"`
	PeerHost string `json:"peer_host"`
	PeerPort uint16 `json:"peer_port"`
}

type connectionView struct {
	connectionRef
	Node             string     `json:"node"`
	VHost            string     `json:"vhost"`
	User             string     `json:"user"`
	State            string     `json:"state"`
	Type             string     `json:"type"`
	Protocol         string     `json:"protocol"`
	AuthMechanism    string     `json:"auth_mechanism"`
	Host             string     `json:"host"`
	Port             uint16     `json:"port"`
	Channels         int        `json:"channels"`
	ChannelMax       int        `json:"channel_max"`
	FrameMax         int        `json:"frame_max"`
	Timeout          int64      `json:"timeout"`
	ConnectedAt      int64      `json:"connected_at"`
	ClientProperties amqp.Table `json:"client_properties"`
	UserProvidedName string     `json:"user_provided_name,omitempty"`
	SSL              bool       `json:"ssl"`
	SSLProtocol      *string    `json:"ssl_protocol"`
	SSLCipher        *string    `json:"ssl_cipher"`
	PeerCertSubject  *string    `json:"peer_cert_subject"`
	PeerCertIssuer   *string    `json:"peer_cert_issuer"`
	PeerCertValidity *string    `json:"peer_cert_validity"`
	Received         int64      `json:"recv_oct"`
	ReceivedDetails  details    `json:"recv_oct_details"`
	Sent             int64      `json:"send_oct"`
	SentDetails      details    `json:"send_oct_details"`
}

func splitAddr(addr net.Addr) (string, uint16) {
	parsed, _ := netip.ParseAddrPort(addr.String()) // always a TCP address
	return parsed.Addr().Unmap().String(), parsed.Port()
}

func referToConnection(info *session.ConnectionInfo) connectionRef {
	host, port := splitAddr(info.Peer)
	return connectionRef{info.Name, host, port}
}

func connectionCounts(info *session.ConnectionInfo) counts {
	return signed(info.BytesIn, info.BytesOut)
}

func (c *call) viewConnection(info *session.ConnectionInfo) connectionView {
	traffic := c.rates.connections.read(info.ClientID, nil, connectionCounts(info))
	view := connectionView{
		connectionRef: referToConnection(info), Node: c.Config.NodeName, VHost: info.VHost, User: info.User,
		State: info.State, Type: "network", Protocol: "AMQP 0-9-1", AuthMechanism: info.Mechanism,
		Channels: len(info.Channels), ChannelMax: info.ChannelMax, FrameMax: info.FrameMax,
		Timeout: int64(info.Heartbeat / time.Second), ConnectedAt: info.ConnectedAt.UnixMilli(),
		ClientProperties: info.ClientProperties, SSL: info.TLS != nil,
		Received: traffic.counts[0], ReceivedDetails: details{traffic.rates[0]},
		Sent: traffic.counts[1], SentDetails: details{traffic.rates[1]},
	}
	view.Host, view.Port = splitAddr(info.Local)
	given, _ := info.ClientProperties.Get("connection_name")
	view.UserProvidedName, _ = given.Text()
	if info.TLS == nil {
		return view
	}
	view.SSLProtocol = new(strings.Replace(tls.VersionName(info.TLS.Version), "TLS ", "tlsv", 1))
	view.SSLCipher = new(tls.CipherSuiteName(info.TLS.CipherSuite))
	if chain := info.TLS.PeerCertificates; len(chain) > 0 {
		cert := chain[0]
		view.PeerCertSubject, view.PeerCertIssuer = new(cert.Subject.String()), new(cert.Issuer.String())
		view.PeerCertValidity = new(cert.NotBefore.Format(time.RFC3339) + " - " + cert.NotAfter.Format(time.RFC3339))
	}
	return view
}

// connections returns those that the path selects and the caller may see.
// Without the given tag, that is their own.
func (c *call) connections(tag access) ([]*session.ConnectionInfo, error) {
	c.rates.watched.Store(time.Now().Unix())
	if user, named := c.params["user"]; named && user != c.user.Name && !c.is(tag) {
		return nil, refused(refusals[tag])
	}
	var selected []*session.ConnectionInfo
	for _, info := range c.allConnections() {
		if c.selects("connection", info.Name) && c.selects("vhost", info.VHost) && c.selects("user", info.User) {
			selected = append(selected, info)
		}
	}
	found := len(selected)
	selected = slices.DeleteFunc(selected, func(info *session.ConnectionInfo) bool { return info.User != c.user.Name && !c.is(tag) })
	switch _, named := c.params["connection"]; {
	case named && found == 0:
		return nil, errNotFound
	case named && len(selected) == 0:
		return nil, refused(refusals[tag])
	}
	return selected, nil
}

// selects tells whether the path names this value, or none at all.
func (c *call) selects(param, value string) bool {
	wanted, named := c.params[param]
	return !named || wanted == value
}

func listConnections(c *call) error {
	connections, err := c.connections(monitoring)
	if err != nil {
		return err
	}
	return list(c, connections, c.viewConnection)
}

func getConnection(c *call) error {
	connections, err := c.connections(monitoring)
	if err != nil {
		return err
	}
	return c.show(c.viewConnection(connections[0]))
}

func closeConnections(c *call) error {
	connections, err := c.connections(administrator)
	for _, info := range connections {
		info.Close(cmp.Or(c.r.Header.Get("X-Reason"), "Closed via management plugin"))
	}
	return c.done(false, err)
}

func (a *API) allConnections() []*session.ConnectionInfo {
	infos := a.Sessions.Connections()
	all := make([]*session.ConnectionInfo, len(infos))
	for i := range infos {
		all[i] = &infos[i]
	}
	return all
}

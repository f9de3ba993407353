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
	"github.com/stowmq/stowmq/internal/auth/certname"
	"github.com/stowmq/stowmq/internal/front/amqpport"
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
	ActingUser       string     `json:"user_who_performed_action"`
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
	ContainerID      string     `json:"container_id,omitempty"`
	UserProvidedName string     `json:"user_provided_name,omitempty"`
	SSL              bool       `json:"ssl"`
	SSLProtocol      *string    `json:"ssl_protocol"`
	SSLCipher        *string    `json:"ssl_cipher"`
	SSLKeyExchange   *string    `json:"ssl_key_exchange"`
	SSLHash          *string    `json:"ssl_hash"`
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

func referToConnection(info *amqpport.ConnectionInfo) connectionRef {
	host, port := splitAddr(info.Peer)
	return connectionRef{info.Name, host, port}
}

func connectionCounts(info *amqpport.ConnectionInfo) counts {
	return signed(info.BytesIn, info.BytesOut)
}

func (a *API) viewConnection(info *amqpport.ConnectionInfo) connectionView {
	traffic := a.rates.connections.read(info.ClientID, nil, connectionCounts(info))
	view := connectionView{
		connectionRef: referToConnection(info), Node: a.Config.NodeName, VHost: info.VHost, User: info.User, ActingUser: info.User,
		State: info.State, Type: "network", Protocol: info.Protocol, AuthMechanism: info.Mechanism,
		Channels: len(info.Channels), ChannelMax: info.ChannelMax, FrameMax: info.FrameMax,
		Timeout: int64(info.Heartbeat / time.Second), ConnectedAt: info.ConnectedAt.UnixMilli(),
		ClientProperties: info.ClientProperties, ContainerID: info.ContainerID, SSL: info.TLS != nil,
		Received: traffic.counts[0], ReceivedDetails: details{traffic.rates[0]},
		Sent: traffic.counts[1], SentDetails: details{traffic.rates[1]},
	}
	view.Host, view.Port = splitAddr(info.Local)
	view.UserProvidedName = info.ClientProperties.Text("connection_name")
	if info.TLS == nil {
		return view
	}
	view.SSLProtocol = new(strings.Replace(tls.VersionName(info.TLS.Version), "TLS ", "tlsv", 1))
	view.SSLCipher = new(tls.CipherSuiteName(info.TLS.CipherSuite))
	view.SSLKeyExchange, view.SSLHash = suiteParts(*view.SSLCipher)
	if chain := info.TLS.PeerCertificates; len(chain) > 0 {
		cert := chain[0]
		view.PeerCertSubject, view.PeerCertIssuer = new(certname.Distinguished(cert.RawSubject)), new(certname.Distinguished(cert.RawIssuer))
		view.PeerCertValidity = new(cert.NotBefore.Format(time.RFC3339) + " - " + cert.NotAfter.Format(time.RFC3339))
	}
	return view
}

// suiteParts reads the name of a cipher suite, such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256.
// Those of TLS 1.3 name no key exchange, which RabbitMQ shows as any.
func suiteParts(suite string) (keyExchange, hash *string) {
	suite = strings.ToLower(strings.TrimPrefix(suite, "TLS_"))
	exchange, _, named := strings.Cut(suite, "_with_")
	if !named {
		exchange = "any"
	}
	return &exchange, new(suite[strings.LastIndex(suite, "_")+1:])
}

// connection is a client as its own node describes it.
type connection struct {
	View     connectionView
	ClientID uint64
	Channels []channelView
	// Sessions is nil unless it speaks AMQP 1.0.
	Sessions []amqpport.SessionInfo
}

// selection picks connections. A field that is nil picks all.
type selection struct{ Name, VHost, User *string }

func (s selection) has(info *amqpport.ConnectionInfo) bool {
	fits := func(wanted *string, value string) bool { return wanted == nil || *wanted == value }
	return fits(s.Name, info.Name) && fits(s.VHost, info.VHost) && fits(s.User, info.User)
}

func (a *API) describeConnections(s selection) (selected []*connection) {
	a.rates.watched.Store(time.Now().Unix())
	for _, info := range a.Sessions.Connections() {
		if !s.has(&info) {
			continue
		}
		conn := &connection{View: a.viewConnection(&info), ClientID: info.ClientID, Sessions: info.Sessions}
		for i := range info.Channels {
			conn.Channels = append(conn.Channels, a.viewChannel(conn, &info.Channels[i]))
		}
		selected = append(selected, conn)
	}
	return selected
}

// findConnections asks all nodes, whatever the caller may see.
func (c *call) findConnections(s selection) []*connection {
	return slices.Concat(connectionsService.askAll(c, s)...)
}

// named returns a segment of the path, or nil if the route has none of that name.
func (c *call) named(param string) *string {
	if value, ok := c.params[param]; ok {
		return &value
	}
	return nil
}

// connections returns those that the path selects and the caller may see.
// Without the given tag, that is their own.
func (c *call) connections(tag access) ([]*connection, error) {
	s := selection{c.named("connection"), c.named("vhost"), c.named("user")}
	if s.User != nil && *s.User != c.user.Name && !c.is(tag) {
		return nil, refused(refusals[tag])
	}
	selected := c.findConnections(s)
	found := len(selected)
	selected = slices.DeleteFunc(selected, func(conn *connection) bool { return conn.View.User != c.user.Name && !c.is(tag) })
	switch {
	case s.Name != nil && found == 0:
		return nil, cmp.Or[error](c.needMajority(), errNotFound) // it may be on a node that is out of reach
	case s.Name != nil && len(selected) == 0:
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
	return list(c, connections, func(conn *connection) connectionView { return conn.View })
}

func getConnection(c *call) error {
	connections, err := c.connections(monitoring)
	if err != nil {
		return err
	}
	return c.show(connections[0].View)
}

func closeConnections(c *call) error {
	connections, err := c.connections(administrator)
	if err != nil {
		return err
	}
	byNode, all := make(map[string][]uint64), make([]uint64, len(connections))
	for i, conn := range connections {
		byNode[conn.View.Node], all[i] = append(byNode[conn.View.Node], conn.ClientID), conn.ClientID
	}
	if err := c.Broker.ReviewClosing(c.review, all); err != nil {
		return err
	}
	for node, clients := range byNode {
		if _, failed := closeService.ask(c, node, closeRequest{clients, cmp.Or(c.r.Header.Get("X-Reason"), "Closed via management plugin")}); failed != nil {
			err = errSilent(node)
		}
	}
	if c.named("connection") == nil {
		err = cmp.Or(err, c.needMajority()) // the nodes that are out of reach keep theirs
	}
	return c.done(false, err)
}

type closeRequest struct {
	Clients []uint64
	Reason  string
}

func (a *API) closeOwn(order closeRequest) struct{} {
	slices.Sort(order.Clients)
	for _, info := range a.Sessions.Connections() {
		if _, listed := slices.BinarySearch(order.Clients, info.ClientID); listed {
			info.Close(order.Reason)
		}
	}
	return struct{}{}
}

package amqp

// CloseReason is the arguments of [ConnectionClose] and [ChannelClose], and
// converts to either.
type CloseReason struct {
	ReplyCode Code
	ReplyText string
	ClassID   uint16
	MethodID  uint16
}

func (m *CloseReason) fields(c *codec) {
	c.code(&m.ReplyCode)
	c.shortString(&m.ReplyText)
	c.short(&m.ClassID)
	c.short(&m.MethodID)
}

// ConnectionStart opens the handshake.
type ConnectionStart struct {
	VersionMajor     uint8
	VersionMinor     uint8
	ServerProperties Table
	Mechanisms       string
	Locales          string
}

// ID implements [Method].
func (*ConnectionStart) ID() MethodID { return IDConnectionStart }

func (m *ConnectionStart) fields(c *codec) {
	c.octet(&m.VersionMajor)
	c.octet(&m.VersionMinor)
	c.table(&m.ServerProperties)
	c.longString(&m.Mechanisms)
	c.longString(&m.Locales)
}

// ConnectionStartOk picks a login mechanism and answers it.
type ConnectionStartOk struct {
	ClientProperties Table
	Mechanism        string
	Response         string
	Locale           string
}

// ID implements [Method].
func (*ConnectionStartOk) ID() MethodID { return IDConnectionStartOk }

func (m *ConnectionStartOk) fields(c *codec) {
	c.table(&m.ClientProperties)
	c.shortString(&m.Mechanism)
	c.longString(&m.Response)
	c.shortString(&m.Locale)
}

// ConnectionSecure is a login challenge.
type ConnectionSecure struct{ Challenge string }

// ID implements [Method].
func (*ConnectionSecure) ID() MethodID { return IDConnectionSecure }

func (m *ConnectionSecure) fields(c *codec) { c.longString(&m.Challenge) }

// ConnectionSecureOk answers a login challenge.
type ConnectionSecureOk struct{ Response string }

// ID implements [Method].
func (*ConnectionSecureOk) ID() MethodID { return IDConnectionSecureOk }

func (m *ConnectionSecureOk) fields(c *codec) { c.longString(&m.Response) }

// ConnectionTune proposes the connection's limits.
type ConnectionTune struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

// ID implements [Method].
func (*ConnectionTune) ID() MethodID { return IDConnectionTune }

func (m *ConnectionTune) fields(c *codec) {
	c.short(&m.ChannelMax)
	c.long(&m.FrameMax)
	c.short(&m.Heartbeat)
}

// ConnectionTuneOk settles the connection's limits.
type ConnectionTuneOk struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

// ID implements [Method].
func (*ConnectionTuneOk) ID() MethodID { return IDConnectionTuneOk }

func (m *ConnectionTuneOk) fields(c *codec) {
	c.short(&m.ChannelMax)
	c.long(&m.FrameMax)
	c.short(&m.Heartbeat)
}

// ConnectionOpen picks the virtual host.
type ConnectionOpen struct{ VirtualHost string }

// ID implements [Method].
func (*ConnectionOpen) ID() MethodID { return IDConnectionOpen }

func (m *ConnectionOpen) fields(c *codec) {
	c.names(&m.VirtualHost)
	c.shortString(new(string))
	c.bits(new(bool))
}

// ConnectionOpenOk ends the handshake.
type ConnectionOpenOk struct{}

// ID implements [Method].
func (*ConnectionOpenOk) ID() MethodID { return IDConnectionOpenOk }

func (*ConnectionOpenOk) fields(c *codec) { c.shortString(new(string)) }

// ConnectionClose ends the connection.
type ConnectionClose CloseReason

// ID implements [Method].
func (*ConnectionClose) ID() MethodID { return IDConnectionClose }

func (m *ConnectionClose) fields(c *codec) { (*CloseReason)(m).fields(c) }

// ConnectionCloseOk answers ConnectionClose.
type ConnectionCloseOk struct{}

// ID implements [Method].
func (*ConnectionCloseOk) ID() MethodID { return IDConnectionCloseOk }

func (*ConnectionCloseOk) fields(*codec) {}

// ConnectionBlocked tells a publisher that the server has stopped reading.
type ConnectionBlocked struct{ Reason string }

// ID implements [Method].
func (*ConnectionBlocked) ID() MethodID { return IDConnectionBlocked }

func (m *ConnectionBlocked) fields(c *codec) { c.shortString(&m.Reason) }

// ConnectionUnblocked tells a publisher that the server reads again.
type ConnectionUnblocked struct{}

// ID implements [Method].
func (*ConnectionUnblocked) ID() MethodID { return IDConnectionUnblocked }

func (*ConnectionUnblocked) fields(*codec) {}

// ConnectionUpdateSecret renews the login's credentials.
type ConnectionUpdateSecret struct {
	NewSecret string
	Reason    string
}

// ID implements [Method].
func (*ConnectionUpdateSecret) ID() MethodID { return IDConnectionUpdateSecret }

func (m *ConnectionUpdateSecret) fields(c *codec) {
	c.longString(&m.NewSecret)
	c.shortString(&m.Reason)
}

// ConnectionUpdateSecretOk answers ConnectionUpdateSecret.
type ConnectionUpdateSecretOk struct{}

// ID implements [Method].
func (*ConnectionUpdateSecretOk) ID() MethodID { return IDConnectionUpdateSecretOk }

func (*ConnectionUpdateSecretOk) fields(*codec) {}

// ChannelOpen opens the frame's channel.
type ChannelOpen struct{}

// ID implements [Method].
func (*ChannelOpen) ID() MethodID { return IDChannelOpen }

func (*ChannelOpen) fields(c *codec) { c.shortString(new(string)) }

// ChannelOpenOk answers ChannelOpen.
type ChannelOpenOk struct{}

// ID implements [Method].
func (*ChannelOpenOk) ID() MethodID { return IDChannelOpenOk }

func (*ChannelOpenOk) fields(c *codec) { c.longString(new(string)) }

// ChannelFlow pauses or resumes content.
type ChannelFlow struct{ Active bool }

// ID implements [Method].
func (*ChannelFlow) ID() MethodID { return IDChannelFlow }

func (m *ChannelFlow) fields(c *codec) { c.bits(&m.Active) }

// ChannelFlowOk answers ChannelFlow.
type ChannelFlowOk struct{ Active bool }

// ID implements [Method].
func (*ChannelFlowOk) ID() MethodID { return IDChannelFlowOk }

func (m *ChannelFlowOk) fields(c *codec) { c.bits(&m.Active) }

// ChannelClose ends the channel.
type ChannelClose CloseReason

// ID implements [Method].
func (*ChannelClose) ID() MethodID { return IDChannelClose }

func (m *ChannelClose) fields(c *codec) { (*CloseReason)(m).fields(c) }

// ChannelCloseOk answers ChannelClose.
type ChannelCloseOk struct{}

// ID implements [Method].
func (*ChannelCloseOk) ID() MethodID { return IDChannelCloseOk }

func (*ChannelCloseOk) fields(*codec) {}

// AccessRequest is a relic of AMQP 0-8 that some clients still send.
type AccessRequest struct {
	Realm     string
	Exclusive bool
	Passive   bool
	Active    bool
	Write     bool
	Read      bool
}

// ID implements [Method].
func (*AccessRequest) ID() MethodID { return IDAccessRequest }

func (m *AccessRequest) fields(c *codec) {
	c.shortString(&m.Realm)
	c.bits(&m.Exclusive, &m.Passive, &m.Active, &m.Write, &m.Read)
}

// AccessRequestOk answers AccessRequest.
type AccessRequestOk struct{ Ticket uint16 }

// ID implements [Method].
func (*AccessRequestOk) ID() MethodID { return IDAccessRequestOk }

func (m *AccessRequestOk) fields(c *codec) { c.short(&m.Ticket) }

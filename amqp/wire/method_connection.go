package wire

// Tuning holds the limits that the handshake agrees on. Heartbeat is in seconds.
type Tuning struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

func (m *Tuning) fields(c *codec) {
	c.short(&m.ChannelMax)
	c.long(&m.FrameMax)
	c.short(&m.Heartbeat)
}

// CloseReason says why a connection or channel ends.
type CloseReason struct {
	Code Code
	Text string
	// Cause is the method that failed, or zero.
	Cause MethodID
}

func (m *CloseReason) fields(c *codec) {
	c.short((*uint16)(&m.Code))
	c.shortString(&m.Text)
	c.long((*uint32)(&m.Cause))
}

// ConnectionStart opens the handshake.
type ConnectionStart struct {
	VersionMajor     uint8
	VersionMinor     uint8
	ServerProperties Table
	Mechanisms       string
	Locales          string
}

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

func (*ConnectionStartOk) ID() MethodID { return IDConnectionStartOk }
func (m *ConnectionStartOk) fields(c *codec) {
	c.table(&m.ClientProperties)
	c.shortString(&m.Mechanism)
	c.longString(&m.Response)
	c.shortString(&m.Locale)
}

// ConnectionSecure asks for more login data.
type ConnectionSecure struct{ Challenge string }

func (*ConnectionSecure) ID() MethodID      { return IDConnectionSecure }
func (m *ConnectionSecure) fields(c *codec) { c.longString(&m.Challenge) }

// ConnectionSecureOk answers ConnectionSecure.
type ConnectionSecureOk struct{ Response string }

func (*ConnectionSecureOk) ID() MethodID      { return IDConnectionSecureOk }
func (m *ConnectionSecureOk) fields(c *codec) { c.longString(&m.Response) }

// ConnectionTune offers the server's limits.
type ConnectionTune struct{ Tuning }

func (*ConnectionTune) ID() MethodID { return IDConnectionTune }

// ConnectionTuneOk sets the limits in force.
type ConnectionTuneOk struct{ Tuning }

func (*ConnectionTuneOk) ID() MethodID { return IDConnectionTuneOk }

// ConnectionOpen selects a virtual host.
type ConnectionOpen struct{ VirtualHost string }

func (*ConnectionOpen) ID() MethodID { return IDConnectionOpen }
func (m *ConnectionOpen) fields(c *codec) {
	c.shortString(&m.VirtualHost)
	c.reservedString()
	c.bits()
}

// ConnectionOpenOk answers ConnectionOpen.
type ConnectionOpenOk struct{}

func (*ConnectionOpenOk) ID() MethodID    { return IDConnectionOpenOk }
func (*ConnectionOpenOk) fields(c *codec) { c.reservedString() }

// ConnectionClose ends a connection.
type ConnectionClose struct{ CloseReason }

func (*ConnectionClose) ID() MethodID { return IDConnectionClose }

// ConnectionCloseOk answers ConnectionClose.
type ConnectionCloseOk struct{ noFields }

func (*ConnectionCloseOk) ID() MethodID { return IDConnectionCloseOk }

// ConnectionBlocked says that the server has stopped taking publishes.
type ConnectionBlocked struct{ Reason string }

func (*ConnectionBlocked) ID() MethodID      { return IDConnectionBlocked }
func (m *ConnectionBlocked) fields(c *codec) { c.shortString(&m.Reason) }

// ConnectionUnblocked says that the server takes publishes again.
type ConnectionUnblocked struct{ noFields }

func (*ConnectionUnblocked) ID() MethodID { return IDConnectionUnblocked }

// ConnectionUpdateSecret renews a credential that expires.
type ConnectionUpdateSecret struct {
	NewSecret string
	Reason    string
}

func (*ConnectionUpdateSecret) ID() MethodID { return IDConnectionUpdateSecret }
func (m *ConnectionUpdateSecret) fields(c *codec) {
	c.longString(&m.NewSecret)
	c.shortString(&m.Reason)
}

// ConnectionUpdateSecretOk answers ConnectionUpdateSecret.
type ConnectionUpdateSecretOk struct{ noFields }

func (*ConnectionUpdateSecretOk) ID() MethodID { return IDConnectionUpdateSecretOk }

package wire

// ChannelOpen opens a channel.
type ChannelOpen struct{}

func (*ChannelOpen) ID() MethodID    { return IDChannelOpen }
func (*ChannelOpen) fields(c *codec) { c.reservedString() }

// ChannelOpenOk answers ChannelOpen.
type ChannelOpenOk struct{}

func (*ChannelOpenOk) ID() MethodID    { return IDChannelOpenOk }
func (*ChannelOpenOk) fields(c *codec) { c.longString(new(string)) }

// ChannelFlow pauses or resumes content.
type ChannelFlow struct{ Active bool }

func (*ChannelFlow) ID() MethodID      { return IDChannelFlow }
func (m *ChannelFlow) fields(c *codec) { c.bits(&m.Active) }

// ChannelFlowOk answers ChannelFlow.
type ChannelFlowOk struct{ Active bool }

func (*ChannelFlowOk) ID() MethodID      { return IDChannelFlowOk }
func (m *ChannelFlowOk) fields(c *codec) { c.bits(&m.Active) }

// ChannelClose ends a channel.
type ChannelClose struct{ CloseReason }

func (*ChannelClose) ID() MethodID { return IDChannelClose }

// ChannelCloseOk answers ChannelClose.
type ChannelCloseOk struct{ noFields }

func (*ChannelCloseOk) ID() MethodID { return IDChannelCloseOk }

// AccessRequest is a remnant of AMQP 0-8 that older clients still send.
type AccessRequest struct {
	Realm     string
	Exclusive bool
	Passive   bool
	Active    bool
	Write     bool
	Read      bool
}

func (*AccessRequest) ID() MethodID { return IDAccessRequest }
func (m *AccessRequest) fields(c *codec) {
	c.shortString(&m.Realm)
	c.bits(&m.Exclusive, &m.Passive, &m.Active, &m.Write, &m.Read)
}

// AccessRequestOk answers AccessRequest.
type AccessRequestOk struct{ Ticket uint16 }

func (*AccessRequestOk) ID() MethodID      { return IDAccessRequestOk }
func (m *AccessRequestOk) fields(c *codec) { c.short(&m.Ticket) }

// ConfirmSelect turns on publisher confirms.
type ConfirmSelect struct{ NoWait bool }

func (*ConfirmSelect) ID() MethodID      { return IDConfirmSelect }
func (m *ConfirmSelect) fields(c *codec) { c.bits(&m.NoWait) }

// ConfirmSelectOk answers ConfirmSelect.
type ConfirmSelectOk struct{ noFields }

func (*ConfirmSelectOk) ID() MethodID { return IDConfirmSelectOk }

// TxSelect makes a channel transactional.
type TxSelect struct{ noFields }

func (*TxSelect) ID() MethodID { return IDTxSelect }

// TxSelectOk answers TxSelect.
type TxSelectOk struct{ noFields }

func (*TxSelectOk) ID() MethodID { return IDTxSelectOk }

// TxCommit applies the open transaction.
type TxCommit struct{ noFields }

func (*TxCommit) ID() MethodID { return IDTxCommit }

// TxCommitOk answers TxCommit.
type TxCommitOk struct{ noFields }

func (*TxCommitOk) ID() MethodID { return IDTxCommitOk }

// TxRollback abandons the open transaction.
type TxRollback struct{ noFields }

func (*TxRollback) ID() MethodID { return IDTxRollback }

// TxRollbackOk answers TxRollback.
type TxRollbackOk struct{ noFields }

func (*TxRollbackOk) ID() MethodID { return IDTxRollbackOk }

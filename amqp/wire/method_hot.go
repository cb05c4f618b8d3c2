package wire

// The methods sent for every message have their own Decode and AppendFrame.
// They do what ParseMethod and AppendMethod do, but a call through the Method
// interface would move the method and its codec to the heap.

// Decode reads the payload of a method frame whose id is IDBasicPublish.
func (m *BasicPublish) Decode(payload []byte) error {
	c := decoder(payload)
	m.fields(&c)
	return c.err
}

// AppendFrame appends the method as a frame.
func (m *BasicPublish) AppendFrame(dst []byte, channel uint16) []byte {
	c := encoder(dst, channel, IDBasicPublish)
	m.fields(&c)
	return endFrame(c.buf, len(dst))
}

// Decode reads the payload of a method frame whose id is IDBasicDeliver.
func (m *BasicDeliver) Decode(payload []byte) error {
	c := decoder(payload)
	m.fields(&c)
	return c.err
}

// AppendFrame appends the method as a frame.
func (m *BasicDeliver) AppendFrame(dst []byte, channel uint16) []byte {
	c := encoder(dst, channel, IDBasicDeliver)
	m.fields(&c)
	return endFrame(c.buf, len(dst))
}

// Decode reads the payload of a method frame whose id is IDBasicAck.
func (m *BasicAck) Decode(payload []byte) error {
	c := decoder(payload)
	m.fields(&c)
	return c.err
}

// AppendFrame appends the method as a frame.
func (m *BasicAck) AppendFrame(dst []byte, channel uint16) []byte {
	c := encoder(dst, channel, IDBasicAck)
	m.fields(&c)
	return endFrame(c.buf, len(dst))
}

// Decode reads the payload of a method frame whose id is IDBasicNack.
func (m *BasicNack) Decode(payload []byte) error {
	c := decoder(payload)
	m.fields(&c)
	return c.err
}

// AppendFrame appends the method as a frame.
func (m *BasicNack) AppendFrame(dst []byte, channel uint16) []byte {
	c := encoder(dst, channel, IDBasicNack)
	m.fields(&c)
	return endFrame(c.buf, len(dst))
}

// Decode reads the payload of a method frame whose id is IDBasicReject.
func (m *BasicReject) Decode(payload []byte) error {
	c := decoder(payload)
	m.fields(&c)
	return c.err
}

// AppendFrame appends the method as a frame.
func (m *BasicReject) AppendFrame(dst []byte, channel uint16) []byte {
	c := encoder(dst, channel, IDBasicReject)
	m.fields(&c)
	return endFrame(c.buf, len(dst))
}

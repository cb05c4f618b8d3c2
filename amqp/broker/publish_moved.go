package broker

import (
	"github.com/warrenmq/warren/amqp/wire"
)

// MovedFromHeader marks a message that is being moved here from another broker. It holds the
// exchange and the routing key that the message had there, and counts on the default exchange only.
const MovedFromHeader = "x-warren-moved-from"

// restoreOrigin makes a moved message what it was at its source, and returns what to route in
// its place: the one queue that it was sent to, whatever its CC header says.
func (c *Client) restoreOrigin(m *Message, header wire.Value) (address Message, err error) {
	// Consumers believe a delivery's exchange as they believe its user id.
	if !c.impersonates() {
		return address, wire.Errorf(wire.AccessRefused, "header '%s' needs a user with the impersonator tag", MovedFromHeader)
	}
	origin := appendTexts(nil, header)
	if len(origin) != 2 || max(len(origin[0]), len(origin[1])) > wire.MaxShortString {
		return address, wire.Errorf(wire.PreconditionFailed, "invalid message: header '%s' must be an array of an exchange and a routing key", MovedFromHeader)
	}
	address.RoutingKey = m.RoutingKey
	m.Exchange, m.RoutingKey = origin[0], origin[1]
	if headers := m.Properties.Headers().Without(MovedFromHeader); len(headers) > 0 {
		m.Properties = m.Properties.With(wire.Headers, headers)
	} else {
		m.Properties = m.Properties.Without(wire.Headers)
	}
	_, m.Died = m.Properties.Headers().Get(headerDeath) // Its count goes on from where it was.
	return address, nil
}

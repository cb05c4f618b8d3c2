package broker

import (
	"bytes"
	"slices"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/fsm/queue"
)

const headerDeath = "x-death"

// bury rewrites a message as the dead letter that it has become.
func (m *Message) bury(letter *queue.DeadLetter) {
	route, headers := letter.Route, m.Properties.Headers()
	if route.Delayed {
		// As in RabbitMQ's plugin, a negative delay is one that has been served.
		delay, _ := headers.Get(meta.DelayHeader)
		if millis, ok := delay.Int(); ok {
			m.Properties = m.Properties.With(wire.Headers, headers.With(meta.DelayHeader, wire.IntValue(-millis)))
		}
		return
	}
	headers = headers.With(headerDeath, m.deathsWith(letter))
	for _, prefix := range []string{"x-first-death-", "x-last-death-"} {
		if prefix == "x-last-death-" || !m.Died {
			headers = headers.With(prefix+"queue", wire.TextValue(route.Queue)).
				With(prefix+"reason", wire.TextValue(letter.Reason.String())).
				With(prefix+"exchange", wire.TextValue(m.Exchange))
		}
	}
	m.Died, m.Exchange = true, route.Exchange
	if route.RoutingKey != nil {
		m.RoutingKey, m.BCC, headers = route.RoutingKey, nil, headers.Without(headerCC)
	}
	m.Properties = m.Properties.Without(wire.Expiration).With(wire.Headers, headers)
}

// death is one entry of the x-death header.
type death wire.Table

func (d death) text(name string) []byte {
	value, _ := wire.Table(d).Get(name)
	text, _ := value.Text()
	return text
}

// deaths lists a message's deaths, latest first. What a publisher claims is not believed.
func (m *Message) deaths() []death {
	var deaths []death
	if header, _ := m.Properties.Headers().Get(headerDeath); m.Died {
		for item := range header.Items() {
			table, _ := item.Table()
			deaths = append(deaths, death(table))
		}
	}
	return deaths
}

// deathsWith returns the x-death header, which has one entry for each queue and reason.
func (m *Message) deathsWith(letter *queue.DeadLetter) wire.Value {
	entries := []wire.Value{wire.TableValue(m.firstDeath(letter))}
	for _, d := range m.deaths() {
		entry := wire.Table(d)
		if !bytes.Equal(d.text("queue"), letter.Route.Queue) || string(d.text("reason")) != letter.Reason.String() {
			entries = append(entries, wire.TableValue(entry))
			continue
		}
		value, _ := entry.Get("count")
		count, _ := value.Int()
		entries[0] = wire.TableValue(entry.With("count", wire.IntValue(count+1)))
	}
	return wire.ArrayValue(entries...)
}

func (m *Message) firstDeath(letter *queue.DeadLetter) wire.Table {
	keys := m.appendKeys(nil)
	shown := make([]wire.Value, len(keys)-len(m.BCC))
	for i := range shown {
		shown[i] = wire.TextValue(keys[i])
	}
	entry := wire.Table(nil).
		Append("count", wire.IntValue(1)).
		Append("reason", wire.TextValue(letter.Reason.String())).
		Append("queue", wire.TextValue(letter.Route.Queue)).
		Append("time", wire.TimestampValue(uint64(letter.Time/1000))).
		Append("exchange", wire.TextValue(m.Exchange)).
		Append("routing-keys", wire.ArrayValue(shown...))
	if expiration, ok := m.Properties.Get(wire.Expiration); ok {
		entry = entry.Append("original-expiration", wire.TextValue(expiration))
	}
	return entry
}

// closesCycle reports whether a dead letter has died in target before, with no
// rejection since. No client would ever stop it going round.
func closesCycle(deaths []death, target string) bool {
	at := slices.IndexFunc(deaths, func(d death) bool { return string(d.text("queue")) == target })
	return at >= 0 && !slices.ContainsFunc(deaths[:at+1], func(d death) bool {
		return string(d.text("reason")) == queue.DropRejected.String()
	})
}

package meta

import (
	"maps"

	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/proto/metapb"
)

// MaxPendingRequests bounds the results kept for one session. A request that
// falls this far behind the session's latest is answered as stale.
const MaxPendingRequests = 1 << 14

// runOnce runs a command unless it has run before, and returns its encoded result.
func (m *Machine) runOnce(command *metapb.Command) []byte {
	id := command.Request
	if id == nil {
		return encode(m.run(command))
	}
	if !m.Roster().Live(id.Session) {
		return encode(sessionEnded(id.Session))
	}
	requests := m.requests[id.Session]
	if requests == nil {
		requests = &metapb.Requests{Session: id.Session, Results: map[uint64][]byte{}}
		m.requests[id.Session] = requests
	}
	if result, ok := requests.Results[id.Number]; ok {
		return result
	}
	settle(requests, max(id.SettledBelow, id.Number-min(id.Number, MaxPendingRequests-1)))
	if id.Number < requests.SettledBelow {
		return encode(refuse(metapb.Status_STATUS_STALE, "request %d is too old to run", id.Number))
	}
	result := encode(m.run(command))
	requests.Results[id.Number] = result
	return result
}

// settle forgets the results of the requests below a number.
func settle(requests *metapb.Requests, below uint64) {
	if below <= requests.SettledBelow {
		return
	}
	if below-requests.SettledBelow > uint64(len(requests.Results)) {
		maps.DeleteFunc(requests.Results, func(number uint64, _ []byte) bool { return number < below })
	} else {
		for number := requests.SettledBelow; number < below; number++ {
			delete(requests.Results, number)
		}
	}
	requests.SettledBelow = below
}

var deterministic = proto.MarshalOptions{Deterministic: true}

// encode marshals a message made of decoded parts. Marshalling fails only for
// strings that are not UTF-8, and decoding has refused those.
func encode(message proto.Message) []byte {
	data, _ := deterministic.Marshal(message)
	return data
}

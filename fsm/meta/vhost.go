package meta

import (
	"maps"
	"slices"

	"github.com/google/btree"
	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/proto/metapb"
)

// The names of the limits of vhosts and users.
const (
	MaxConnections = "max-connections"
	MaxQueues      = "max-queues"
	MaxChannels    = "max-channels"
)

const treeDegree = 32

type vhost struct {
	record    *metapb.Vhost
	exchanges map[string]*exchange
	// queues and queueNames leave out holding queues.
	queues     map[string]*queue
	queueNames *btree.BTreeG[*queue]
	bindings   map[bindingKey]*binding

	permissions      map[string]*metapb.Permission
	topicPermissions map[topicKey]*metapb.TopicPermission
	policies         *policySet
}

func newVhost(record *metapb.Vhost) *vhost {
	return &vhost{
		record:           record,
		exchanges:        map[string]*exchange{},
		queues:           map[string]*queue{},
		queueNames:       btree.NewG(treeDegree, func(a, b *queue) bool { return a.record.Name < b.record.Name }),
		bindings:         map[bindingKey]*binding{},
		permissions:      map[string]*metapb.Permission{},
		topicPermissions: map[topicKey]*metapb.TopicPermission{},
		policies:         &policySet{},
	}
}

// absentVhost stands in for a vhost that does not exist. It stays empty.
var absentVhost = newVhost(nil)

// vhost is for lookups and deletions, to which a missing vhost is an empty one.
func (s *state) vhost(name string) *vhost {
	if v := s.vhosts[name]; v != nil {
		return v
	}
	return absentVhost
}

// selectVhosts returns the named vhost, or all of them by name for the empty name.
func (s *state) selectVhosts(name string) []*vhost {
	if name != "" {
		return []*vhost{s.vhost(name)}
	}
	return sortedValues(s.vhosts)
}

func sortedValues[V any](entries map[string]V) []V {
	values := make([]V, 0, len(entries))
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		values = append(values, entries[name])
	}
	return values
}

func (s *state) putVhost(record *metapb.Vhost) *metapb.Result {
	if record.Name == "" {
		return refuse(metapb.Status_STATUS_INVALID, "a vhost needs a name")
	}
	s.accessChanged = s.index
	if v := s.vhosts[record.Name]; v != nil {
		record.Created, record.Limits = v.record.Created, v.record.Limits
		assign(s, &v.record, record)
		return done(true)
	}
	record.Created = s.index
	put(s, s.vhosts, record.Name, newVhost(record))
	for _, builtin := range builtinExchanges(record.Name) {
		s.declareExchange(builtin)
	}
	return done(false)
}

func (s *state) deleteVhost(name string) *metapb.Result {
	v := s.vhost(name)
	for _, e := range v.exchanges {
		s.removeExchange(e)
	}
	for _, q := range v.queues {
		s.removeQueue(q)
	}
	s.accessChanged = s.index
	return done(remove(s.vhosts, name))
}

func (s *state) setLimit(limit *metapb.Limit) *metapb.Result {
	if _, ofUser := limit.Subject.(*metapb.Limit_User); ofUser {
		if s.users[limit.GetUser()] == nil {
			return noUser(limit.GetUser())
		}
		user := proto.CloneOf(s.users[limit.GetUser()])
		user.Limits = withLimit(user.Limits, limit)
		return done(put(s, s.users, user.Name, user))
	}
	v := s.vhosts[limit.GetVhost()]
	if v == nil {
		return noVhost(limit.GetVhost())
	}
	record := proto.CloneOf(v.record)
	record.Limits = withLimit(record.Limits, limit)
	assign(s, &v.record, record)
	return done(true)
}

func withLimit(limits map[string]int64, limit *metapb.Limit) map[string]int64 {
	switch {
	case limit.Name == "":
		return nil
	case limit.Value == nil:
		delete(limits, limit.Name)
	case limits == nil:
		return map[string]int64{limit.Name: *limit.Value}
	default:
		limits[limit.Name] = *limit.Value
	}
	return limits
}

// Limit returns one of a vhost's or a user's limits, if it is in force.
func Limit(limits map[string]int64, name string) (int64, bool) {
	limit, ok := limits[name]
	return limit, ok && limit >= 0
}

// Vhost returns the named vhost, or nil.
func (m *Machine) Vhost(name string) *metapb.Vhost {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.vhost(name).record
}

// Vhosts returns all vhosts by name.
func (m *Machine) Vhosts() []*metapb.Vhost {
	m.mu.RLock()
	defer m.mu.RUnlock()
	records := make([]*metapb.Vhost, 0, len(m.vhosts))
	for _, v := range sortedValues(m.vhosts) {
		records = append(records, v.record)
	}
	return records
}

// Parameter returns the named global parameter, or nil.
func (m *Machine) Parameter(name string) *metapb.Parameter {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.parameters[name]
}

// Parameters returns all global parameters by name.
func (m *Machine) Parameters() []*metapb.Parameter {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return sortedValues(m.parameters)
}

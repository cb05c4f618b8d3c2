package meta

import (
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/proto/clusterpb"
	"github.com/warrenmq/warren/proto/metapb"
)

// run applies any command. One that is refused changes nothing.
func (m *Machine) run(command *metapb.Command) *metapb.Result {
	switch change := command.Change.(type) {
	case *metapb.Command_Membership:
		return m.changeMembership(change.Membership)
	case *metapb.Command_Batch:
		return m.runBatch(change.Batch)
	case *metapb.Command_DeleteVhost:
		return m.deleteVhost(change.DeleteVhost)
	case *metapb.Command_DeleteUser:
		return m.deleteUser(change.DeleteUser)
	case *metapb.Command_DeletePermission:
		return m.deletePermission(change.DeletePermission)
	case *metapb.Command_DeleteTopicPermission:
		return m.deleteTopicPermission(change.DeleteTopicPermission)
	case *metapb.Command_DeletePolicy:
		return m.deletePolicy(change.DeletePolicy)
	case *metapb.Command_DeleteParameter:
		return done(remove(m.parameters, change.DeleteParameter))
	case *metapb.Command_DeleteExchange:
		return m.deleteExchange(change.DeleteExchange)
	case *metapb.Command_DeleteQueues:
		return m.deleteQueues(change.DeleteQueues.Ids)
	case *metapb.Command_Unbind:
		return m.unbind(change.Unbind)
	case *metapb.Command_ReleaseOwner:
		return m.releaseOwner(ownerOf(change.ReleaseOwner))
	}
	return m.runReversible(command)
}

// runReversible applies the commands that a batch can take back.
func (m *Machine) runReversible(command *metapb.Command) *metapb.Result {
	switch change := command.Change.(type) {
	case *metapb.Command_PutVhost:
		return m.putVhost(change.PutVhost)
	case *metapb.Command_PutUser:
		return m.putUser(change.PutUser)
	case *metapb.Command_PutPermission:
		return m.putPermission(change.PutPermission)
	case *metapb.Command_PutTopicPermission:
		return m.putTopicPermission(change.PutTopicPermission)
	case *metapb.Command_SetLimit:
		return m.setLimit(change.SetLimit)
	case *metapb.Command_PutPolicy:
		return m.putPolicy(change.PutPolicy)
	case *metapb.Command_PutParameter:
		return done(put(m.state, m.parameters, change.PutParameter.Name, change.PutParameter))
	case *metapb.Command_DeclareExchange:
		return m.declareExchange(change.DeclareExchange)
	case *metapb.Command_DeclareQueue:
		if owner := change.DeclareQueue.Owner; owner != nil && !m.Roster().Live(owner.Session) {
			return sessionEnded(owner.Session)
		}
		return m.declareQueue(change.DeclareQueue)
	case *metapb.Command_Bind:
		return m.bind(change.Bind)
	}
	return refuse(metapb.Status_STATUS_INVALID, "unknown or misplaced command")
}

func (m *Machine) runBatch(batch *metapb.Batch) *metapb.Result {
	if batch.Seed && m.seeded {
		return done(true)
	}
	m.undo = []func(){}
	defer func() { m.undo = nil }()
	for position, command := range batch.Commands {
		if result := m.runReversible(command); result.Status != metapb.Status_STATUS_OK {
			for _, step := range slices.Backward(m.undo) {
				step()
			}
			result.Position = uint32(position)
			return result
		}
	}
	m.seeded = m.seeded || batch.Seed
	return done(false)
}

func (m *Machine) changeMembership(command *clusterpb.MembershipCommand) *metapb.Result {
	effects := m.membership.Apply(command)
	for _, session := range effects.Ended {
		delete(m.requests, session)
		m.releaseSession(session)
	}
	if effects.ColdStart {
		m.removeTransient()
	}
	if effects.Leap != 0 {
		m.lastQueueID += effects.Leap
		for _, sh := range m.Roster().Shards {
			m.shard(sh.Id).forget(m.index)
		}
	}
	return done(false)
}

// removeTransient deletes the queues and exchanges that are not durable.
func (s *state) removeTransient() {
	for _, q := range s.queuesByID {
		if !q.record.Durable {
			s.removeQueue(q)
		}
	}
	for _, v := range s.vhosts {
		for _, e := range v.exchanges {
			if !e.record.Durable {
				s.removeExchange(e)
			}
		}
	}
}

// Seeded reports whether the cluster has had its first vhost and user.
func (m *Machine) Seeded() bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.seeded
}

// onUndo notes how to reverse a step, should the running batch fail.
func (s *state) onUndo(step func()) {
	if s.undo != nil {
		s.undo = append(s.undo, step)
	}
}

// assign sets a variable, reversibly.
func assign[V any](s *state, variable *V, value V) {
	old := *variable
	*variable = value
	s.onUndo(func() { *variable = old })
}

// put sets a map's entry, reversibly, and reports whether it had one.
func put[K comparable, V any](s *state, entries map[K]V, key K, value V) bool {
	old, existed := entries[key]
	entries[key] = value
	s.onUndo(func() {
		if existed {
			entries[key] = old
		} else {
			delete(entries, key)
		}
	})
	return existed
}

func remove[K comparable, V any](entries map[K]V, key K) bool {
	_, existed := entries[key]
	delete(entries, key)
	return existed
}

func done(existed bool) *metapb.Result { return &metapb.Result{Existed: existed} }

func refuse(status metapb.Status, reason string, args ...any) *metapb.Result {
	return &metapb.Result{Status: status, Reason: strings.ToValidUTF8(fmt.Sprintf(reason, args...), "?")}
}

// Missing words the absence of a queue or an exchange as RabbitMQ does.
func Missing(kind, vhost, name string) string {
	return fmt.Sprintf("no %s '%s' in vhost '%s'", kind, name, vhost)
}

func notFound(kind, vhost, name string) *metapb.Result {
	return refuse(metapb.Status_STATUS_NOT_FOUND, "%s", Missing(kind, vhost, name))
}

func noVhost(name string) *metapb.Result {
	return refuse(metapb.Status_STATUS_NOT_FOUND, "no vhost '%s'", name)
}

func noUser(name string) *metapb.Result {
	return refuse(metapb.Status_STATUS_NOT_FOUND, "no user '%s'", name)
}

func sessionEnded(session uint64) *metapb.Result {
	return refuse(metapb.Status_STATUS_SESSION_ENDED, "session %d has ended", session)
}

package meta

import (
	"github.com/warrenmq/warren/proto/metapb"
)

type queue struct {
	destination
	record *metapb.Queue
	vhost  *vhost
	policy policyCache
}

// owner is a metapb.Owner that can be a map's key.
type owner struct{ session, connection uint64 }

func ownerOf(o *metapb.Owner) owner { return owner{o.Session, o.Connection} }

func (s *state) declareQueue(record *metapb.Queue) *metapb.Result {
	v := s.vhosts[record.Vhost]
	if v == nil {
		return noVhost(record.Vhost)
	}
	if q := v.queues[record.Name]; q != nil {
		return &metapb.Result{Existed: true, Queue: q.record}
	}
	if record.Shard == 0 || record.Holding {
		return refuse(metapb.Status_STATUS_INVALID, "queue '%s' has no shard or is a holding queue", record.Name)
	}
	if limit, ok := Limit(v.record.Limits, MaxQueues); ok && int64(len(v.queues)) >= limit {
		return refuse(metapb.Status_STATUS_LIMIT_REACHED,
			"cannot declare queue '%s': queue limit in vhost '%s' (%d) is reached", record.Name, record.Vhost, limit)
	}
	s.createQueue(v, record)
	return &metapb.Result{Queue: record}
}

// createQueue numbers a new queue and adds it.
func (s *state) createQueue(v *vhost, record *metapb.Queue) {
	assign(s, &s.lastQueueID, s.lastQueueID+1)
	record.Id, record.Created = s.lastQueueID, s.index
	q := s.addQueue(v, record)
	s.onUndo(func() { s.unlinkQueue(q) })
}

func (s *state) addQueue(v *vhost, record *metapb.Queue) *queue {
	record.Vhost = v.record.Name // one copy of the name for all of its queues
	record.Arguments = s.shareArguments(record.Arguments)
	q := &queue{record: record, vhost: v}
	q.queue = q
	s.queuesByID[record.Id] = q
	s.shard(record.Shard).queues.ReplaceOrInsert(q)
	if record.Holding {
		return q
	}
	v.queues[record.Name] = q
	v.queueNames.ReplaceOrInsert(q)
	if record.Owner != nil {
		o := ownerOf(record.Owner)
		if s.owned[o] == nil {
			s.owned[o] = map[*queue]struct{}{}
		}
		s.owned[o][q] = struct{}{}
	}
	return q
}

// shareArguments returns one copy for equal tables, which most queues have.
func (s *state) shareArguments(arguments *metapb.Table) *metapb.Table {
	const maxTables, maxTableBytes = 256, 1 << 10
	key := encode(arguments)
	if len(key) == 0 || len(key) > maxTableBytes {
		return arguments
	}
	if shared := s.recentArguments[string(key)]; shared != nil {
		return shared
	}
	if s.recentArguments == nil || len(s.recentArguments) == maxTables {
		s.recentArguments = map[string]*metapb.Table{}
	}
	s.recentArguments[string(key)] = arguments
	return arguments
}

// unlinkQueue reverses addQueue.
func (s *state) unlinkQueue(q *queue) {
	delete(s.queuesByID, q.record.Id)
	s.shard(q.record.Shard).queues.Delete(q)
	if q.record.Holding {
		return
	}
	delete(q.vhost.queues, q.record.Name)
	q.vhost.queueNames.Delete(q)
	if q.record.Owner != nil {
		o := ownerOf(q.record.Owner)
		if delete(s.owned[o], q); len(s.owned[o]) == 0 {
			delete(s.owned, o)
		}
	}
}

func (s *state) removeQueue(q *queue) {
	s.dropQueue(q)
	s.unbindAll(&q.destination)
}

// dropQueue unlinks a queue and notes that its shard must delete it.
func (s *state) dropQueue(q *queue) {
	s.unlinkQueue(q)
	s.shard(q.record.Shard).noteDeletion(s.index, q.record.Id)
}

func (s *state) deleteQueues(ids []uint64) *metapb.Result {
	existed := false
	for _, id := range ids {
		if q := s.queuesByID[id]; q != nil && !q.record.Holding {
			s.removeQueue(q)
			existed = true
		}
	}
	return done(existed)
}

func (s *state) releaseOwner(o owner) *metapb.Result {
	existed := s.owned[o] != nil
	for q := range s.owned[o] {
		s.removeQueue(q)
	}
	return done(existed)
}

func (s *state) releaseSession(session uint64) {
	for o := range s.owned {
		if o.session == session {
			s.releaseOwner(o)
		}
	}
}

// Queue returns the named queue, or nil.
func (m *Machine) Queue(vhost, name string) *metapb.Queue {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.vhost(vhost).queues[name].getRecord()
}

// QueueByID returns a queue, which may be a holding queue, or nil.
func (m *Machine) QueueByID(id uint64) *metapb.Queue {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.queuesByID[id].getRecord()
}

// QueueDeleted reports whether a queue is gone for good, rather than not yet known here.
func (m *Machine) QueueDeleted(id uint64) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return id <= m.lastQueueID && m.queuesByID[id] == nil
}

func (q *queue) getRecord() *metapb.Queue {
	if q == nil {
		return nil
	}
	return q.record
}

// Queues returns up to limit queues from an offset, ordered by vhost and name,
// and how many there are in all. The empty vhost name means every vhost.
func (m *Machine) Queues(vhost string, offset, limit int) (page []*metapb.Queue, total int) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, v := range m.selectVhosts(vhost) {
		skip := offset - total
		total += len(v.queues)
		if skip >= len(v.queues) {
			continue
		}
		v.queueNames.Ascend(func(q *queue) bool {
			if skip--; skip < 0 && len(page) < limit {
				page = append(page, q.record)
			}
			return len(page) < limit
		})
	}
	return page, total
}

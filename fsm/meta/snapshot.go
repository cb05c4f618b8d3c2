package meta

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/fsm"
	"github.com/warrenmq/warren/proto/metapb"
	"github.com/warrenmq/warren/storage"
)

// maxRecordBytes bounds what a damaged length can make Restore allocate.
const maxRecordBytes = 256 << 20

// snapshot only points at immutable records, so that taking one is quick.
// Write sorts them, and equal states give equal bytes.
type snapshot struct {
	header *metapb.SnapshotHeader
	// leading is everything but the queues and bindings, already in order.
	leading  []*metapb.SnapshotRecord
	queues   []*metapb.Queue
	bindings []*metapb.Binding
}

// Snapshot captures the state.
func (m *Machine) Snapshot() fsm.Snapshot {
	m.mu.RLock()
	defer m.mu.RUnlock()
	s := &snapshot{queues: make([]*metapb.Queue, 0, len(m.queuesByID))}
	for _, user := range sortedValues(m.users) {
		s.add(&metapb.SnapshotRecord{Record: &metapb.SnapshotRecord_User{User: user}})
	}
	for _, parameter := range sortedValues(m.parameters) {
		s.add(&metapb.SnapshotRecord{Record: &metapb.SnapshotRecord_Parameter{Parameter: parameter}})
	}
	for _, v := range sortedValues(m.vhosts) {
		s.addVhost(v)
	}
	for _, q := range m.queuesByID {
		s.queues = append(s.queues, q.record)
	}
	for _, id := range slices.Sorted(maps.Keys(m.shards)) {
		s.addDeletions(id, m.shards[id])
	}
	for _, session := range slices.Sorted(maps.Keys(m.requests)) {
		live := m.requests[session]
		requests := &metapb.Requests{Session: session, SettledBelow: live.SettledBelow, Results: maps.Clone(live.Results)}
		s.add(&metapb.SnapshotRecord{Record: &metapb.SnapshotRecord_Requests{Requests: requests}})
	}
	s.header = &metapb.SnapshotHeader{
		Format:      format,
		Records:     uint64(len(s.leading) + len(s.queues) + len(s.bindings)),
		LastQueueId: m.lastQueueID,
		Seeded:      m.seeded,
		Membership:  m.membership.Snapshot(),
	}
	return s
}

func (s *snapshot) add(record *metapb.SnapshotRecord) { s.leading = append(s.leading, record) }

func (s *snapshot) addVhost(v *vhost) {
	state := &metapb.VhostState{Vhost: v.record, PoliciesChanged: v.policies.changed}
	s.add(&metapb.SnapshotRecord{Record: &metapb.SnapshotRecord_Vhost{Vhost: state}})
	for _, p := range sortedValues(v.permissions) {
		s.add(&metapb.SnapshotRecord{Record: &metapb.SnapshotRecord_Permission{Permission: p}})
	}
	for _, p := range v.sortedTopicPermissions() {
		s.add(&metapb.SnapshotRecord{Record: &metapb.SnapshotRecord_TopicPermission{TopicPermission: p}})
	}
	for _, p := range v.policies.ranked {
		s.add(&metapb.SnapshotRecord{Record: &metapb.SnapshotRecord_Policy{Policy: p.record}})
	}
	for _, e := range sortedValues(v.exchanges) {
		s.add(&metapb.SnapshotRecord{Record: &metapb.SnapshotRecord_Exchange{Exchange: e.record}})
		for _, b := range e.outgoing {
			s.bindings = append(s.bindings, b.record)
		}
	}
}

func (s *snapshot) addDeletions(id uint64, sh *shard) {
	if sh.forgotten == 0 && len(sh.deletions) == 0 {
		return
	}
	recent := slices.SortedFunc(slices.Values(sh.deletions), func(a, b *metapb.Deletion) int {
		return cmp.Or(cmp.Compare(a.Index, b.Index), cmp.Compare(a.Queue, b.Queue))
	})
	deletions := &metapb.Deletions{Shard: id, Forgotten: sh.forgotten, Recent: recent}
	s.add(&metapb.SnapshotRecord{Record: &metapb.SnapshotRecord_Deletions{Deletions: deletions}})
}

func (s *snapshot) Write(w io.Writer) error {
	records := slices.Clip(s.leading)
	for _, q := range slices.SortedFunc(slices.Values(s.queues), func(a, b *metapb.Queue) int { return cmp.Compare(a.Id, b.Id) }) {
		records = append(records, &metapb.SnapshotRecord{Record: &metapb.SnapshotRecord_Queue{Queue: q}})
	}
	for _, b := range slices.SortedFunc(slices.Values(s.bindings), compareBindings) {
		records = append(records, &metapb.SnapshotRecord{Record: &metapb.SnapshotRecord_Binding{Binding: b}})
	}
	out := bufio.NewWriter(w)
	options := protodelim.MarshalOptions{MarshalOptions: deterministic}
	if _, err := options.MarshalTo(out, s.header); err != nil {
		return err
	}
	for _, record := range records {
		if _, err := options.MarshalTo(out, record); err != nil {
			return err
		}
	}
	return out.Flush()
}

func (s *snapshot) Extents(uint64) iter.Seq[storage.Extent] {
	return func(func(storage.Extent) bool) {}
}

// Restore replaces the state with a snapshot's. If it fails, the state is as it was.
func (m *Machine) Restore(index uint64, r io.Reader) error {
	in := bufio.NewReader(r)
	options := protodelim.UnmarshalOptions{MaxSize: maxRecordBytes}
	var header metapb.SnapshotHeader
	if err := options.UnmarshalFrom(in, &header); err != nil {
		return fmt.Errorf("metadata snapshot: header: %w", err)
	}
	if header.Format > format {
		return fmt.Errorf("the metadata snapshot has format %d, and this program reads up to format %d", header.Format, format)
	}
	s := newState()
	s.index, s.accessChanged, s.lastQueueID, s.seeded = index, index, header.LastQueueId, header.Seeded
	for i := range header.Records {
		var record metapb.SnapshotRecord
		err := options.UnmarshalFrom(in, &record)
		if err == nil {
			err = s.restore(&record)
		}
		if err != nil {
			return fmt.Errorf("metadata snapshot: record %d of %d: %w", i+1, header.Records, err)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state = s
	m.membership.Restore(header.Membership)
	m.announce()
	return nil
}

// Rehearse returns what a command would give, by running it on a copy of the state.
func (m *Machine) Rehearse(command *metapb.Command) (*metapb.Result, error) {
	var saved bytes.Buffer
	if err := m.Snapshot().Write(&saved); err != nil {
		return nil, err
	}
	rehearsal := New()
	if err := rehearsal.Restore(m.Index()+1, &saved); err != nil {
		return nil, err
	}
	return rehearsal.run(proto.CloneOf(command)), nil
}

func (s *state) restore(record *metapb.SnapshotRecord) error {
	switch r := record.Record.(type) {
	case *metapb.SnapshotRecord_User:
		s.users[r.User.Name] = r.User
	case *metapb.SnapshotRecord_Parameter:
		s.parameters[r.Parameter.Name] = r.Parameter
	case *metapb.SnapshotRecord_Vhost:
		v := newVhost(r.Vhost.Vhost)
		v.policies.changed = r.Vhost.PoliciesChanged
		s.policiesChanged = max(s.policiesChanged, v.policies.changed)
		s.vhosts[v.record.GetName()] = v
	case *metapb.SnapshotRecord_Permission:
		return asError(s.putPermission(r.Permission))
	case *metapb.SnapshotRecord_TopicPermission:
		return asError(s.putTopicPermission(r.TopicPermission))
	case *metapb.SnapshotRecord_Policy:
		return s.restoreIn(r.Policy.Vhost, func(v *vhost) error { v.policies.insert(r.Policy); return nil })
	case *metapb.SnapshotRecord_Exchange:
		return s.restoreIn(r.Exchange.Vhost, func(v *vhost) error { return s.addExchange(v, r.Exchange) })
	case *metapb.SnapshotRecord_Queue:
		return s.restoreIn(r.Queue.Vhost, func(v *vhost) error { s.addQueue(v, r.Queue); return nil })
	case *metapb.SnapshotRecord_Binding:
		return asError(s.bind(r.Binding))
	case *metapb.SnapshotRecord_Deletions:
		sh := s.shard(r.Deletions.Shard)
		sh.forgotten, sh.deletions = r.Deletions.Forgotten, r.Deletions.Recent
	case *metapb.SnapshotRecord_Requests:
		if r.Requests.Results == nil {
			r.Requests.Results = map[uint64][]byte{}
		}
		s.requests[r.Requests.Session] = r.Requests
	default:
		return errors.New("unknown kind of record")
	}
	return nil
}

func (s *state) restoreIn(name string, add func(*vhost) error) error {
	if s.vhost(name).record == nil {
		return asError(noVhost(name))
	}
	return add(s.vhosts[name])
}

func asError(result *metapb.Result) error {
	if result.Status != metapb.Status_STATUS_OK {
		return errors.New(result.Reason)
	}
	return nil
}

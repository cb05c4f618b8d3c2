package cluster

import (
	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/fsm"
	"github.com/warrenmq/warren/storage/replica"
)

// The functions here work on a store that no Raft instance is using.

// logEnd returns the index and term of a store's last entry, which may lie in its snapshot.
func logEnd(store *replica.Store) (index, term uint64, err error) {
	snapshots, err := store.Snapshots().List()
	if err != nil {
		return 0, 0, err
	}
	if len(snapshots) > 0 {
		index, term = snapshots[0].Index, snapshots[0].Term
	}
	last, err := store.Log().LastIndex()
	if err != nil || last <= index {
		return index, term, err
	}
	var entry raft.Log
	err = store.Log().GetLog(last, &entry)
	return last, entry.Term, err
}

func soleVoter(store *replica.Store) raft.Configuration {
	id := store.ID()
	return raft.Configuration{Servers: []raft.Server{{Suffrage: raft.Voter, ID: raft.ServerID(id), Address: raft.ServerAddress(id)}}}
}

// makeSoleVoter appends a configuration with this replica alone. Raft obeys the
// last one in its log, so the replica then elects itself and commits all it holds.
func makeSoleVoter(store *replica.Store) error {
	index, term, err := logEnd(store)
	if err != nil {
		return err
	}
	if index == 0 {
		config := raft.DefaultConfig()
		config.LocalID = raft.ServerID(store.ID())
		return raft.BootstrapCluster(config, store.Log(), store.Stable(), store.Snapshots(), nil, soleVoter(store))
	}
	return store.Log().StoreLog(&raft.Log{
		Index: index + 1, Term: term, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(soleVoter(store)),
	})
}

// replay applies all that a copy holds, committed or not.
func replay(from *copyOf, machine fsm.Machine) error {
	snapshots, err := from.store.Snapshots().List()
	if err != nil {
		return err
	}
	var index uint64
	if len(snapshots) > 0 {
		snapshot, state, err := from.store.Snapshots().Open(snapshots[0].ID)
		if err != nil {
			return err
		}
		defer state.Close()
		if err := machine.Restore(snapshot.Index, state); err != nil {
			return err
		}
		index = snapshot.Index
	}
	for index++; index <= from.index; index++ {
		var entry raft.Log
		if err := from.store.Log().GetLog(index, &entry); err != nil {
			return err
		}
		if entry.Type == raft.LogCommand {
			if _, err := machine.Apply(index, entry.Data); err != nil {
				return err
			}
		}
	}
	return nil
}

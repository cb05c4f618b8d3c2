package replica

import (
	"fmt"

	"github.com/hashicorp/raft"
)

// The keys that hashicorp/raft uses.
const (
	keyTerm     = "CurrentTerm"
	keyVoteTerm = "LastVoteTerm"
	keyVote     = "LastVoteCand"
)

// Stable returns the store of the term and the vote.
//
// Raft writes a term, a vote's term and its candidate one by one, and a crash
// between the last two would hand the new term's vote to an old candidate. Here
// all three reach the disk together, in one sync. A term without a vote is saved
// before the log or the snapshot next changes: until then the replica has promised
// nothing in it, and to forget it is the same as never to have heard of it.
func (s *Store) Stable() raft.StableStore { return stableStore{s.state} }

type stableStore struct{ *stateFile }

func unknownKey(key []byte) error { return fmt.Errorf("the stable store has no key %q", key) }

func (s stableStore) SetUint64(key []byte, value uint64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch string(key) {
	case keyTerm:
		if value != s.current.Term {
			s.current.Term = value
			s.unsaved.Store(true)
		}
	case keyVoteTerm:
		s.voteTerm = value
	default:
		return unknownKey(key)
	}
	return nil
}

func (s stableStore) Set(key, value []byte) error {
	if string(key) != keyVote {
		return unknownKey(key)
	}
	return s.update(func(next *state) { next.VoteTerm, next.Vote = s.voteTerm, string(value) })
}

func (s stableStore) GetUint64(key []byte) (uint64, error) {
	switch string(key) {
	case keyTerm:
		return s.get().Term, nil
	case keyVoteTerm:
		return s.get().VoteTerm, nil
	}
	return 0, unknownKey(key)
}

func (s stableStore) Get(key []byte) ([]byte, error) {
	if string(key) != keyVote {
		return nil, unknownKey(key)
	}
	return append([]byte(nil), s.get().Vote...), nil
}

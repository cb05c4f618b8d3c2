package meta

import (
	"cmp"
	"maps"
	"slices"

	"github.com/warrenmq/warren/proto/metapb"
)

type topicKey struct{ user, exchange string }

func (s *state) putUser(user *metapb.User) *metapb.Result {
	user.Created = s.index
	if old := s.users[user.Name]; old != nil {
		user.Created, user.Limits = old.Created, old.Limits
	}
	s.accessChanged = s.index
	return done(put(s, s.users, user.Name, user))
}

func (s *state) deleteUser(name string) *metapb.Result {
	for _, v := range s.vhosts {
		delete(v.permissions, name)
		v.removeTopicPermissions(name)
	}
	s.accessChanged = s.index
	return done(remove(s.users, name))
}

// grantIn returns the vhost in which a user is to get a permission, or a refusal.
func (s *state) grantIn(vhost, user string) (*vhost, *metapb.Result) {
	switch {
	case s.vhosts[vhost] == nil:
		return nil, noVhost(vhost)
	case s.users[user] == nil:
		return nil, noUser(user)
	}
	s.accessChanged = s.index
	return s.vhosts[vhost], nil
}

func (s *state) putPermission(p *metapb.Permission) *metapb.Result {
	v, refusal := s.grantIn(p.Vhost, p.User)
	if refusal != nil {
		return refusal
	}
	return done(put(s, v.permissions, p.User, p))
}

func (s *state) deletePermission(p *metapb.Permission) *metapb.Result {
	s.accessChanged = s.index
	return done(remove(s.vhost(p.Vhost).permissions, p.User))
}

func (s *state) putTopicPermission(p *metapb.TopicPermission) *metapb.Result {
	v, refusal := s.grantIn(p.Vhost, p.User)
	if refusal != nil {
		return refusal
	}
	return done(put(s, v.topicPermissions, topicKey{p.User, p.Exchange}, p))
}

func (s *state) deleteTopicPermission(p *metapb.TopicPermission) *metapb.Result {
	s.accessChanged = s.index
	v := s.vhost(p.Vhost)
	if p.Exchange == "" {
		return done(v.removeTopicPermissions(p.User))
	}
	return done(remove(v.topicPermissions, topicKey{p.User, p.Exchange}))
}

func (v *vhost) removeTopicPermissions(user string) (existed bool) {
	before := len(v.topicPermissions)
	maps.DeleteFunc(v.topicPermissions, func(key topicKey, _ *metapb.TopicPermission) bool { return key.user == user })
	return len(v.topicPermissions) < before
}

func (v *vhost) sortedTopicPermissions() []*metapb.TopicPermission {
	return slices.SortedFunc(maps.Values(v.topicPermissions), func(a, b *metapb.TopicPermission) int {
		return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Exchange, b.Exchange))
	})
}

// User returns the named user, or nil.
func (m *Machine) User(name string) *metapb.User {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.users[name]
}

// Users returns all users by name.
func (m *Machine) Users() []*metapb.User {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return sortedValues(m.users)
}

// Permission returns what a user may do in a vhost, or nil if they may not enter it.
func (m *Machine) Permission(vhost, user string) *metapb.Permission {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.vhost(vhost).permissions[user]
}

// Permissions lists the permissions of a vhost, or of all for the empty name.
func (m *Machine) Permissions(vhost string) []*metapb.Permission {
	m.mu.RLock()
	defer m.mu.RUnlock()
	var all []*metapb.Permission
	for _, v := range m.selectVhosts(vhost) {
		all = append(all, sortedValues(v.permissions)...)
	}
	return all
}

// TopicPermission returns the keys that a user may use on an exchange, or nil for any.
func (m *Machine) TopicPermission(vhost, user, exchange string) *metapb.TopicPermission {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.vhost(vhost).topicPermissions[topicKey{user, exchange}]
}

// TopicPermissions lists the topic permissions of a vhost, or of all for the empty name.
func (m *Machine) TopicPermissions(vhost string) []*metapb.TopicPermission {
	m.mu.RLock()
	defer m.mu.RUnlock()
	var all []*metapb.TopicPermission
	for _, v := range m.selectVhosts(vhost) {
		all = append(all, v.sortedTopicPermissions()...)
	}
	return all
}

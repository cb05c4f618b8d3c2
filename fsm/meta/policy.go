package meta

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/fsm/pattern"
	"github.com/warrenmq/warren/proto/metapb"
)

// What a policy can apply to.
const (
	ApplyToAll           = "all"
	ApplyToExchanges     = "exchanges"
	ApplyToQueues        = "queues"
	ApplyToClassicQueues = "classic_queues"
	ApplyToQuorumQueues  = "quorum_queues"
)

// policySet is the policies of a vhost. A change replaces the whole set.
type policySet struct {
	// ranked has the highest priority first, and among equals the first name.
	ranked  []*policy
	changed uint64
}

type policy struct {
	record *metapb.Policy
	// pattern is compiled by the first reader, so that Apply never runs it.
	pattern func() (*pattern.Pattern, error)
}

// without returns a copy of the set that lacks the policy of this name and kind.
func (set *policySet) without(record *metapb.Policy, index uint64) *policySet {
	return &policySet{changed: index, ranked: slices.DeleteFunc(slices.Clone(set.ranked), func(p *policy) bool {
		return p.record.Name == record.Name && p.record.Operator == record.Operator
	})}
}

// insert adds a policy to a set that no reader has seen yet.
func (set *policySet) insert(record *metapb.Policy) {
	at, _ := slices.BinarySearchFunc(set.ranked, record, func(p *policy, b *metapb.Policy) int {
		a := p.record
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Name, b.Name), compareFlags(a.Operator, b.Operator))
	})
	compile := sync.OnceValues(func() (*pattern.Pattern, error) { return pattern.Compile(record.Pattern) })
	set.ranked = slices.Insert(set.ranked, at, &policy{record, compile})
}

func compareFlags(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

func (s *state) putPolicy(record *metapb.Policy) *metapb.Result {
	v := s.vhosts[record.Vhost]
	if v == nil {
		return noVhost(record.Vhost)
	}
	set := v.policies.without(record, s.index)
	existed := len(set.ranked) < len(v.policies.ranked)
	set.insert(record)
	s.replacePolicies(v, set)
	return done(existed)
}

func (s *state) deletePolicy(record *metapb.Policy) *metapb.Result {
	v := s.vhost(record.Vhost)
	set := v.policies.without(record, s.index)
	if len(set.ranked) == len(v.policies.ranked) {
		return done(false)
	}
	s.replacePolicies(v, set)
	return done(true)
}

func (s *state) replacePolicies(v *vhost, set *policySet) {
	assign(s, &v.policies, set)
	assign(s, &s.policiesChanged, s.index)
}

// Policies lists the policies and operator policies of a vhost, or of all for
// the empty name. Within a vhost the highest priority comes first.
func (m *Machine) Policies(vhost string) []*metapb.Policy {
	m.mu.RLock()
	defer m.mu.RUnlock()
	var all []*metapb.Policy
	for _, v := range m.selectVhosts(vhost) {
		for _, p := range v.policies.ranked {
			all = append(all, p.record)
		}
	}
	return all
}

// InForce is the policy and the operator policy that apply to a queue or an
// exchange. Either may be nil.
type InForce struct {
	Policy, Operator *metapb.Policy
}

// Get returns the value that the two policies together give a key, or nil.
// Of two numbers the stricter holds; otherwise the operator decides.
func (f InForce) Get(key string) *metapb.Value {
	user, operator := f.Policy.GetDefinition().Get(key), f.Operator.GetDefinition().Get(key)
	if key == "target-group-size" && user.GetInteger() > operator.GetInteger() {
		return user
	}
	return stricter(operator, user)
}

// Definition returns the two policies' definitions merged.
func (f InForce) Definition() *metapb.Table {
	values := map[string]*metapb.Value{}
	for _, field := range slices.Concat(f.Policy.GetDefinition().GetFields(), f.Operator.GetDefinition().GetFields()) {
		values[string(field.Name)] = f.Get(string(field.Name))
	}
	return metapb.NewTable(values)
}

// stricter returns the lower of two limits, where a negative one is no limit.
// Of other values it returns the first that is set.
func stricter(first, second *metapb.Value) *metapb.Value {
	a, aIsNumber := first.AsInteger()
	b, bIsNumber := second.AsInteger()
	if aIsNumber && bIsNumber && uint64(b) < uint64(a) {
		return second
	}
	return cmp.Or(first, second)
}

// policyCache remembers which policies of a set matched one queue or exchange.
type policyCache struct {
	last atomic.Pointer[policyMatch]
}

type policyMatch struct {
	InForce
	set *policySet
}

// match finds the policies for a name. kind is the narrowest apply-to that covers it.
func (c *policyCache) match(set *policySet, kind, name string) InForce {
	if len(set.ranked) == 0 {
		return InForce{}
	}
	if last := c.last.Load(); last != nil && last.set == set {
		return last.InForce
	}
	found := &policyMatch{set: set}
	for _, p := range set.ranked {
		slot := &found.Policy
		if p.record.Operator {
			slot = &found.Operator
		}
		if *slot == nil && p.matches(kind, name) {
			*slot = p.record
		}
	}
	c.last.Store(found)
	return found.InForce
}

func (p *policy) matches(kind, name string) bool {
	to := p.record.ApplyTo
	if to != kind && to != ApplyToAll && (to != ApplyToQueues || kind == ApplyToExchanges) {
		return false
	}
	compiled, err := p.pattern()
	return err == nil && compiled.Match(name)
}

package management

import (
	"cmp"
	"slices"
	"strings"

	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/proto/metapb"
)

// policyKind is true for operator policies. Both kinds have the same calls.
type policyKind bool

const (
	userPolicies     policyKind = false
	operatorPolicies policyKind = true
)

type policy struct {
	Vhost      string  `json:"vhost,omitempty"`
	Name       string  `json:"name,omitempty"`
	Pattern    *string `json:"pattern"`
	ApplyTo    string  `json:"apply-to"`
	Definition table   `json:"definition"`
	Priority   number  `json:"priority"`
}

func showPolicy(p *metapb.Policy) policy {
	return policy{p.Vhost, p.Name, &p.Pattern, p.ApplyTo, table{p.Definition}, number(p.Priority)}
}

func (kind policyKind) record(p policy) (*metapb.Policy, error) {
	if err := required("pattern", p.Pattern != nil); err != nil {
		return nil, err
	}
	if p.ApplyTo == "streams" {
		return nil, badRequest("policy '%s': streams are not supported", p.Name)
	}
	return &metapb.Policy{
		Vhost: p.Vhost, Name: p.Name, Operator: bool(kind), Pattern: *p.Pattern, ApplyTo: p.ApplyTo,
		Priority: int64(p.Priority), Definition: p.Definition.fields,
	}, nil
}

type policiesInForce struct {
	Policy         *string `json:"policy"`
	OperatorPolicy *string `json:"operator_policy"`
	Definition     table   `json:"effective_policy_definition"`
}

func showInForce(f meta.InForce) policiesInForce {
	shown := policiesInForce{Definition: table{f.Definition()}}
	if f.Policy != nil {
		shown.Policy = &f.Policy.Name
	}
	if f.Operator != nil {
		shown.OperatorPolicy = &f.Operator.Name
	}
	return shown
}

func (kind policyKind) records(r *request) []*metapb.Policy {
	records := slices.DeleteFunc(r.meta.Policies(r.path["vhost"]), func(p *metapb.Policy) bool { return p.Operator != bool(kind) })
	slices.SortFunc(records, func(a, b *metapb.Policy) int {
		return cmp.Or(strings.Compare(a.Vhost, b.Vhost), cmp.Compare(a.Priority, b.Priority), strings.Compare(a.Name, b.Name))
	})
	return visible(r, records, (*metapb.Policy).GetVhost)
}

func (kind policyKind) list(r *request) error {
	return replyList(r, kind.records(r), (*metapb.Policy).GetName, showPolicy)
}

func (kind policyKind) get(r *request) error {
	for _, record := range kind.records(r) {
		if record.Name == r.path["name"] {
			return reply(r, showPolicy(record))
		}
	}
	return errNotFound
}

func (kind policyKind) put(r *request) error {
	body, err := readBody[policy](r, maxBodyBytes)
	if err != nil {
		return err
	}
	body.Vhost, body.Name = r.path["vhost"], r.path["name"]
	record, err := kind.record(body)
	if err != nil {
		return err
	}
	existed, err := r.admin().PutPolicy(r.ctx, record)
	if err == nil {
		r.notify(mirroringNotice(record))
	}
	return r.stored(existed, err)
}

func (kind policyKind) delete(r *request) error {
	return r.deleted(r.admin().DeletePolicy(r.ctx, r.path["vhost"], r.path["name"], bool(kind)))
}

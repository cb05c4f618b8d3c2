package management

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/warrenmq/warren/proto/metapb"
)

// The components under which RabbitMQ files what Warren also has.
const (
	limitsComponent         = "vhost-limits"
	operatorPolicyComponent = "operator_policy"
)

const clusterNameParameter = "cluster_name"

// parameter is a global one, or with a component one of a vhost.
type parameter struct {
	Vhost     string          `json:"vhost,omitempty"`
	Component string          `json:"component,omitempty"`
	Name      string          `json:"name"`
	Value     json.RawMessage `json:"value"`
}

func showParameter(p *metapb.Parameter) parameter { return parameter{Name: p.Name, Value: p.Json} }

func (p parameter) record() (*metapb.Parameter, error) {
	return &metapb.Parameter{Name: p.Name, Json: p.Value}, required("value", p.Value != nil)
}

func rawJSON[T table | policy | string](value T) json.RawMessage {
	data, _ := json.Marshal(value) // These types always marshal.
	return data
}

func (r *request) listGlobalParameters() error {
	return replyList(r, r.meta.Parameters(), (*metapb.Parameter).GetName, showParameter)
}

func (r *request) getGlobalParameter() error {
	record := r.meta.Parameter(r.path["name"])
	if record == nil {
		return errNotFound
	}
	return reply(r, showParameter(record))
}

func (r *request) putGlobalParameter() error {
	body, err := readBody[parameter](r, maxBodyBytes)
	body.Name = r.path["name"]
	record, incomplete := body.record()
	if err := cmp.Or(err, incomplete); err != nil {
		return err
	}
	return r.stored(r.admin().PutParameter(r.ctx, record))
}

func (r *request) deleteGlobalParameter() error {
	return r.deleted(r.admin().DeleteParameter(r.ctx, r.path["name"]))
}

func (r *request) getClusterName() error {
	return reply(r, map[string]string{"name": r.broker.ClusterName()})
}

func (r *request) putClusterName() error {
	body, err := readBody[parameter](r, maxBodyBytes)
	if err := cmp.Or(err, required("name", body.Name != "")); err != nil {
		return err
	}
	_, err = r.admin().PutParameter(r.ctx, &metapb.Parameter{Name: clusterNameParameter, Json: rawJSON(body.Name)})
	return r.done(err)
}

// parameters returns vhost limits and operator policies in the form that RabbitMQ stores them in.
func (r *request) parameters() []parameter {
	all := mapped(r.vhostLimits(), func(l limits) parameter { return parameter{l.Vhost, limitsComponent, "limits", rawJSON(l.Value)} })
	for _, record := range operatorPolicies.records(r) {
		value := showPolicy(record)
		value.Vhost, value.Name = "", ""
		all = append(all, parameter{record.Vhost, operatorPolicyComponent, record.Name, rawJSON(value)})
	}
	return all
}

func (r *request) listParameters() error {
	component, named := r.path["component"]
	all := slices.DeleteFunc(r.parameters(), func(p parameter) bool { return named && p.Component != component })
	return replyList(r, all, func(p parameter) string { return p.Name }, itself)
}

// putParameter is where tools set up shovels and federation, so it tells them why they cannot.
func (r *request) putParameter() error { return unsupportedComponent(r.path["component"]) }

func unsupportedComponent(component string) error {
	switch {
	case component == "shovel":
		return badRequest("shovels are not supported")
	case strings.HasPrefix(component, "federation"):
		return badRequest("federation is not supported")
	case component == limitsComponent || component == operatorPolicyComponent:
		return badRequest("set these through /api/vhost-limits and /api/operator-policies")
	}
	return badRequest("parameters of the component '%s' are not supported", component)
}

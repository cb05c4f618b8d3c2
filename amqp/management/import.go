package management

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/proto/metapb"
)

const (
	// MaxDefinitionsBytes has room for some 200,000 queues with a binding each.
	MaxDefinitionsBytes = 64 << 20
	// maxProblems bounds what one refusal lists.
	maxProblems = 20
)

var sections = []string{
	"users", "vhosts", "permissions", "topic_permissions", "global_parameters", "parameters", "policies", "queues", "exchanges", "bindings",
}

// ReadDefinitions parses an export of RabbitMQ 3 or 4, or of Warren.
func ReadDefinitions(data []byte) (*Definitions, error) {
	if len(data) > MaxDefinitionsBytes {
		return nil, badRequest("the definitions are larger than %d bytes", MaxDefinitionsBytes)
	}
	var top map[string]json.RawMessage
	if err := decodeJSON(data, &top); err != nil {
		return nil, err
	}
	// Exports describe themselves in ever new fields, but a list of objects is something to be created.
	known := false
	for _, name := range slices.Sorted(maps.Keys(top)) {
		var records []struct{}
		if slices.Contains(sections, name) {
			known = true
		} else if json.Unmarshal(top[name], &records) == nil && len(records) > 0 {
			return nil, badRequest("unknown section '%s': expected %s", name, strings.Join(sections, ", "))
		}
	}
	if !known {
		return nil, badRequest("these are not definitions: expected some of %s", strings.Join(sections, ", "))
	}
	d := new(Definitions)
	return d, decodeJSON(data, d)
}

// problems collects what is wrong with definitions, so that one attempt shows it all.
type problems []string

// convert returns the records of a section. Some entries have none.
func convert[Entry, Record any](found *problems, section string, entries []Entry, record func(Entry) (*Record, error)) (records []*Record) {
	for i, entry := range entries {
		if converted, err := record(entry); err != nil {
			*found = append(*found, fmt.Sprintf("%s[%d]: %v", section, i, err))
		} else if converted != nil {
			records = append(records, converted)
		}
	}
	return records
}

func (found problems) err() error {
	if len(found) == 0 {
		return nil
	}
	if len(found) > maxProblems {
		found = append(found[:maxProblems], fmt.Sprintf("and %d more", len(found)-maxProblems))
	}
	return badRequest("%s", strings.Join(found, "; "))
}

// Import adds all of the definitions or none. The notice, if any, names what has no effect.
func (d *Definitions) Import(ctx context.Context, b *broker.Broker, current *meta.Machine) (notice string, err error) {
	homeless := false
	d.eachVhost(func(vhost *string) { homeless = homeless || *vhost == "" })
	if homeless {
		return "", badRequest("an entry lacks the field 'vhost': import the export of one vhost at /api/definitions/{vhost}")
	}
	var found problems
	var all broker.Definitions
	addLimits := func(l limits) error {
		records, err := l.records()
		all.Limits = append(all.Limits, records...)
		return err
	}
	var hashing error // is the node's trouble, not the definitions'
	all.Users = convert(&found, "users", d.Users, func(u user) (*metapb.User, error) {
		record, err := u.record(ctx, b)
		if err == nil {
			err = addLimits(limits{User: u.Name, Value: u.Limits})
		} else if record != nil {
			hashing = err
		}
		return record, err
	})
	if hashing != nil {
		return "", hashing
	}
	all.Vhosts = convert(&found, "vhosts", d.Vhosts, func(v vhostDefinition) (*metapb.Vhost, error) { return v.record(current.Vhost(v.Name)) })
	all.Permissions = convert(&found, "permissions", d.Permissions, permission.record)
	all.TopicPermissions = convert(&found, "topic_permissions", d.TopicPermissions, topicPermission.record)
	all.Parameters = convert(&found, "global_parameters", d.GlobalParameters, importGlobalParameter)
	all.Policies = convert(&found, "policies", d.Policies, userPolicies.record)
	all.Policies = append(all.Policies, convert(&found, "parameters", d.Parameters, func(p parameter) (*metapb.Policy, error) {
		return importParameter(p, addLimits)
	})...)
	all.Exchanges = convert(&found, "exchanges", d.Exchanges, importExchange)
	all.Queues = convert(&found, "queues", d.Queues, importQueue)
	all.Bindings = convert(&found, "bindings", d.Bindings, importBinding)
	if err := found.err(); err != nil {
		return "", err
	}
	if err := b.Import(ctx, &all); err != nil {
		return "", err
	}
	return mirroringNotice(all.Policies...), nil
}

func importGlobalParameter(p parameter) (*metapb.Parameter, error) {
	if p.Name == "internal_cluster_id" {
		return nil, nil // It names the cluster that made the export.
	}
	return p.record()
}

func importParameter(p parameter, addLimits func(limits) error) (*metapb.Policy, error) {
	switch p.Component {
	case limitsComponent:
		l := limits{Vhost: p.Vhost}
		if err := decodeJSON(p.Value, &l.Value); err != nil {
			return nil, err
		}
		return nil, addLimits(l)
	case operatorPolicyComponent:
		var value policy
		if err := decodeJSON(p.Value, &value); err != nil {
			return nil, err
		}
		value.Vhost, value.Name = p.Vhost, p.Name
		return operatorPolicies.record(value)
	}
	return nil, fmt.Errorf("'%s' in vhost '%s': %w", p.Name, p.Vhost, unsupportedComponent(p.Component))
}

func importExchange(e exchangeDefinition) (*metapb.Exchange, error) {
	if e.Name == "" {
		return nil, nil // Some exports list the default exchange.
	}
	return e.record(), nil
}

func importQueue(q queueDefinition) (*metapb.Queue, error) {
	arguments := q.arguments().fields
	if name, given := arguments.Get(queueTypeArgument).AsText(); given {
		if _, err := broker.ParseQueueType(name, 0); err != nil {
			return nil, fmt.Errorf("'%s' in vhost '%s': %w", q.Name, q.Vhost, err)
		}
	}
	return &metapb.Queue{Vhost: q.Vhost, Name: q.Name, Durable: bool(q.Durable), AutoDelete: bool(q.AutoDelete), Arguments: arguments}, nil
}

func importBinding(b binding) (*metapb.Binding, error) {
	if b.DestinationType != toQueue && b.DestinationType != toExchange {
		return nil, badRequest("the field 'destination_type' must be 'queue' or 'exchange'")
	}
	return &metapb.Binding{
		Vhost: b.Vhost, Source: b.Source, Destination: b.Destination, ToExchange: b.DestinationType == toExchange,
		RoutingKey: b.RoutingKey, Arguments: b.Arguments.fields,
	}, nil
}

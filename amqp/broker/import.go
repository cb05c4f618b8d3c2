package broker

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/cluster/group"
	"github.com/warrenmq/warren/cluster/placement"
	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/proto/metapb"
)

// maxBatchBytes leaves room in a log entry for the command around a batch.
const maxBatchBytes = group.MaxEntryBytes - 1<<10

// Definitions is a set of records to import. Of a queue or an exchange, only
// what a client declares is filled in.
type Definitions struct {
	Vhosts           []*metapb.Vhost
	Users            []*metapb.User
	Permissions      []*metapb.Permission
	TopicPermissions []*metapb.TopicPermission
	Policies         []*metapb.Policy
	Parameters       []*metapb.Parameter
	Exchanges        []*metapb.Exchange
	Queues           []*metapb.Queue
	Bindings         []*metapb.Binding
	Limits           []*metapb.Limit
}

// Import adds all of the definitions or none. Queues and exchanges that exist
// stay as they are; other records are replaced. It checks no permissions.
//
// Definitions beyond maxBatchBytes are checked whole but committed in parts. If
// the cluster fails between two parts, importing again completes the work.
func (b *Broker) Import(ctx context.Context, d *Definitions) error {
	if err := b.cluster.AwaitLease(ctx); err != nil {
		return err
	}
	vhosts := map[string]*metapb.Vhost{}
	for _, vhost := range append(b.meta.Vhosts(), d.Vhosts...) {
		vhosts[vhost.Name] = vhost
	}
	var plan importPlan
	addChecked(&plan, d.Vhosts, checkVhost, putVhost)
	addChecked(&plan, d.Users, checkUser, putUser)
	addChecked(&plan, d.Permissions, checkPermission, putPermission)
	addChecked(&plan, d.TopicPermissions, checkTopicPermission, putTopicPermission)
	addChecked(&plan, d.Policies, checkPolicy, putPolicy)
	addChecked(&plan, d.Parameters, checkParameter, putParameter)
	// No client is local to an import, and a balanced choice would see none of
	// the import's own queues. Chance spreads them.
	addEach(&plan, d.Exchanges, func(e *metapb.Exchange) (*metapb.Command, error) {
		if meta.Reserved(e.Name) {
			return nil, nil // some exports list the built-in ones
		}
		if err := b.checkExchange(e); err != nil {
			return nil, err
		}
		return b.placeExchange(ctx, e, placement.Random)
	})
	addEach(&plan, d.Queues, func(q *metapb.Queue) (*metapb.Command, error) {
		q.Name = withoutLineBreaks(q.Name)
		if err := cmp.Or(checkLabel("queue name", q.Name), b.checkQueue(q, vhosts[q.Vhost])); err != nil {
			return nil, err
		}
		return b.placeQueue(ctx, q, placement.Random)
	})
	addChecked(&plan, d.Bindings, checkBinding, bind)
	// Limits come last: a vhost may have been exported with more queues than it now allows.
	addChecked(&plan, d.Limits, checkLimit, setLimit)
	if plan.err != nil {
		return plan.err
	}
	parts := split(plan.commands)
	if len(parts) > 1 {
		if err := b.rehearse(batchOf(plan.commands...)); err != nil {
			return err
		}
	}
	for _, part := range parts {
		if _, err := b.submit(ctx, batchOf(part...)); err != nil {
			return err
		}
	}
	return nil
}

// split divides commands into batches that each fit in a log entry.
func split(commands []*metapb.Command) (parts [][]*metapb.Command) {
	const framingBytes = 8
	room := 0
	for _, command := range commands {
		size := proto.Size(command) + framingBytes
		if size > room {
			parts, room = append(parts, nil), maxBatchBytes
		}
		parts[len(parts)-1], room = append(parts[len(parts)-1], command), room-size
	}
	return parts
}

// rehearse runs a command on a copy of the metadata, to learn whether it would be refused.
func (b *Broker) rehearse(command *metapb.Command) error {
	result, err := b.meta.Rehearse(command)
	if err != nil {
		return err
	}
	return refusalOf(result)
}

// importPlan collects commands until the first error.
type importPlan struct {
	commands []*metapb.Command
	err      error
}

// addEach adds the command for each record that needs one.
func addEach[R any](plan *importPlan, records []R, commandFor func(R) (*metapb.Command, error)) {
	for _, record := range records {
		if plan.err != nil {
			return
		}
		var command *metapb.Command
		if command, plan.err = commandFor(record); command != nil {
			plan.commands = append(plan.commands, command)
		}
	}
}

func addChecked[R any](plan *importPlan, records []R, check func(R) error, commandFor func(R) *metapb.Command) {
	addEach(plan, records, func(record R) (*metapb.Command, error) { return commandFor(record), check(record) })
}

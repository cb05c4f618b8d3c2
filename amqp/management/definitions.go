package management

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/amqp/server"
	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/proto/metapb"
)

// NoticeHeader tells a client of what was accepted but has no effect.
const NoticeHeader = "Warren-Notice"

// Definitions is a cluster's or a vhost's users, topology and policies, in RabbitMQ's export format.
type Definitions struct {
	RabbitVersion   string `json:"rabbit_version"`
	RabbitMQVersion string `json:"rabbitmq_version"`
	ProductName     string `json:"product_name"`
	ProductVersion  string `json:"product_version"`

	// The export of one vhost lacks these.
	Users            []user            `json:"users,omitzero"`
	Vhosts           []vhostDefinition `json:"vhosts,omitzero"`
	Permissions      []permission      `json:"permissions,omitzero"`
	TopicPermissions []topicPermission `json:"topic_permissions,omitzero"`
	GlobalParameters []parameter       `json:"global_parameters,omitzero"`

	Parameters []parameter          `json:"parameters"`
	Policies   []policy             `json:"policies"`
	Queues     []queueDefinition    `json:"queues"`
	Exchanges  []exchangeDefinition `json:"exchanges"`
	Bindings   []binding            `json:"bindings"`
}

// eachVhost visits the vhost's name in every record that lives inside one.
func (d *Definitions) eachVhost(visit func(*string)) {
	for i := range d.Parameters {
		visit(&d.Parameters[i].Vhost)
	}
	for i := range d.Policies {
		visit(&d.Policies[i].Vhost)
	}
	for i := range d.Queues {
		visit(&d.Queues[i].Vhost)
	}
	for i := range d.Exchanges {
		visit(&d.Exchanges[i].Vhost)
	}
	for i := range d.Bindings {
		visit(&d.Bindings[i].Vhost)
	}
}

// exportDefinitions leaves out what the broker makes by itself, and what belongs to a connection.
func (r *request) exportDefinitions() error {
	queues := slices.DeleteFunc(r.queues(), func(q *metapb.Queue) bool { return q.Owner != nil })
	exchanges := slices.DeleteFunc(r.exchanges(), func(e *metapb.Exchange) bool { return e.Name == "" || meta.Reserved(e.Name) })
	// The lists are read one after another, and a binding without one of its ends could not be imported.
	type end struct {
		vhost, name string
		exchange    bool
	}
	exported := map[end]bool{}
	for _, q := range queues {
		exported[end{q.Vhost, q.Name, false}] = true
	}
	for _, e := range exchanges {
		exported[end{e.Vhost, e.Name, true}] = true
	}
	lacks := func(e end) bool { return !exported[e] && (!e.exchange || !meta.Reserved(e.name)) }
	bindings := slices.DeleteFunc(r.meta.Bindings(r.path["vhost"]), func(b *metapb.Binding) bool {
		return lacks(end{b.Vhost, b.Source, true}) || lacks(end{b.Vhost, b.Destination, b.ToExchange})
	})
	d := Definitions{
		RabbitVersion: server.CompatibleVersion, RabbitMQVersion: server.CompatibleVersion, ProductName: productName, ProductVersion: r.Stats.Version,
		Parameters: r.parameters(), Policies: mapped(userPolicies.records(r), showPolicy),
		Queues: mapped(queues, defineQueue), Exchanges: mapped(exchanges, defineExchange), Bindings: mapped(bindings, defineBinding),
	}
	if r.path["vhost"] != "" {
		d.eachVhost(func(vhost *string) { *vhost = "" })
		return reply(r, d)
	}
	d.Users, d.Vhosts = mapped(r.meta.Users(), showUser), mapped(r.meta.Vhosts(), defineVhost)
	d.Permissions, d.TopicPermissions = mapped(r.meta.Permissions(""), showPermission), mapped(r.meta.TopicPermissions(""), showTopicPermission)
	d.GlobalParameters = mapped(r.meta.Parameters(), showParameter)
	return reply(r, d)
}

func (r *request) importDefinitions() error {
	data, err := r.body(MaxDefinitionsBytes)
	if err != nil {
		return err
	}
	d, err := ReadDefinitions(data)
	if vhost, named := r.path["vhost"]; err == nil && named {
		err = d.moveTo(vhost)
	}
	if err != nil {
		return err
	}
	notice, err := d.Import(r.ctx, r.broker, r.meta)
	if err != nil && refusalFor(err).status < 500 {
		return badRequest("%s", refusalFor(err).body.Reason)
	}
	r.notify(notice)
	return r.done(err)
}

// moveTo puts the definitions of one vhost into another.
func (d *Definitions) moveTo(vhost string) error {
	from, several := "", false
	d.eachVhost(func(name *string) {
		from = cmp.Or(from, *name)
		several = several || *name != "" && *name != from
		*name = vhost
	})
	if several || len(d.Users)+len(d.Vhosts)+len(d.Permissions)+len(d.TopicPermissions)+len(d.GlobalParameters) > 0 {
		return badRequest("these are the definitions of a whole cluster: import them at /api/definitions")
	}
	return nil
}

// mirroringNotice names the policies that have keys for mirrored queues, if any has.
func mirroringNotice(policies ...*metapb.Policy) string {
	const maxNames = 5
	var names []string
	for _, p := range policies {
		if slices.ContainsFunc(p.Definition.GetFields(), func(f *metapb.Field) bool { return broker.MirroringKey(string(f.Name)) }) {
			names = append(names, strconv.QuoteToASCII(p.Name))
		}
	}
	if len(names) == 0 {
		return ""
	}
	if len(names) > maxNames {
		names = append(names[:maxNames], fmt.Sprintf("and %d more", len(names)-maxNames))
	}
	return "ha-* keys are not needed, as every queue is replicated; they have no effect in policy " + strings.Join(names, ", ")
}

func (r *request) notify(notice string) {
	if notice != "" {
		r.w.Header().Set(NoticeHeader, notice)
		r.Logger.Info(notice)
	}
}

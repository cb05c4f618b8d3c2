package management

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/proto/metapb"
)

const (
	toQueue    = "queue"
	toExchange = "exchange"
	// argumentHashBytes is enough to tell apart the bindings of one key between two ends.
	argumentHashBytes = 9
)

type binding struct {
	Source          string `json:"source"`
	Vhost           string `json:"vhost,omitempty"`
	Destination     string `json:"destination"`
	DestinationType string `json:"destination_type"`
	RoutingKey      string `json:"routing_key"`
	Arguments       table  `json:"arguments"`
	PropertiesKey   string `json:"properties_key,omitempty"`
}

func defineBinding(b *metapb.Binding) binding {
	shown := binding{Source: b.Source, Vhost: b.Vhost, Destination: b.Destination, DestinationType: toQueue, RoutingKey: b.RoutingKey, Arguments: table{b.Arguments}}
	if b.ToExchange {
		shown.DestinationType = toExchange
	}
	return shown
}

func showBinding(b *metapb.Binding) binding {
	shown := defineBinding(b)
	shown.PropertiesKey = propertiesKey(b)
	return shown
}

// propertiesKey names a binding among those between the same two ends.
func propertiesKey(b *metapb.Binding) string {
	key := strings.ReplaceAll(url.QueryEscape(b.RoutingKey), "~", "%7E")
	if len(b.Arguments.GetFields()) == 0 {
		return cmp.Or(key, "~")
	}
	hash := sha256.Sum256(table{b.Arguments}.wire())
	return key + "~" + base64.RawURLEncoding.EncodeToString(hash[:argumentHashBytes])
}

func implicitBinding(q *metapb.Queue) *metapb.Binding {
	return &metapb.Binding{Vhost: q.Vhost, Destination: q.Name, RoutingKey: q.Name}
}

func (r *request) replyBindings(records []*metapb.Binding) error {
	// A binding has no name, so a search looks at its parts.
	parts := func(b *metapb.Binding) string { return b.Source + "\n" + b.Destination + "\n" + b.RoutingKey }
	return replyList(r, records, parts, showBinding)
}

func (r *request) listBindings() error {
	explicit := visible(r, r.meta.Bindings(r.path["vhost"]), (*metapb.Binding).GetVhost)
	implicit := mapped(r.queues(), implicitBinding)
	if r.query("page") != "" {
		// Otherwise one row for each queue would bury those that people made.
		return r.replyBindings(append(explicit, implicit...))
	}
	return r.replyBindings(append(implicit, explicit...))
}

func (r *request) listBindingsFrom() error {
	if r.exchange("exchange") == "" {
		return r.replyBindings(mapped(r.queues(), implicitBinding))
	}
	return r.replyBindings(r.meta.BindingsFrom(r.path["vhost"], r.exchange("exchange")))
}

// ends returns a binding between what the path names.
func (r *request) ends() broker.Binding {
	if queue, named := r.path["queue"]; named {
		return broker.Binding{Source: r.exchange("exchange"), Destination: queue}
	}
	return broker.Binding{Source: r.exchange("exchange"), Destination: r.exchange("destination"), ToExchange: true}
}

func (r *request) bindingsTo() []*metapb.Binding {
	ends := r.ends()
	records := r.meta.BindingsTo(r.path["vhost"], ends.Destination, ends.ToExchange)
	if q := r.meta.Queue(r.path["vhost"], ends.Destination); q != nil && !ends.ToExchange {
		return slices.Insert(records, 0, implicitBinding(q))
	}
	return records
}

func (r *request) bindingsBetween() []*metapb.Binding {
	source := r.exchange("exchange")
	return slices.DeleteFunc(r.bindingsTo(), func(b *metapb.Binding) bool { return b.Source != source })
}

func (r *request) listBindingsTo() error      { return r.replyBindings(r.bindingsTo()) }
func (r *request) listBindingsBetween() error { return r.replyBindings(r.bindingsBetween()) }

// findBinding also takes a key that is escaped only once, as people type it.
func (r *request) findBinding() (*metapb.Binding, error) {
	records, key := r.bindingsBetween(), r.path["key"]
	at := slices.IndexFunc(records, func(b *metapb.Binding) bool { return propertiesKey(b) == key })
	if at < 0 {
		at = slices.IndexFunc(records, func(b *metapb.Binding) bool { return b.RoutingKey == key && len(b.Arguments.GetFields()) == 0 })
	}
	if at < 0 {
		return nil, errNotFound
	}
	return records[at], nil
}

func (r *request) getBinding() error {
	record, err := r.findBinding()
	if err != nil {
		return err
	}
	return reply(r, showBinding(record))
}

func (r *request) bind(client *broker.Client) error {
	body, err := readBody[binding](r, maxBodyBytes)
	if err != nil {
		return err
	}
	b := r.ends()
	b.RoutingKey, b.Arguments = body.RoutingKey, body.Arguments.fields
	if err := client.Bind(r.ctx, b); err != nil {
		return err
	}
	key := propertiesKey(&metapb.Binding{RoutingKey: b.RoutingKey, Arguments: b.Arguments})
	r.w.Header().Set("Location", url.PathEscape(b.Destination)+"/"+url.PathEscape(key))
	r.w.WriteHeader(http.StatusCreated)
	return nil
}

func (r *request) unbind(client *broker.Client) error {
	record, err := r.findBinding()
	if err != nil {
		return err
	}
	b := r.ends()
	b.RoutingKey, b.Arguments = record.RoutingKey, record.Arguments
	return r.deleted(client.Unbind(r.ctx, b))
}

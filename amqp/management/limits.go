package management

import (
	"cmp"

	"github.com/warrenmq/warren/proto/metapb"
)

// limits belong to a vhost or to a user.
type limits struct {
	Vhost string `json:"vhost,omitempty"`
	User  string `json:"user,omitempty"`
	Value table  `json:"value"`
}

func (l limits) subject() string { return l.Vhost + l.User }

func showLimits(limits map[string]int64) table {
	values := map[string]*metapb.Value{}
	for name, value := range limits {
		values[name] = metapb.Integer(value)
	}
	return table{metapb.NewTable(values)}
}

// record returns the command that sets one of the subject's limits, or with nil clears it.
func (l limits) record(name string, value *int64) *metapb.Limit {
	if l.User != "" {
		return &metapb.Limit{Subject: &metapb.Limit_User{User: l.User}, Name: name, Value: value}
	}
	return &metapb.Limit{Subject: &metapb.Limit_Vhost{Vhost: l.Vhost}, Name: name, Value: value}
}

func (l limits) records() (records []*metapb.Limit, err error) {
	for _, field := range l.Value.fields.GetFields() {
		value, ok := field.Value.AsInteger()
		if !ok {
			return nil, badRequest("the limit '%s' of '%s' must be a whole number", field.Name, l.subject())
		}
		records = append(records, l.record(string(field.Name), &value))
	}
	return records, nil
}

func (r *request) vhostLimits() (all []limits) {
	for _, v := range r.vhosts() {
		if len(v.Limits) > 0 {
			all = append(all, limits{Vhost: v.Name, Value: showLimits(v.Limits)})
		}
	}
	return all
}

func (r *request) listVhostLimits() error {
	return replyList(r, r.vhostLimits(), limits.subject, itself)
}

func (r *request) listUserLimits() error {
	users, err := r.users()
	if err != nil {
		return err
	}
	var all []limits
	for _, u := range users {
		if len(u.Limits) > 0 {
			all = append(all, limits{User: u.Name, Value: showLimits(u.Limits)})
		}
	}
	return replyList(r, all, limits.subject, itself)
}

func (r *request) putLimit() error {
	body, err := readBody[struct {
		Value *number `json:"value"`
	}](r, maxBodyBytes)
	if err := cmp.Or(err, required("value", body.Value != nil)); err != nil {
		return err
	}
	return r.setLimit((*int64)(body.Value))
}

func (r *request) deleteLimit() error { return r.setLimit(nil) }

func (r *request) setLimit(value *int64) error {
	return r.done(r.admin().SetLimit(r.ctx, limits{Vhost: r.path["vhost"], User: r.path["user"]}.record(r.path["name"], value)))
}

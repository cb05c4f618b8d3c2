package management

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/proto/metapb"
)

// The patterns are pointers because an empty one, which grants nothing, differs from one that was forgotten.
type permission struct {
	User      string  `json:"user"`
	Vhost     string  `json:"vhost"`
	Configure *string `json:"configure"`
	Write     *string `json:"write"`
	Read      *string `json:"read"`
}

func showPermission(p *metapb.Permission) permission {
	return permission{p.User, p.Vhost, &p.Configure, &p.Write, &p.Read}
}

func (p permission) record() (*metapb.Permission, error) {
	if err := cmp.Or(required("configure", p.Configure != nil), required("write", p.Write != nil), required("read", p.Read != nil)); err != nil {
		return nil, err
	}
	return &metapb.Permission{User: p.User, Vhost: p.Vhost, Configure: *p.Configure, Write: *p.Write, Read: *p.Read}, nil
}

type topicPermission struct {
	User     string  `json:"user"`
	Vhost    string  `json:"vhost"`
	Exchange *string `json:"exchange"`
	Write    *string `json:"write"`
	Read     *string `json:"read"`
}

func showTopicPermission(p *metapb.TopicPermission) topicPermission {
	return topicPermission{p.User, p.Vhost, &p.Exchange, &p.Write, &p.Read}
}

func (p topicPermission) record() (*metapb.TopicPermission, error) {
	if err := cmp.Or(required("exchange", p.Exchange != nil), required("write", p.Write != nil), required("read", p.Read != nil)); err != nil {
		return nil, err
	}
	return &metapb.TopicPermission{User: p.User, Vhost: p.Vhost, Exchange: *p.Exchange, Write: *p.Write, Read: *p.Read}, nil
}

// ofUser keeps the grants of the path's user, if it names one.
func ofUser[Grant interface{ GetUser() string }](r *request, grants []Grant) ([]Grant, error) {
	name, named := r.path["user"]
	if named && r.meta.User(name) == nil {
		return nil, errNotFound
	}
	return slices.DeleteFunc(grants, func(g Grant) bool { return named && g.GetUser() != name }), nil
}

func (r *request) listPermissions() error {
	records, err := ofUser(r, r.meta.Permissions(r.path["vhost"]))
	if err != nil {
		return err
	}
	return replyList(r, records, (*metapb.Permission).GetUser, showPermission)
}

func (r *request) getPermission() error {
	record := r.meta.Permission(r.path["vhost"], r.path["user"])
	if record == nil {
		return errNotFound
	}
	return reply(r, showPermission(record))
}

// putPermission has its vhost under another wildcard, because here RabbitMQ answers a missing one with 400.
func (r *request) putPermission() error {
	body, err := readBody[permission](r, maxBodyBytes)
	if err != nil {
		return err
	}
	body.Vhost, body.User = r.path["in"], r.path["user"]
	record, err := body.record()
	if err != nil {
		return err
	}
	return missingIsBad(r.stored(r.admin().PutPermission(r.ctx, record)))
}

func (r *request) deletePermission() error {
	return r.deleted(r.admin().DeletePermission(r.ctx, r.path["vhost"], r.path["user"]))
}

func (r *request) listTopicPermissions() error {
	records, err := ofUser(r, r.meta.TopicPermissions(r.path["vhost"]))
	if err != nil {
		return err
	}
	return replyList(r, records, (*metapb.TopicPermission).GetUser, showTopicPermission)
}

func (r *request) getTopicPermissions() error {
	records, err := ofUser(r, r.meta.TopicPermissions(r.path["vhost"]))
	if err != nil || len(records) == 0 {
		return errNotFound
	}
	return reply(r, mapped(records, showTopicPermission))
}

func (r *request) putTopicPermission() error {
	body, err := readBody[topicPermission](r, maxBodyBytes)
	if err != nil {
		return err
	}
	body.Vhost, body.User = r.path["in"], r.path["user"]
	record, err := body.record()
	if err != nil {
		return err
	}
	return missingIsBad(r.stored(r.admin().PutTopicPermission(r.ctx, record)))
}

func (r *request) deleteTopicPermission() error {
	return r.deleted(r.admin().DeleteTopicPermission(r.ctx, r.path["vhost"], r.path["user"], r.path["exchange"]))
}

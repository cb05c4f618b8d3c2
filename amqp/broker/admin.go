package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/amqp/auth"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/fsm/pattern"
	"github.com/warrenmq/warren/proto/metapb"
)

// maxRecordBytes bounds a vhost, a user, or the value of a global parameter.
const maxRecordBytes = 1 << 20

// Admin changes vhosts, users, permissions, limits, policies and parameters on a
// user's behalf. Each method checks the user's tags (403) and its input (406),
// and reports whether its subject existed before.
type Admin struct {
	broker *Broker
	user   *metapb.User
}

// Admin returns the administration of the cluster as a logged-in user.
func (b *Broker) Admin(user *metapb.User) Admin { return Admin{b, user} }

// run submits a command, if the user has the tag and none of the checks has failed.
func (a Admin) run(ctx context.Context, tag auth.Tag, command *metapb.Command, checks ...error) (existed bool, err error) {
	if !auth.HasTag(a.user, tag) {
		return false, wire.Errorf(wire.AccessRefused, "user '%s' lacks the tag '%s'", a.user.Name, tag)
	}
	if err := cmp.Or(checks...); err != nil {
		return false, err
	}
	return a.broker.change(ctx, command)
}

// PutVhost creates or updates a vhost. Its creator gets every permission in it.
func (a Admin) PutVhost(ctx context.Context, vhost *metapb.Vhost) (existed bool, err error) {
	command := putVhost(vhost)
	if a.broker.meta.Vhost(vhost.Name) == nil {
		command = batchOf(command, putPermission(fullPermission(vhost.Name, a.user.Name)))
	}
	return a.run(ctx, auth.Administrator, command, checkVhost(vhost))
}

// DeleteVhost deletes a vhost with all that is in it, and closes its connections.
func (a Admin) DeleteVhost(ctx context.Context, name string) (existed bool, err error) {
	command := &metapb.Command{Change: &metapb.Command_DeleteVhost{DeleteVhost: name}}
	return a.run(ctx, auth.Administrator, command, checkLabel("vhost name", name))
}

// PutUser creates or replaces a user, whose hash is imported or from SetPassword.
func (a Admin) PutUser(ctx context.Context, user *metapb.User) (existed bool, err error) {
	return a.run(ctx, auth.Administrator, putUser(user), checkUser(user))
}

// DeleteUser deletes a user and their permissions, and closes their connections.
func (a Admin) DeleteUser(ctx context.Context, name string) (existed bool, err error) {
	command := &metapb.Command{Change: &metapb.Command_DeleteUser{DeleteUser: name}}
	return a.run(ctx, auth.Administrator, command, checkLabel("user name", name))
}

// PutPermission sets what a user may do in a vhost.
func (a Admin) PutPermission(ctx context.Context, p *metapb.Permission) (existed bool, err error) {
	return a.run(ctx, auth.Administrator, putPermission(p), checkPermission(p))
}

// DeletePermission shuts a user out of a vhost.
func (a Admin) DeletePermission(ctx context.Context, vhost, user string) (existed bool, err error) {
	command := &metapb.Command{Change: &metapb.Command_DeletePermission{DeletePermission: &metapb.Permission{Vhost: vhost, User: user}}}
	return a.run(ctx, auth.Administrator, command, checkGrant(vhost, user))
}

// PutTopicPermission restricts the routing keys that a user may use on a topic exchange.
func (a Admin) PutTopicPermission(ctx context.Context, p *metapb.TopicPermission) (existed bool, err error) {
	return a.run(ctx, auth.Administrator, putTopicPermission(p), checkTopicPermission(p))
}

// DeleteTopicPermission lifts the restriction on one exchange, or on all for the empty name.
func (a Admin) DeleteTopicPermission(ctx context.Context, vhost, user, exchange string) (existed bool, err error) {
	p := &metapb.TopicPermission{Vhost: vhost, User: user, Exchange: exchange}
	command := &metapb.Command{Change: &metapb.Command_DeleteTopicPermission{DeleteTopicPermission: p}}
	return a.run(ctx, auth.Administrator, command, checkTopicPermission(p))
}

// SetLimit sets or clears a limit of a vhost or a user.
func (a Admin) SetLimit(ctx context.Context, limit *metapb.Limit) error {
	_, err := a.run(ctx, auth.Administrator, setLimit(limit), checkLimit(limit))
	return err
}

// PutPolicy creates or replaces a policy or an operator policy.
func (a Admin) PutPolicy(ctx context.Context, p *metapb.Policy) (existed bool, err error) {
	return a.run(ctx, policyTag(p.Operator), putPolicy(p), a.checkPolicyVhost(p.Vhost), checkPolicy(p))
}

// DeletePolicy deletes a policy or an operator policy.
func (a Admin) DeletePolicy(ctx context.Context, vhost, name string, operator bool) (existed bool, err error) {
	command := &metapb.Command{Change: &metapb.Command_DeletePolicy{DeletePolicy: &metapb.Policy{Vhost: vhost, Name: name, Operator: operator}}}
	return a.run(ctx, policyTag(operator), command, a.checkPolicyVhost(vhost), checkLabel("policy name", name))
}

func policyTag(operator bool) auth.Tag {
	if operator {
		return auth.Administrator
	}
	return auth.Policymaker
}

// checkPolicyVhost keeps a policymaker to the vhosts that they may enter.
func (a Admin) checkPolicyVhost(vhost string) error {
	if !auth.HasTag(a.user, auth.Administrator) && a.broker.meta.Permission(vhost, a.user.Name) == nil {
		return wire.Errorf(wire.AccessRefused, "access to vhost '%s' refused for user '%s'", vhost, a.user.Name)
	}
	return checkLabel("vhost name", vhost)
}

// PutParameter sets a global parameter.
func (a Admin) PutParameter(ctx context.Context, p *metapb.Parameter) (existed bool, err error) {
	return a.run(ctx, auth.Policymaker, putParameter(p), checkParameter(p))
}

// DeleteParameter deletes a global parameter.
func (a Admin) DeleteParameter(ctx context.Context, name string) (existed bool, err error) {
	command := &metapb.Command{Change: &metapb.Command_DeleteParameter{DeleteParameter: name}}
	return a.run(ctx, auth.Policymaker, command, checkLabel("parameter name", name))
}

func putVhost(v *metapb.Vhost) *metapb.Command {
	return &metapb.Command{Change: &metapb.Command_PutVhost{PutVhost: v}}
}

func putUser(u *metapb.User) *metapb.Command {
	return &metapb.Command{Change: &metapb.Command_PutUser{PutUser: u}}
}

func putPermission(p *metapb.Permission) *metapb.Command {
	return &metapb.Command{Change: &metapb.Command_PutPermission{PutPermission: p}}
}

func putTopicPermission(p *metapb.TopicPermission) *metapb.Command {
	return &metapb.Command{Change: &metapb.Command_PutTopicPermission{PutTopicPermission: p}}
}

func setLimit(l *metapb.Limit) *metapb.Command {
	return &metapb.Command{Change: &metapb.Command_SetLimit{SetLimit: l}}
}

func putPolicy(p *metapb.Policy) *metapb.Command {
	return &metapb.Command{Change: &metapb.Command_PutPolicy{PutPolicy: p}}
}

func putParameter(p *metapb.Parameter) *metapb.Command {
	return &metapb.Command{Change: &metapb.Command_PutParameter{PutParameter: p}}
}

func fullPermission(vhost, user string) *metapb.Permission {
	return &metapb.Permission{Vhost: vhost, User: user, Configure: auth.Everything, Write: auth.Everything, Read: auth.Everything}
}

func invalidInput(format string, args ...any) error {
	return wire.Errorf(wire.PreconditionFailed, format, args...)
}

// checkLabel checks a name that cannot be empty.
func checkLabel(what, name string) error {
	if name == "" || len(name) > wire.MaxShortString || !utf8.ValidString(name) {
		return invalidInput("invalid %s %.64q: expected 1 to %d bytes of UTF-8", what, name, wire.MaxShortString)
	}
	return nil
}

// checkLabelled checks the name and the size of a vhost or a user.
func checkLabelled(kind, name string, record proto.Message) error {
	if proto.Size(record) > maxRecordBytes {
		return invalidInput("%s '%.64s' takes more than %d bytes", kind, name, maxRecordBytes)
	}
	return checkLabel(kind+" name", name)
}

func checkVhost(v *metapb.Vhost) error { return checkLabelled("vhost", v.Name, v) }

func checkUser(user *metapb.User) error {
	if err := auth.CheckHash(user.HashingAlgorithm, user.PasswordHash); err != nil {
		return invalidInput("user '%s': %v", user.Name, err)
	}
	return checkLabelled("user", user.Name, user)
}

func checkPattern(source string) error {
	if _, err := pattern.Compile(source); err != nil {
		return invalidInput("invalid pattern '%.64s': %v", source, err)
	}
	return nil
}

func checkGrant(vhost, user string, patterns ...string) error {
	for _, source := range patterns {
		if err := checkPattern(source); err != nil {
			return err
		}
	}
	return cmp.Or(checkLabel("vhost name", vhost), checkLabel("user name", user))
}

func checkPermission(p *metapb.Permission) error {
	return checkGrant(p.Vhost, p.User, p.Configure, p.Write, p.Read)
}

func checkTopicPermission(p *metapb.TopicPermission) error {
	return cmp.Or(checkGrant(p.Vhost, p.User, p.Write, p.Read), checkName("exchange name", p.Exchange))
}

func checkLimit(limit *metapb.Limit) error {
	known, err := []string{meta.MaxConnections, meta.MaxQueues}, checkLabel("vhost name", limit.GetVhost())
	if _, ofUser := limit.Subject.(*metapb.Limit_User); ofUser {
		known, err = []string{meta.MaxConnections, meta.MaxChannels}, checkLabel("user name", limit.GetUser())
	}
	if clearsAll := limit.Name == "" && limit.Value == nil; !clearsAll && !slices.Contains(known, limit.Name) {
		return invalidInput("unknown limit '%s': expected %s", limit.Name, strings.Join(known, " or "))
	}
	return err
}

func checkParameter(p *metapb.Parameter) error {
	if len(p.Json) > maxRecordBytes || !json.Valid(p.Json) {
		return invalidInput("parameter '%s': expected JSON of up to %d bytes", p.Name, maxRecordBytes)
	}
	return checkLabel("parameter name", p.Name)
}

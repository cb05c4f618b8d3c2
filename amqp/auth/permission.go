package auth

import (
	"slices"
	"strings"

	"github.com/warrenmq/warren/fsm/pattern"
	"github.com/warrenmq/warren/proto/metapb"
)

// Access is a kind of use of a queue or an exchange.
type Access string

// The kinds of access.
const (
	Configure Access = "configure"
	Write     Access = "write"
	Read      Access = "read"
)

// Everything is the pattern that grants every name.
const Everything = ".*"

// Allows reports whether a permission, which may be nil, grants access to a name.
func Allows(p *metapb.Permission, access Access, name string) bool {
	if p == nil {
		return false
	}
	switch access {
	case Configure:
		return matches(p.Configure, name)
	case Write:
		return matches(p.Write, name)
	}
	return matches(p.Read, name)
}

// AllowsTopic reports whether a routing key may be published (Write) or bound
// (Read). Without a topic permission every key may.
func AllowsTopic(p *metapb.TopicPermission, access Access, key string) bool {
	if p == nil {
		return true
	}
	source := p.Read
	if access == Write {
		source = p.Write
	}
	if strings.Contains(source, "{") {
		source = strings.NewReplacer("{username}", pattern.Quote(p.User), "{vhost}", pattern.Quote(p.Vhost)).Replace(source)
	}
	return matches(source, key)
}

func matches(source, name string) bool {
	switch source {
	case Everything:
		return true
	case "": // RabbitMQ reads it as ^$.
		return name == ""
	}
	compiled, err := pattern.Compile(source)
	return err == nil && compiled.Match(name)
}

// Tag is a user's role in the management API.
type Tag string

// The tags. Administrator includes the others, and each includes Management.
const (
	Administrator Tag = "administrator"
	Monitoring    Tag = "monitoring"
	Policymaker   Tag = "policymaker"
	Management    Tag = "management"
)

// HasTag reports whether a user, who may be nil, has a tag or one that includes it.
func HasTag(user *metapb.User, wanted Tag) bool {
	return slices.ContainsFunc(user.GetTags(), func(name string) bool {
		tag := Tag(name)
		return tag == wanted || tag == Administrator || wanted == Management && (tag == Monitoring || tag == Policymaker)
	})
}

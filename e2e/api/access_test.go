//nolint:bodyclose // site.status closes the bodies.
package api

import (
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/warrenmq/warren/e2e/harness"
)

func TestVhostsAndTheirLimits(t *testing.T) {
	s := newSite(t)
	hole := s.hole(1)
	s.status(204)(hole.PutVhost(s.vhost, rabbithole.VhostSettings{Description: "shop", Tags: []string{"a", "b"}, DefaultQueueType: "quorum"}))
	s.shows(s.in("/api/vhosts/@"), `{"description":"shop","tags":["a","b"],"default_queue_type":"quorum","tracing":false}`)
	vhost, err := hole.GetVhost(s.vhost)
	harness.Check(t, err)
	harness.Equal(t, "the nodes of the vhost", len(vhost.ClusterState), 3)
	_, err = hole.ListVhosts()
	harness.Check(t, err)
	s.shows(s.in("/api/vhosts/@/permissions"), `[{"user":"guest","configure":".*","write":".*","read":".*"}]`)

	s.status(204)(hole.PutVhostLimits(s.vhost, rabbithole.VhostLimitsValues{"max-queues": 1}))
	limits, err := hole.GetVhostLimits(s.vhost)
	harness.Check(t, err)
	harness.Equal(t, "the limits", limits, []rabbithole.VhostLimitsInfo{{Vhost: s.vhost, Value: rabbithole.VhostLimitsValues{"max-queues": 1}}})
	s.status(201)(hole.DeclareQueue(s.vhost, "first", rabbithole.QueueSettings{Durable: true}))
	s.shows(s.in("/api/queues/@/first"), `{"type":"quorum"}`)
	s.expect(400, s.in("PUT /api/queues/@/second"), `{"durable":true}`)
	s.status(204)(hole.DeleteVhostLimits(s.vhost, rabbithole.VhostLimits{"max-queues"}))
	s.shows(s.in("/api/vhost-limits/@"), `[]`)

	client := s.connect(2)
	s.status(204)(hole.DeleteVhost(s.vhost))
	harness.Refused(t, client.Closed(), 320)
	s.status(404)(hole.DeleteVhost(s.vhost))
}

func TestUsersAndPermissions(t *testing.T) {
	s := newSite(t)
	hole, name := s.hole(0), s.newName()
	s.status(201)(hole.PutUser(name, rabbithole.UserSettings{Password: password, Tags: rabbithole.UserTags{"management", "policymaker"}}))
	s.nodes[1].as(name).shows("/api/whoami", `{"name":"`+name+`","tags":["management","policymaker"]}`)
	harness.Contains(t, s.expect(200, "GET /api/users/without-permissions", "").body, name)

	grant := rabbithole.Permissions{Configure: `^(?!amq\.).*`, Write: ".*", Read: ""}
	s.status(201)(hole.UpdatePermissionsIn(s.vhost, name, grant))
	s.status(204)(hole.UpdatePermissionsIn(s.vhost, name, grant))
	granted, err := hole.ListPermissionsOf(name)
	harness.Check(t, err)
	harness.Equal(t, "the permissions", granted, []rabbithole.PermissionInfo{{User: name, Vhost: s.vhost, Configure: grant.Configure, Write: ".*"}})

	s.status(201)(hole.UpdateTopicPermissionsIn(s.vhost, name, rabbithole.TopicPermissions{Exchange: "amq.topic", Write: "^a", Read: "^b"}))
	topics, err := hole.GetTopicPermissionsIn(s.vhost, name)
	harness.Check(t, err)
	harness.Equal(t, "the topic permissions", topics, []rabbithole.TopicPermissionInfo{{User: name, Vhost: s.vhost, Exchange: "amq.topic", Write: "^a", Read: "^b"}})
	s.as(name).expect(200, s.in("POST /api/exchanges/@/amq.topic/publish"), textMessage("a.1", "x"))
	if got := s.as(name).call(s.in("POST /api/exchanges/@/amq.topic/publish"), textMessage("b.1", "x")); got.status/100 != 4 {
		t.Fatalf("a forbidden topic was answered with %d", got.status)
	}
	s.status(204)(hole.DeleteTopicPermissionsIn(s.vhost, name, "amq.topic"))
	s.expect(404, s.in("GET /api/topic-permissions/@/")+name, "")

	s.status(204)(hole.PutUserLimits(name, rabbithole.UserLimitsValues{"max-channels": 5}))
	s.shows("/api/user-limits/"+name, `[{"user":"`+name+`","value":{"max-channels":5}}]`)
	user, err := hole.GetUser(name)
	harness.Check(t, err)
	s.status(204)(hole.PutUser(name, rabbithole.UserSettings{PasswordHash: user.PasswordHash, HashingAlgorithm: user.HashingAlgorithm, Tags: user.Tags}))
	client := s.connectAs(0, name, password)

	s.status(204)(hole.PutUserWithoutPassword(name, rabbithole.UserSettings{Tags: user.Tags}))
	s.as(name).expect(401, "GET /api/whoami", "")
	s.status(204)(hole.ClearPermissionsIn(s.vhost, name))
	s.status(204)(hole.BulkDeleteUsers([]string{name}))
	harness.Refused(t, client.Closed(), 320)
	s.status(404)(hole.DeleteUser(name))
}

func TestPoliciesApplyToWhatExists(t *testing.T) {
	s := newSite(t)
	hole, client := s.hole(0), s.connect(0)
	client.DeclareQueue("q", nil)
	client.Put("q", "1", "2", "3")
	policy := rabbithole.Policy{Vhost: s.vhost, Name: "p", Pattern: "^q", ApplyTo: "queues", Priority: 3, Definition: rabbithole.PolicyDefinition{"max-length": 2.0}}
	s.status(201)(hole.PutPolicy(s.vhost, "p", policy))
	s.status(204)(hole.PutPolicy(s.vhost, "p", policy))
	listed, err := hole.ListPoliciesIn(s.vhost)
	harness.Check(t, err)
	harness.Equal(t, "the policies", listed, []rabbithole.Policy{policy})
	client.WaitMessages("q", 2)

	s.status(201)(hole.PutOperatorPolicy(s.vhost, "cap", rabbithole.OperatorPolicy{Pattern: ".*", ApplyTo: "queues", Definition: rabbithole.PolicyDefinition{"max-length": 1}}))
	s.shows(s.in("/api/queues/@/q"), `{"policy":"p","operator_policy":"cap","effective_policy_definition":{"max-length":1},"messages":1}`)
	s.shows(s.in("/api/parameters/operator_policy/@"), `[{"name":"cap","value":{"pattern":".*","definition":{"max-length":1}}}]`)
	s.status(204)(hole.DeleteOperatorPolicy(s.vhost, "cap"))
	s.status(204)(hole.DeletePolicy(s.vhost, "p"))
	s.status(404)(hole.DeletePolicy(s.vhost, "p"))
}

func TestGlobalParameters(t *testing.T) {
	s := newSite(t)
	hole, name := s.hole(0), s.newName()
	s.status(201)(hole.PutGlobalParameter(name, map[string]any{"a": 1}))
	got, err := hole.GetGlobalParameter(name)
	harness.Check(t, err)
	harness.Equal[any](t, "the value", got.Value, map[string]any{"a": 1.0})
	s.status(204)(hole.DeleteGlobalParameter(name))
	s.expect(404, "GET /api/global-parameters/"+name, "")
}

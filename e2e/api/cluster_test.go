//nolint:bodyclose // site.status closes the bodies.
package api

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/warrenmq/warren/e2e/harness"
)

func TestOverviewNodesAndHealth(t *testing.T) {
	s := newSite(t)
	hole := s.hole(1)
	overview, err := hole.Overview()
	harness.Check(t, err)
	harness.Contains(t, overview.RabbitMQVersion, "4.")
	s.shows("/api/overview", `{"object_totals":{},"queue_totals":{},"message_stats":{},"rates_mode":"basic"}`)
	nodes, err := hole.ListNodes()
	harness.Check(t, err)
	harness.Equal(t, "the nodes", len(nodes), 3)
	node, err := hole.GetNode(overview.Node)
	harness.Check(t, err)
	if !node.IsRunning || node.MemUsed <= 0 || node.MemLimit <= node.MemUsed || node.DiskFree <= 0 || node.OsPid == "" {
		t.Fatalf("implausible node %+v", node)
	}
	name, err := hole.GetClusterName()
	harness.Check(t, err)
	s.nodes[1].shows("/api/overview", fmt.Sprintf(`{"cluster_name":%q}`, name.Name))
	flags, err := hole.ListFeatureFlags()
	harness.Check(t, err)
	harness.Contains(t, fmt.Sprint(flags), "quorum_queue", "stream_queue")

	address, err := url.Parse(s.amqp[0])
	harness.Check(t, err)
	for _, check := range []string{
		"alarms", "local-alarms", "virtual-hosts", "is-in-service", "ready-to-serve-clients", "node-is-quorum-critical",
		"port-listener/" + address.Port(), "protocol-listener/amqp", "certificate-expiration/1/weeks",
	} {
		s.shows("/api/health/checks/"+check, `{"status":"ok"}`)
	}
}

func TestConnectionsChannelsAndConsumers(t *testing.T) {
	s := newSite(t)
	user := s.addUser("management", s.vhost, ".*")
	client := s.connectAs(2, user, password)
	client.DeclareQueue("q", nil)
	harness.Check(t, client.Qos(7, 0, false))
	client.Put("q", "x")
	harness.Expect(t, client.Subscribe("q", nil), "x")

	name := fmt.Sprintf("%s -> %s", client.Conn.LocalAddr(), client.Conn.RemoteAddr())
	identity := fmt.Sprintf(`"user":%q,"vhost":%q`, user, s.vhost)
	s.shows("/api/connections/"+url.PathEscape(name), `{`+identity+`,"channels":1,"state":"running","protocol":"AMQP 0-9-1","ssl":false,
		"peer_host":"127.0.0.1","auth_mechanism":"PLAIN","client_properties":{"platform":"golang"},"recv_oct_details":{}}`)
	s.as(user).shows("/api/connections/", fmt.Sprintf(`[{"name":%q}]`, name))
	s.shows("/api/channels/"+url.PathEscape(name+" (1)"), `{`+identity+`,"number":1,"confirm":true,"prefetch_count":7,"consumer_count":1,
		"messages_unacknowledged":1,"message_stats":{"publish":1,"deliver_get":1},"connection_details":{"name":"`+name+`"}}`)
	consumer := `[{"consumer_tag":"q","ack_required":true,"active":true,"prefetch_count":7,"queue":{"name":"q"},"channel_details":{"number":1,"connection_name":"` + name + `"}}]`
	s.shows(s.in("/api/consumers/@"), consumer)
	s.shows(s.in("/api/queues/@/q"), `{"consumers":1,"messages_unacknowledged":1,"consumer_details":`+consumer+`}`)

	hole := s.hole(1)
	for _, list := range []func() (int, error){
		counted(hole.ListConnections), counted(hole.ListChannels), counted(hole.ListConsumers),
		counted(func() ([]rabbithole.UserConnectionInfo, error) { return hole.ListConnectionsOfUser(user) }),
	} {
		if n, err := list(); n == 0 {
			t.Fatalf("an empty list: %v", err)
		}
	}
	s.with("X-Reason", "maintenance").expect(204, "DELETE /api/connections/"+url.PathEscape(name), "")
	harness.Contains(t, harness.Refused(t, client.Closed(), 320).Reason, "maintenance")

	client = s.connectAs(0, user, password)
	s.shows("/api/connections/username/"+user, `[{}]`)
	s.status(204)(hole.CloseAllConnectionsOfUser(user))
	harness.Refused(t, client.Closed(), 320)
}

func counted[T any](list func() ([]T, error)) func() (int, error) {
	return func() (int, error) {
		items, err := list()
		return len(items), err
	}
}

// TestAnswersWithNodesDown has a cluster of its own to break.
func TestAnswersWithNodesDown(t *testing.T) {
	warrenSite(t)
	cluster := harness.Start(t, 3)
	s := siteOn(t, cluster.Endpoints())
	client := s.connect(2)
	client.DeclareQueue("q", nil)
	client.Put("q", "kept")
	running := func(want ...bool) {
		t.Helper()
		s.shows("/api/nodes?sort=name", fmt.Sprintf(`[{"running":%t},{"running":%t},{"running":%t}]`, want[0], want[1], want[2]))
	}

	cluster.Nodes[2].Freeze()
	running(true, true, false)
	s.shows(s.in("/api/queues/@"), `[{"state":"running","messages":1}]`)
	s.shows(s.in("/api/queues/@/q/messages"), `[{"payload":"kept"}]`)
	s.shows(s.in("/api/vhosts/@/connections"), `[]`)
	s.expect(503, "GET /api/health/checks/node-is-quorum-critical", "")
	type replica struct {
		Node   string
		Online bool
	}
	harness.Eventually(t, func() error {
		for _, shard := range get[struct {
			Shards []struct {
				Leader   string
				Replicas []replica
			}
		}](s.caller, "/api/cluster").Shards {
			if got := fmt.Sprint(shard.Replicas); shard.Leader == "" || shard.Leader == "n3" || got != "[{n1 true} {n2 true} {n3 false}]" {
				return fmt.Errorf("a shard is led by %q with replicas %s", shard.Leader, got)
			}
		}
		return nil
	})

	cluster.Nodes[1].Kill()
	running(true, false, false)
	s.shows(s.in("/api/queues/@/q"), `{"state":"down"}`)
	if body := s.expect(200, s.in("GET /api/queues/@/q"), "").body; strings.Contains(body, `"messages`) {
		t.Fatalf("a queue that is down shows counts: %s", body)
	}
	s.expect(503, "GET /api/health/checks/virtual-hosts", "")
	cluster.Nodes[2].Thaw()
	s.shows(s.in("/api/queues/@/q"), `{"state":"running","messages":1}`)
}

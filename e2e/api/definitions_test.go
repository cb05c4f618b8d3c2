//nolint:bodyclose // site.status closes the bodies.
package api

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/text/encoding/unicode"

	"github.com/warrenmq/warren/amqp/management"
	"github.com/warrenmq/warren/e2e/harness"
)

func TestVhostDefinitionsMoveToAnotherVhost(t *testing.T) {
	s := newSite(t)
	hole, client := s.hole(0), s.connect(0)
	client.DeclareQueue("q", amqp.Table{"x-message-ttl": 60000})
	client.DeclareExchange("e", "topic", nil)
	client.Bind("q", "e", "a.#")
	_, err := client.QueueDeclare("mine", false, false, true, false, nil)
	harness.Check(t, err)
	client.Bind("mine", "e", "#")
	s.status(201)(hole.PutPolicy(s.vhost, "p", rabbithole.Policy{Pattern: "q", ApplyTo: "queues", Definition: rabbithole.PolicyDefinition{"max-length": 5}}))

	exported, copied := s.expect(200, s.in("GET /api/definitions/@"), "").body, s.addVhost()
	s.expect(204, "POST /api/definitions/"+copied, exported)
	s.shows("/api/definitions/"+copied, `{"queues":[{"name":"q","durable":true,"arguments":{"x-message-ttl":60000}}],"exchanges":[{"name":"e","type":"topic"}],
		"bindings":[{"source":"e","destination":"q","routing_key":"a.#"}],"policies":[{"name":"p","definition":{"max-length":5}}]}`)
	_, err = hole.ListVhostDefinitions(copied)
	harness.Check(t, err)
}

func TestImportIsAllOrNothing(t *testing.T) {
	s := warrenSite(t)
	for flaw, names := range map[string][]string{
		`"bindings":[{"source":"amq.direct","vhost":"@","destination":"none","destination_type":"queue"}]`: {"no queue 'none'"},
		`"queues":[{"name":"log","vhost":"@","arguments":{"x-queue-type":"stream"}}],
		 "parameters":[{"component":"shovel","vhost":"@","name":"mover","value":{}},{"component":"federation-upstream","vhost":"@","name":"up","value":{}}]`: {
			"'log'", "streams", "'mover'", "shovels", "'up'", "federation",
		},
		`"policies":[{"name":"p","vhost":"@","pattern":"","definition":{"federation-upstream-set":"all"}}]`: {"federation"},
		`"queues":[{"name":"q","vhost":"@","durable":"perhaps"}]`:                                           {"queues.durable"},
		`"queues":[{"name":"q"}]`:                  {"'vhost'"},
		`"queus":[{"name":"q"}]`:                   {"'queus'"},
		`"permissions":[{"user":"@","vhost":"@"}]`: {"permissions[0]", "'configure'"},
	} {
		body := s.in(`{"users":[{"name":"@","tags":""}],"exchanges":[{"name":"e","vhost":"@"}],` + flaw + `}`)
		harness.Contains(t, s.expect(400, "POST /api/definitions", body).body, names...)
		s.expect(404, s.in("GET /api/users/@"), "")
		s.expect(404, s.in("GET /api/exchanges/@/e"), "")
	}
}

func TestDefinitionsAtStart(t *testing.T) {
	warrenSite(t)
	clean, err := os.ReadFile("testdata/version3.json")
	harness.Check(t, err)
	windows := strings.ReplaceAll(string(clean), "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	harness.Check(t, err)
	file := filepath.Join(t.TempDir(), "definitions.json")
	harness.Check(t, os.WriteFile(file, []byte(wide), 0o600))

	node := harness.Start(t, 1, harness.Flags("--definitions", file)).Nodes[0]
	admin := guestAt(t, node.Endpoint)
	admin.as("zoë").expect(200, "GET /api/queues/legacy", "").has(t, `[{"name":"Köln/東京","type":"quorum","effective_policy_definition":{"max-length":50}}]`)
	admin.expect(200, "GET /api/users/zoë", "").has(t, `{"tags":["monitoring","policymaker"],"limits":{"max-connections":10}}`)
	admin.expect(200, "GET /api/cluster-name", "").has(t, `{"name":"old-shop"}`)
	harness.Contains(t, node.Log(), "ha-* keys are not needed")

	exported := admin.expect(200, "GET /api/definitions", "").body
	admin.expect(204, "DELETE /api/users/zoë", "")
	for _, text := range []string{exported, string(clean), "\ufeff" + windows} {
		admin.expect(204, "DELETE /api/vhosts/legacy", "")
		harness.Contains(t, admin.expect(204, "POST /api/definitions", text).header.Get(management.NoticeHeader), "mirrors")
		harness.Equal(t, "the export", admin.expect(200, "GET /api/definitions", "").body, exported)
	}

	node.Stop()
	harness.Check(t, os.WriteFile(file, []byte(strings.Replace(string(clean), "quorum", "stream", 1)), 0o600))
	node.Start()
	harness.Equal(t, "the exit code", node.WaitExit(), 1)
	harness.Contains(t, node.Log(), "--definitions", "streams are not supported")
}

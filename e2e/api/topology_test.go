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

func TestQueuesExchangesAndBindings(t *testing.T) {
	s := newSite(t)
	hole := s.hole(0)
	const queue = "a/b ü?%"
	settings := rabbithole.QueueSettings{Type: "quorum", Durable: true, Arguments: map[string]any{"x-max-length": 10}}
	s.status(201)(hole.DeclareQueue(s.vhost, queue, settings))
	s.status(204)(hole.DeclareQueue(s.vhost, queue, settings))
	s.status(201)(hole.DeclareExchange(s.vhost, "e", rabbithole.ExchangeSettings{Type: "topic", Durable: true}))
	exchange, err := hole.GetExchange(s.vhost, "e")
	harness.Check(t, err)
	harness.Equal(t, "the exchange's type", exchange.Type, "topic")
	s.shows(s.in("/api/exchanges/@/amq.default"), `{"name":"","type":"direct","durable":true,"auto_delete":false,"internal":false,"arguments":{}}`)

	plain := rabbithole.BindingInfo{Source: "e", Destination: queue, DestinationType: "queue", RoutingKey: "a/b.#"}
	withArguments := plain
	withArguments.Arguments = map[string]any{"n": 1}
	for _, binding := range []rabbithole.BindingInfo{plain, withArguments, {Source: "amq.fanout", Destination: "e", DestinationType: "exchange"}} {
		s.status(201)(hole.DeclareBinding(s.vhost, binding))
	}
	s.shows(s.in("/api/exchanges/@/e/bindings/destination"), `[{"source":"amq.fanout","destination_type":"exchange","properties_key":"~"}]`)
	all, err := hole.ListQueueBindings(s.vhost, queue)
	harness.Check(t, err)
	harness.Equal(t, "the queue's bindings, the implicit one included", len(all), 3)

	routed, err := hole.PublishToExchange(s.vhost, "e", rabbithole.PublishOptions{RoutingKey: "a/b.c", Payload: "hello", PayloadEncoding: "string", Properties: map[string]any{"priority": 1}})
	harness.Check(t, err)
	harness.Equal(t, "routed", routed.Routed, true)
	path := s.in("/api/queues/@/") + url.PathEscape(queue)
	s.nodes[2].shows(path, `{"type":"quorum","durable":true,"auto_delete":false,"exclusive":false,"state":"running","policy":null,
		"arguments":{"x-max-length":10,"x-queue-type":"quorum"},"effective_policy_definition":{},"consumers":0,"consumer_details":[],
		"messages":1,"messages_ready":1,"messages_unacknowledged":0,"message_bytes":5,"messages_details":{},"message_stats":{"publish":1,"publish_details":{}}}`)
	info, err := hole.GetQueue(s.vhost, queue)
	harness.Check(t, err)
	harness.Equal(t, "the members", len(info.Members), 3)
	harness.Contains(t, strings.Join(info.Online, " "), info.Leader, info.Node)
	s.status(204)(hole.PurgeQueue(s.vhost, queue))
	s.shows(path, `{"messages":0}`)

	between, err := hole.ListQueueBindingsBetween(s.vhost, "e", queue)
	harness.Check(t, err)
	harness.Equal(t, "the bindings between the two", len(between), 2)
	for _, binding := range between {
		harness.Contains(t, binding.PropertiesKey, "a%2Fb.%23")
		s.status(204)(hole.DeleteBinding(s.vhost, binding))
	}
	s.shows(s.in("/api/exchanges/@/e/bindings/source"), `[]`)
	s.status(204)(hole.DeleteExchange(s.vhost, "e"))
	s.status(204)(hole.DeleteQueue(s.vhost, queue))
	s.status(404)(hole.DeleteQueue(s.vhost, queue))
}

func TestStatusCodes(t *testing.T) {
	s := newSite(t)
	for _, step := range []struct {
		status     int
		line, body string
	}{
		{201, "PUT /api/queues/@/q", `{"durable":"true","arguments":[]}`},
		{400, "PUT /api/queues/@/q", `{"durable":true,"arguments":{"x-max-length":1}}`},
		{400, "PUT /api/queues/@/new", `{"durable":`},
		{400, "PUT /api/queues/@/new", `{"durable":true,"arguments":{"x-message-ttl":-1}}`},
		{404, "GET /api/queues/@/new", ""},
		{401, "PUT /api/queues/@/amq.q", `{"durable":true}`},
		{404, "PUT /api/queues/@-none/q", `{}`},
		{404, "GET /api/queues/@-none", ""},
		{200, "POST /api/exchanges/@/amq.default/publish", textMessage("q", "x")},
		{400, "DELETE /api/queues/@/q?if-empty=true", ""},
		{404, "DELETE /api/queues/@/none/contents", ""},
		{404, "POST /api/queues/@/none/get", `{"count":1,"ackmode":"ack_requeue_true","encoding":"auto"}`},
		{400, "POST /api/queues/@/q/get", `{"count":1}`},
		{201, "PUT /api/exchanges/@/e", ""},
		{204, "PUT /api/exchanges/@/e", `{"type":"direct"}`},
		{400, "PUT /api/exchanges/@/e", `{"type":"fanout"}`},
		{400, "PUT /api/exchanges/@/new", `{"type":"round"}`},
		{401, "DELETE /api/exchanges/@/amq.direct", ""},
		{404, "DELETE /api/exchanges/@/none", ""},
		{400, "POST /api/exchanges/@/e/publish", `{"routing_key":"k"}`},
		{404, "POST /api/exchanges/@/none/publish", textMessage("k", "x")},
		{201, "POST /api/bindings/@/e/e/q/q", `{"routing_key":"k"}`},
		{201, "POST /api/bindings/@/e/e/q/q", `{"routing_key":"k"}`},
		{200, "GET /api/bindings/@/e/e/q/q/k", ""},
		{404, "DELETE /api/bindings/@/e/e/q/q/other", ""},
		{404, "POST /api/bindings/@/e/none/q/q", `{}`},
		{400, "DELETE /api/exchanges/@/e?if-unused=true", ""},
		{400, "PUT /api/users/@", `{"password":"x"}`},
		{404, "GET /api/users/@", ""},
		{404, "GET /api/users/@/permissions", ""},
		{404, "GET /api/user-limits/@", ""},
		{400, "PUT /api/permissions/@/@", `{"configure":"","write":"","read":""}`},
		{400, "PUT /api/permissions/@-none/guest", `{"configure":"","write":"","read":""}`},
		{400, "PUT /api/permissions/@/guest", `{"configure":"(","write":"","read":""}`},
		{400, "PUT /api/permissions/@/guest", `{"configure":""}`},
		{400, "PUT /api/policies/@/p", `{"pattern":"","definition":{"colour":"red"}}`},
		{400, "PUT /api/policies/@/p", `{"definition":{"max-length":1}}`},
		{404, "GET /api/policies/@/p", ""},
		{400, "PUT /api/vhost-limits/@/max-colours", `{"value":1}`},
		{400, "GET /api/queues/@?page=2", ""},
		{400, "GET /api/queues/@?page=1&page_size=501", ""},
		{200, "GET /api/queues/@/", ""},
		{404, "GET /api/connections/none", ""},
		{404, "DELETE /api/connections/none", ""},
		{204, "DELETE /api/connections/username/@", ""},
		{404, "GET /api/nodes/none", ""},
		{503, "GET /api/health/checks/port-listener/1", ""},
		{503, "GET /api/health/checks/protocol-listener/mqtt", ""},
		{200, "GET /api/aliveness-test/@", ""},
		{404, "GET /api/none", ""},
		{405, "PATCH /api/queues", ""},
	} {
		if got := s.call(s.in(step.line), step.body); got.status != step.status {
			t.Errorf("%s %s: got %d %s, want %d", step.line, step.body, got.status, got.body, step.status)
		}
	}
}

func TestPagingFilteringAndSorting(t *testing.T) {
	s := newSite(t)
	for i, name := range []string{"b-two", "a-one", "C-three", "d-four", "e-five"} {
		client := s.connect(i % len(s.nodes))
		client.DeclareQueue(name, nil)
		client.Put(name, strings.Split(strings.Repeat("x", i), "")...)
	}
	list := func(query, want string) { t.Helper(); s.nodes[1].shows(s.in("/api/queues/@?")+query, want) }
	list("page=2&page_size=2&sort=messages&sort_reverse=true",
		`{"page":2,"page_size":2,"page_count":3,"item_count":2,"filtered_count":5,"total_count":5,"items":[{"name":"C-three","messages":2},{"name":"a-one"}]}`)
	list("page=3&page_size=2&sort=name", `{"item_count":1,"items":[{"name":"e-five"}]}`)
	list("page=1&name=c-T", `{"filtered_count":1,"total_count":5,"items":[{"name":"C-three"}]}`)
	list("page=1&use_regex=true&name="+url.QueryEscape("^[ab]-"), `{"items":[{"name":"a-one"},{"name":"b-two"}]}`)
	list("page=1&name=nothing", `{"page_count":0,"items":[]}`)
	s.shows(s.in("/api/exchanges/@?page=1&page_size=1&sort=type&sort_reverse=true"), `{"items":[{"type":"topic"}]}`)

	picked := get[[]map[string]any](s.caller, s.in("/api/queues/@?sort=messages&columns=name,arguments.x-queue-type"))
	harness.Equal(t, "the columns", picked[0], map[string]any{"name": "b-two", "arguments": map[string]any{"x-queue-type": "classic"}})
	page, err := s.hole(2).PagedListQueuesWithParametersIn(s.vhost, url.Values{"page": {"1"}, "page_size": {"4"}})
	harness.Check(t, err)
	harness.Equal(t, "the pages", page.PageCount, 2)
}

func TestBadInputIsNamedAndChangesNothing(t *testing.T) {
	s := warrenSite(t)
	before := s.expect(200, s.in("GET /api/definitions/@"), "").body
	publish := "POST /api/exchanges/@/amq.direct/publish"
	for _, bad := range []struct{ line, body, names string }{
		{"PUT /api/queues/@/q", "{\n\"durable\":tru}", "line 2"},
		{"PUT /api/queues/@/q", `[1]`, "JSON object"},
		{"PUT /api/queues/@/q", `{"durable":"yes"}`, "'durable'"},
		{"PUT /api/queues/@/q", `{"arguments":"none"}`, "'arguments'"},
		{"PUT /api/queues/@/q", `{"arguments":{"n":1e999}}`, "'arguments'"},
		{"PUT /api/queues/@/q", `{"arguments":{"` + strings.Repeat("k", 256) + `":1}}`, "255 bytes"},
		{"PUT /api/queues/@/q", `{"arguments":{"n":` + strings.Repeat("[", 100) + strings.Repeat("]", 100) + `}}`, "nested"},
		{"PUT /api/queues/@/q", `{"arguments":{"x-queue-type":"stream"}}`, "streams"},
		{"PUT /api/queues/@/q", "{\"arguments\":{\"city\":\"M\xfcnchen\"}}", "UTF-8"},
		{"PUT /api/queues/@/q", `{"note":"` + strings.Repeat("x", 1<<20) + `"}`, "larger than"},
		{"PUT /api/queues/@/%FF", `{}`, "UTF-8"},
		{"PUT /api/queues/@/%0A", `{}`, "name"},
		{"PUT /api/queues/@/" + strings.Repeat("q", 256), `{}`, "255 bytes"},
		{"PUT /api/policies/@/p", `{"pattern":"","priority":"high","definition":{"max-length":1}}`, "'priority'"},
		{"PUT /api/parameters/shovel/@/s", `{"value":{}}`, "shovels"},
		{"PUT /api/users/@", `{"tags":7}`, "'tags'"},
		{"PUT /api/users/@", `{"tags":"","password_hash":"!"}`, "'password_hash'"},
		{publish, textMessage(strings.Repeat("k", 256), "x"), "'routing_key'"},
		{publish, `{"routing_key":"","payload":"!","payload_encoding":"base64"}`, "'payload'"},
		{publish, `{"routing_key":"","payload":"","payload_encoding":"string","properties":{"priority":256}}`, "'priority'"},
		{publish, `{"routing_key":"","payload":"","payload_encoding":"string","properties":{"colour":"red"}}`, "'colour'"},
		{publish, `{"routing_key":"","payload":"","payload_encoding":"string","properties":{"user_id":"another"}}`, "user_id"},
		{"GET /api/queues/@?page=first", "", "'page'"},
		{"GET /api/queues/@?page=1&use_regex=true&name=(", "", "'name'"},
	} {
		harness.Contains(t, s.expect(400, s.in(bad.line), bad.body).body, bad.names)
	}
	harness.Equal(t, "the definitions", s.expect(200, s.in("GET /api/definitions/@"), "").body, before)
}

func TestNamesThatLookLikePaths(t *testing.T) {
	s := warrenSite(t)
	for _, name := range []string{"/", "..", "a//b/", "%2F", "<img src=x onerror=alert(1)>"} {
		path := s.in("/api/queues/@/") + url.PathEscape(name)
		s.expect(201, "PUT "+path, "")
		s.expect(200, s.in("POST /api/exchanges/@//publish"), textMessage(name, "x"))
		s.expect(200, "GET "+path, "").has(t, fmt.Sprintf(`{"name":%q,"messages":1}`, name))
	}
}

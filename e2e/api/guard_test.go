package api

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/amqp/management"
	"github.com/warrenmq/warren/e2e/harness"
)

// need is the least that a route asks of a user.
type need int

const (
	aTag need = iota
	// aPermission is a tag, and a pattern that covers the resource.
	aPermission
	// aMonitorOrOwner shows a connection, and anAdminOrOwner closes it.
	aMonitorOrOwner
	anAdminOrOwner
	aMonitor
	aPolicymaker
	anAdmin
)

// guarded has a row for every route. Paths are below /api, unless they begin with a slash.
var guarded = map[need]string{
	aTag: `GET overview, GET version, GET whoami, GET cluster-name, GET feature-flags,
		GET health/checks/alarms, GET health/checks/local-alarms, GET health/checks/virtual-hosts, GET health/checks/node-is-quorum-critical,
		GET health/checks/port-listener/{port}, GET health/checks/protocol-listener/{protocols},
		GET health/checks/certificate-expiration/{within}/{unit}, GET health/checks/is-in-service, GET health/checks/ready-to-serve-clients,
		GET vhosts, GET vhosts/{vhost}/connections, GET vhosts/{vhost}/channels, GET vhost-limits, GET vhost-limits/{vhost},
		GET exchanges, GET exchanges/{vhost}, GET exchanges/{vhost}/{exchange},
		GET exchanges/{vhost}/{exchange}/bindings/source, GET exchanges/{vhost}/{destination}/bindings/destination,
		GET queues, GET queues/detailed, GET queues/{vhost}, GET queues/{vhost}/{queue}, GET queues/{vhost}/{queue}/bindings,
		GET bindings, GET bindings/{vhost}, GET bindings/{vhost}/e/{exchange}/q/{queue}, GET bindings/{vhost}/e/{exchange}/e/{destination},
		GET bindings/{vhost}/e/{exchange}/q/{queue}/{key}, GET bindings/{vhost}/e/{exchange}/e/{destination}/{key},
		GET connections, GET channels, GET consumers, GET consumers/{vhost},
		GET policies, GET policies/{vhost}, GET operator-policies, GET operator-policies/{vhost}`,
	aPermission: `GET aliveness-test/{vhost},
		PUT exchanges/{vhost}/{exchange}, DELETE exchanges/{vhost}/{exchange}, POST exchanges/{vhost}/{exchange}/publish, POST exchanges/{vhost}/{exchange}/route,
		PUT queues/{vhost}/{queue}, DELETE queues/{vhost}/{queue}, DELETE queues/{vhost}/{queue}/contents,
		POST queues/{vhost}/{queue}/get, GET queues/{vhost}/{queue}/messages, POST queues/{vhost}/{queue}/redrive,
		POST bindings/{vhost}/e/{exchange}/q/{queue}, POST bindings/{vhost}/e/{exchange}/e/{destination},
		DELETE bindings/{vhost}/e/{exchange}/q/{queue}/{key}, DELETE bindings/{vhost}/e/{exchange}/e/{destination}/{key}`,
	aMonitorOrOwner: `GET connections/username/{user}, GET connections/{connection}, GET connections/{connection}/channels, GET channels/{channel}`,
	anAdminOrOwner:  `DELETE connections/username/{user}, DELETE connections/{connection}`,
	aMonitor:        `GET cluster, GET nodes, GET nodes/{name}, GET /metrics, GET /metrics/detailed`,
	aPolicymaker: `GET policies/{vhost}/{name}, PUT policies/{vhost}/{name}, DELETE policies/{vhost}/{name}, GET operator-policies/{vhost}/{name},
		GET global-parameters, GET global-parameters/{name}, PUT global-parameters/{name}, DELETE global-parameters/{name},
		GET parameters, GET parameters/{component}, GET parameters/{component}/{vhost}, PUT parameters/{component}/{vhost}/{name}`,
	anAdmin: `PUT cluster-name, PUT feature-flags/{name}/enable, DELETE nodes/{name},
		GET vhosts/{vhost}, PUT vhosts/{name}, DELETE vhosts/{name}, GET vhosts/{vhost}/permissions, GET vhosts/{vhost}/topic-permissions,
		PUT vhost-limits/{vhost}/{name}, DELETE vhost-limits/{vhost}/{name},
		GET users, GET users/without-permissions, POST users/bulk-delete, GET users/{user}, PUT users/{user}, DELETE users/{user},
		GET users/{user}/permissions, GET users/{user}/topic-permissions,
		GET user-limits, GET user-limits/{user}, PUT user-limits/{user}/{name}, DELETE user-limits/{user}/{name},
		GET permissions, GET permissions/{vhost}/{user}, PUT permissions/{in}/{user}, DELETE permissions/{vhost}/{user},
		GET topic-permissions, GET topic-permissions/{vhost}/{user}, PUT topic-permissions/{in}/{user},
		DELETE topic-permissions/{vhost}/{user}, DELETE topic-permissions/{vhost}/{user}/{exchange},
		PUT operator-policies/{vhost}/{name}, DELETE operator-policies/{vhost}/{name},
		GET definitions, GET definitions/{vhost}, POST definitions, POST definitions/{vhost}, GET /debug/pprof, GET /debug/pprof/{name}`,
}

// anyBody is good enough for every route to get as far as its permissions.
const anyBody = `{"routing_key":"k","payload":"x","payload_encoding":"string","count":1,"ackmode":"ack_requeue_true","encoding":"auto"}`

func guardedRoutes() map[string]need {
	needs := map[string]need{}
	for need, list := range guarded {
		for row := range strings.SplitSeq(list, ",") {
			method, path, _ := strings.Cut(strings.TrimSpace(row), " ")
			if !strings.HasPrefix(path, "/") {
				path = "/api/" + path
			}
			needs[method+" "+path] = need
		}
	}
	return needs
}

func TestEveryRouteIsGuarded(t *testing.T) {
	s, needs := warrenSite(t), guardedRoutes()
	harness.Equal(t, "the routes that have a row", slices.Sorted(maps.Keys(needs)), slices.Sorted(slices.Values(management.Routes())))

	owner := s.addUser("management", s.vhost, ".*")
	client := s.connectAs(1, owner, password)
	s.expect(204, s.in("POST /api/definitions/@"), `{"queues":[{"name":"q","durable":true}],"exchanges":[{"name":"e"}],
		"bindings":[{"source":"e","destination":"q","destination_type":"queue","routing_key":"k"},{"source":"e","destination":"e","destination_type":"exchange","routing_key":"k"}],
		"policies":[{"name":"p","pattern":"q","definition":{"expires":600000}}],
		"parameters":[{"component":"vhost-limits","name":"limits","value":{"max-queues":9}},
			{"component":"operator_policy","name":"p","value":{"pattern":"q","definition":{"max-length":9}}}]}`)
	client.Subscribe("q", nil)
	connection := fmt.Sprintf("%s -> %s", client.Conn.LocalAddr(), client.Conn.RemoteAddr())
	unused := s.newName()
	t.Cleanup(func() { s.call("DELETE /api/vhosts/"+unused, "") })
	fill := strings.NewReplacer(
		"{vhost}", s.vhost, "{in}", s.vhost, "{user}", owner, "{queue}", "q", "{exchange}", "e", "{destination}", "e", "{key}", "k",
		"{connection}", url.PathEscape(connection), "{channel}", url.PathEscape(connection+" (1)"), "{component}", "vhost-limits",
	)
	line := func(route string) string {
		return regexp.MustCompile(`{\w+}`).ReplaceAllString(fill.Replace(route), unused)
	}

	manager, monitor, maker := s.as(s.addUser("management", s.vhost, ".*")), s.as(s.addUser("monitoring", s.vhost, ".*")), s.as(s.addUser("policymaker", s.vhost, ".*"))
	elsewhere := s.addVhost()
	outsider, foreignAdmin := s.as(s.addUser("policymaker", elsewhere, ".*")), s.as(s.addUser("administrator", elsewhere, ".*"))
	strangers := []caller{s.as(""), s.as("guest"), s.as(s.addUser("impersonator", s.vhost, ".*"))}
	lacking := map[need][]caller{
		aPermission:     {s.as(s.addUser("administrator", s.vhost, "^other$")), foreignAdmin},
		aMonitorOrOwner: {manager, maker}, anAdminOrOwner: {manager, maker, monitor},
		aMonitor: {manager, maker}, aPolicymaker: {manager, monitor}, anAdmin: {manager, maker, monitor},
	}
	before := s.expect(200, s.in("GET /api/definitions/@"), "").body
	for route, need := range needs {
		for _, refused := range slices.Concat(strangers, lacking[need]) {
			refused.expect(401, line(route), anyBody)
		}
		s.with("Sec-Fetch-Site", "cross-site").expect(403, line(route), anyBody)
		s.with("Origin", "http://elsewhere.test").expect(403, line(route), anyBody)
		if strings.Contains(route, "{vhost}") {
			outsider.expect(401, line(route), anyBody)
		} else if got := outsider.call(line(route), anyBody); strings.Contains(got.body, `"`+s.vhost+`"`) {
			t.Errorf("%s shows another vhost: %s", route, got.body)
		}
	}
	harness.Equal(t, "the definitions", s.expect(200, s.in("GET /api/definitions/@"), "").body, before)
	s.expect(200, "GET /api/connections/"+url.PathEscape(connection), "")

	// The refusals prove nothing unless the same requests pass for a user who has what they need.
	sufficient := map[need]caller{
		aTag: manager, aPermission: manager, aMonitorOrOwner: monitor, anAdminOrOwner: foreignAdmin, aMonitor: monitor, aPolicymaker: maker, anAdmin: foreignAdmin,
	}
	for _, route := range management.Routes() {
		if got := sufficient[needs[route]].call(line(route), anyBody); got.status == 401 || got.status == 403 {
			t.Errorf("%s: got %d %s", route, got.status, got.body)
		}
	}
}

func TestRedriveNeedsToWrite(t *testing.T) {
	s := warrenSite(t)
	s.expect(201, s.in("PUT /api/queues/@/dead"), "")
	reader := s.as(s.addUser("management", s.vhost, "^dead$"))
	reader.expect(200, s.in("GET /api/queues/@/dead/messages"), "")
	harness.Contains(t, reader.expect(401, s.in("POST /api/queues/@/dead/redrive"), "").body, "amq.default")
}

func TestUsersCloseTheirOwnConnections(t *testing.T) {
	s := warrenSite(t)
	user := s.addUser("management", s.vhost, ".*")
	client := s.connectAs(1, user, password)
	s.as(user).expect(204, "DELETE /api/connections/username/"+user, "")
	harness.Refused(t, client.Closed(), 320)
}

func TestWhatNeedsNoLogin(t *testing.T) {
	anonymous := warrenSite(t).as("")
	for _, path := range []string{"/healthz", "/readyz", "/"} {
		anonymous.expect(200, "GET "+path, "")
	}
	harness.Contains(t, anonymous.expect(401, "GET /api/none", "").header.Get("WWW-Authenticate"), "Basic")
	harness.Equal(t, "the challenge to a script", anonymous.with("X-Requested-With", "console").expect(401, "GET /api/whoami", "").header.Get("WWW-Authenticate"), "")
}

package management

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/warrenmq/warren/amqp/auth"
)

// route is a call that needs a login with a tag. If its pattern has {vhost},
// that must exist and the user must see it.
type route struct {
	pattern string
	tag     auth.Tag
	handle  func(*request) error
}

const (
	anyone  = auth.Management
	monitor = auth.Monitoring
	maker   = auth.Policymaker
	admin   = auth.Administrator
)

// routes is searched in order, so a fixed name stands before the wildcard that would take it.
var routes = []route{
	{"GET /api/overview", anyone, (*request).getOverview},
	{"GET /api/version", anyone, (*request).getVersion},
	{"GET /api/whoami", anyone, (*request).whoami},
	{"GET /api/cluster-name", anyone, (*request).getClusterName},
	{"PUT /api/cluster-name", admin, (*request).putClusterName},
	{"GET /api/feature-flags", anyone, (*request).listFeatureFlags},
	{"PUT /api/feature-flags/{name}/enable", admin, (*request).enableFeatureFlag},
	{"GET /api/cluster", monitor, (*request).getCluster},
	{"GET /api/nodes", monitor, (*request).listNodes},
	{"GET /api/nodes/{name}", monitor, (*request).getNode},
	{"DELETE /api/nodes/{name}", admin, (*request).removeNode},

	{"GET /api/health/checks/alarms", anyone, (*request).checkAlarms},
	{"GET /api/health/checks/local-alarms", anyone, (*request).checkLocalAlarms},
	{"GET /api/health/checks/virtual-hosts", anyone, (*request).checkVhosts},
	{"GET /api/health/checks/node-is-quorum-critical", anyone, (*request).checkQuorumCritical},
	{"GET /api/health/checks/port-listener/{port}", anyone, (*request).checkPort},
	{"GET /api/health/checks/protocol-listener/{protocols}", anyone, (*request).checkProtocols},
	{"GET /api/health/checks/certificate-expiration/{within}/{unit}", anyone, (*request).checkCertificate},
	{"GET /api/health/checks/is-in-service", anyone, (*request).checkReady},
	{"GET /api/health/checks/ready-to-serve-clients", anyone, (*request).checkReady},
	{"GET /api/aliveness-test/{vhost}", anyone, entered((*request).testAliveness)},

	{"GET /api/vhosts", anyone, (*request).listVhosts},
	{"GET /api/vhosts/{vhost}", admin, (*request).getVhost},
	{"PUT /api/vhosts/{name}", admin, (*request).putVhost},
	{"DELETE /api/vhosts/{name}", admin, (*request).deleteVhost},
	{"GET /api/vhosts/{vhost}/permissions", admin, (*request).listPermissions},
	{"GET /api/vhosts/{vhost}/topic-permissions", admin, (*request).listTopicPermissions},
	{"GET /api/vhosts/{vhost}/connections", anyone, (*request).listConnections},
	{"GET /api/vhosts/{vhost}/channels", anyone, (*request).listChannels},
	{"GET /api/vhost-limits", anyone, (*request).listVhostLimits},
	{"GET /api/vhost-limits/{vhost}", anyone, (*request).listVhostLimits},
	{"PUT /api/vhost-limits/{vhost}/{name}", admin, (*request).putLimit},
	{"DELETE /api/vhost-limits/{vhost}/{name}", admin, (*request).deleteLimit},

	{"GET /api/users", admin, (*request).listUsers},
	{"GET /api/users/without-permissions", admin, (*request).listUsersWithoutPermissions},
	{"POST /api/users/bulk-delete", admin, (*request).deleteUsers},
	{"GET /api/users/{user}", admin, (*request).getUser},
	{"PUT /api/users/{user}", admin, (*request).putUser},
	{"DELETE /api/users/{user}", admin, (*request).deleteUser},
	{"GET /api/users/{user}/permissions", admin, (*request).listPermissions},
	{"GET /api/users/{user}/topic-permissions", admin, (*request).listTopicPermissions},
	{"GET /api/user-limits", admin, (*request).listUserLimits},
	{"GET /api/user-limits/{user}", admin, (*request).listUserLimits},
	{"PUT /api/user-limits/{user}/{name}", admin, (*request).putLimit},
	{"DELETE /api/user-limits/{user}/{name}", admin, (*request).deleteLimit},

	{"GET /api/permissions", admin, (*request).listPermissions},
	{"GET /api/permissions/{vhost}/{user}", admin, (*request).getPermission},
	{"PUT /api/permissions/{in}/{user}", admin, (*request).putPermission},
	{"DELETE /api/permissions/{vhost}/{user}", admin, (*request).deletePermission},
	{"GET /api/topic-permissions", admin, (*request).listTopicPermissions},
	{"GET /api/topic-permissions/{vhost}/{user}", admin, (*request).getTopicPermissions},
	{"PUT /api/topic-permissions/{in}/{user}", admin, (*request).putTopicPermission},
	{"DELETE /api/topic-permissions/{vhost}/{user}", admin, (*request).deleteTopicPermission},
	{"DELETE /api/topic-permissions/{vhost}/{user}/{exchange}", admin, (*request).deleteTopicPermission},

	{"GET /api/exchanges", anyone, (*request).listExchanges},
	{"GET /api/exchanges/{vhost}", anyone, (*request).listExchanges},
	{"GET /api/exchanges/{vhost}/{exchange}", anyone, (*request).getExchange},
	{"PUT /api/exchanges/{vhost}/{exchange}", anyone, entered((*request).putExchange)},
	{"DELETE /api/exchanges/{vhost}/{exchange}", anyone, entered((*request).deleteExchange)},
	{"GET /api/exchanges/{vhost}/{exchange}/bindings/source", anyone, (*request).listBindingsFrom},
	{"GET /api/exchanges/{vhost}/{destination}/bindings/destination", anyone, (*request).listBindingsTo},
	{"POST /api/exchanges/{vhost}/{exchange}/publish", anyone, entered((*request).publish)},
	{"POST /api/exchanges/{vhost}/{exchange}/route", anyone, entered((*request).traceRoute)},

	{"GET /api/queues", anyone, (*request).listQueues},
	{"GET /api/queues/detailed", anyone, (*request).listQueues},
	{"GET /api/queues/{vhost}", anyone, (*request).listQueues},
	{"GET /api/queues/{vhost}/{queue}", anyone, (*request).getQueue},
	{"PUT /api/queues/{vhost}/{queue}", anyone, entered((*request).putQueue)},
	{"DELETE /api/queues/{vhost}/{queue}", anyone, entered((*request).deleteQueue)},
	{"DELETE /api/queues/{vhost}/{queue}/contents", anyone, entered((*request).purgeQueue)},
	{"GET /api/queues/{vhost}/{queue}/bindings", anyone, (*request).listBindingsTo},
	{"POST /api/queues/{vhost}/{queue}/get", anyone, entered((*request).getMessages)},
	{"GET /api/queues/{vhost}/{queue}/messages", anyone, entered((*request).browseMessages)},
	{"POST /api/queues/{vhost}/{queue}/redrive", anyone, entered((*request).redrive)},

	{"GET /api/bindings", anyone, (*request).listBindings},
	{"GET /api/bindings/{vhost}", anyone, (*request).listBindings},
	{"GET /api/bindings/{vhost}/e/{exchange}/q/{queue}", anyone, (*request).listBindingsBetween},
	{"GET /api/bindings/{vhost}/e/{exchange}/e/{destination}", anyone, (*request).listBindingsBetween},
	{"POST /api/bindings/{vhost}/e/{exchange}/q/{queue}", anyone, entered((*request).bind)},
	{"POST /api/bindings/{vhost}/e/{exchange}/e/{destination}", anyone, entered((*request).bind)},
	{"GET /api/bindings/{vhost}/e/{exchange}/q/{queue}/{key}", anyone, (*request).getBinding},
	{"GET /api/bindings/{vhost}/e/{exchange}/e/{destination}/{key}", anyone, (*request).getBinding},
	{"DELETE /api/bindings/{vhost}/e/{exchange}/q/{queue}/{key}", anyone, entered((*request).unbind)},
	{"DELETE /api/bindings/{vhost}/e/{exchange}/e/{destination}/{key}", anyone, entered((*request).unbind)},

	{"GET /api/connections", anyone, (*request).listConnections},
	{"GET /api/connections/username/{user}", anyone, (*request).listConnections},
	{"DELETE /api/connections/username/{user}", anyone, (*request).closeConnections},
	{"GET /api/connections/{connection}", anyone, (*request).getConnection},
	{"DELETE /api/connections/{connection}", anyone, (*request).closeConnections},
	{"GET /api/connections/{connection}/channels", anyone, (*request).listChannels},
	{"GET /api/channels", anyone, (*request).listChannels},
	{"GET /api/channels/{channel}", anyone, (*request).getChannel},
	{"GET /api/consumers", anyone, (*request).listConsumers},
	{"GET /api/consumers/{vhost}", anyone, (*request).listConsumers},

	{"GET /api/policies", anyone, userPolicies.list},
	{"GET /api/policies/{vhost}", anyone, userPolicies.list},
	{"GET /api/policies/{vhost}/{name}", maker, userPolicies.get},
	{"PUT /api/policies/{vhost}/{name}", maker, userPolicies.put},
	{"DELETE /api/policies/{vhost}/{name}", maker, userPolicies.delete},
	{"GET /api/operator-policies", anyone, operatorPolicies.list},
	{"GET /api/operator-policies/{vhost}", anyone, operatorPolicies.list},
	{"GET /api/operator-policies/{vhost}/{name}", maker, operatorPolicies.get},
	{"PUT /api/operator-policies/{vhost}/{name}", admin, operatorPolicies.put},
	{"DELETE /api/operator-policies/{vhost}/{name}", admin, operatorPolicies.delete},

	{"GET /api/global-parameters", maker, (*request).listGlobalParameters},
	{"GET /api/global-parameters/{name}", maker, (*request).getGlobalParameter},
	{"PUT /api/global-parameters/{name}", maker, (*request).putGlobalParameter},
	{"DELETE /api/global-parameters/{name}", maker, (*request).deleteGlobalParameter},
	{"GET /api/parameters", maker, (*request).listParameters},
	{"GET /api/parameters/{component}", maker, (*request).listParameters},
	{"GET /api/parameters/{component}/{vhost}", maker, (*request).listParameters},
	{"PUT /api/parameters/{component}/{vhost}/{name}", maker, (*request).putParameter},

	{"GET /api/definitions", admin, (*request).exportDefinitions},
	{"GET /api/definitions/{vhost}", admin, (*request).exportDefinitions},
	{"POST /api/definitions", admin, (*request).importDefinitions},
	{"POST /api/definitions/{vhost}", admin, (*request).importDefinitions},

	{"GET /metrics", monitor, (*request).scrapeNode},
	{"GET /metrics/detailed", monitor, (*request).scrapeQueues},
	{"GET /debug/pprof", admin, (*request).profile},
	{"GET /debug/pprof/{name}", admin, (*request).profile},
}

// Routes lists the calls that need a login, each as a method and a path.
func Routes() []string {
	return mapped(routes, func(r route) string { return r.pattern })
}

// findRoute does without http.ServeMux, whose wildcards match neither the vhost
// "/" nor the default exchange's empty name, and which redirects names such as "..".
func (r *request) findRoute() (*route, error) {
	segments := strings.Split(strings.TrimSuffix(r.http.URL.EscapedPath(), "/"), "/")
	for i, segment := range segments {
		segments[i], _ = url.PathUnescape(segment) // EscapedPath returns a valid encoding.
	}
	var allowed []string
	for i := range routes {
		method, pattern, _ := strings.Cut(routes[i].pattern, " ")
		if r.path = match(pattern, segments); r.path == nil {
			continue
		}
		if method == r.http.Method || method == http.MethodGet && r.http.Method == http.MethodHead {
			return &routes[i], nil
		}
		if !slices.Contains(allowed, method) {
			allowed = append(allowed, method)
		}
	}
	if allowed == nil {
		return nil, errNotFound
	}
	r.w.Header().Set("Allow", strings.Join(allowed, ", "))
	return nil, refusal(http.StatusMethodNotAllowed, "this path takes %s", strings.Join(allowed, ", "))
}

// match returns the values of a pattern's wildcards, or nil if the path is another.
func match(pattern string, segments []string) map[string]string {
	if strings.Count(pattern, "/")+1 != len(segments) {
		return nil
	}
	values := map[string]string{}
	for i, part := range strings.Split(pattern, "/") {
		if name, wild := strings.CutPrefix(part, "{"); wild && (segments[i] != "" || part == "{exchange}") {
			values[strings.TrimSuffix(name, "}")] = segments[i]
		} else if part != segments[i] {
			return nil
		}
	}
	return values
}

// Package management serves RabbitMQ's HTTP API, and the probes for orchestrators.
package management

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"github.com/warrenmq/warren/amqp/auth"
	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/proto/metapb"
)

const (
	readTimeout    = 30 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
)

// Config holds what the API shows and changes.
type Config struct {
	Cluster *cluster.Cluster
	Broker  *broker.Broker
	Logger  *slog.Logger
}

type api struct{ Config }

// route is a call that needs a login with a tag.
type route struct {
	pattern string
	tag     auth.Tag
	handle  func(w http.ResponseWriter, r *http.Request, user *metapb.User) error
}

func (a api) routes() []route {
	return []route{
		{"GET /api/nodes", auth.Monitoring, a.listNodes},
		{"DELETE /api/nodes/{name}", auth.Administrator, a.removeNode},
		{"GET /api/queues/{vhost}/{name}", auth.Management, a.getQueue},
	}
}

// NewServer returns a server that is yet to be given a listener.
func NewServer(config Config) *http.Server {
	a, mux := api{config}, http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { answerProbe(w, true) })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) { answerProbe(w, a.Cluster.Ready()) })
	for _, route := range a.routes() {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) {
			user, err := a.login(r, route.tag)
			if err == nil {
				err = route.handle(w, r, user)
			}
			if err != nil {
				refuse(w, err)
			}
		})
	}
	return &http.Server{
		Handler: matchEscaped(mux), ReadTimeout: readTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: slog.NewLogLogger(config.Logger.Handler(), slog.LevelWarn),
	}
}

// matchEscaped has the mux match segments as they were sent, because it takes
// one that decodes to "/", the default vhost, for a trailing slash.
func matchEscaped(mux http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.URL.Path, r.URL.RawPath = r.URL.EscapedPath(), ""
		mux.ServeHTTP(w, r)
	})
}

func pathValue(r *http.Request, name string) string {
	value, _ := url.PathUnescape(r.PathValue(name)) // The server has checked the escapes.
	return value
}

func answerProbe(w http.ResponseWriter, ok bool) {
	if ok {
		reply(w, http.StatusOK, map[string]string{"status": "ok"})
	} else {
		reply(w, http.StatusServiceUnavailable, map[string]string{"status": "failed"})
	}
}

func (a api) login(r *http.Request, tag auth.Tag) (*metapb.User, error) {
	name, password, _ := r.BasicAuth()             // Without them the login fails like any other.
	remote, _ := netip.ParseAddrPort(r.RemoteAddr) // An unreadable address is not loopback.
	user, err := a.Broker.Login(r.Context(), name, password, remote.Addr().IsLoopback())
	if err == nil && !auth.HasTag(user, tag) {
		err = wire.Errorf(wire.AccessRefused, "user '%s' lacks the tag '%s'", name, tag)
	}
	return user, err
}

// Refusal is the body of an answer that reports an error.
type Refusal struct {
	Error  string `json:"error"`
	Reason string `json:"reason"`
}

func refuse(w http.ResponseWriter, err error) {
	status, reason := http.StatusServiceUnavailable, err.Error()
	var refusal *wire.Error
	switch {
	case errors.Is(err, cluster.ErrUnknownNode):
		status = http.StatusNotFound
	case errors.Is(err, cluster.ErrUnsafe):
		status = http.StatusConflict
	case !errors.As(err, &refusal):
	case refusal.Code == wire.NotFound:
		status, reason = http.StatusNotFound, refusal.Detail
	case refusal.Code == wire.AccessRefused || refusal.Code == wire.NotAllowed:
		status, reason = http.StatusUnauthorized, refusal.Detail
		w.Header().Set("WWW-Authenticate", `Basic realm="Warren"`)
	}
	reply(w, status, Refusal{Error: http.StatusText(status), Reason: reason})
}

func reply[Body any](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only when the client has gone.
}

// Package management serves RabbitMQ's HTTP API, the metrics, and the probes for orchestrators.
package management

import (
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/warrenmq/warren/amqp/auth"
	"github.com/warrenmq/warren/amqp/management/metrics"
	"github.com/warrenmq/warren/amqp/management/stats"
	"github.com/warrenmq/warren/amqp/wire"
)

const (
	headerTimeout = 10 * time.Second
	// readTimeout covers a request's header and body, and writeTimeout an answer once it is ready.
	readTimeout    = 30 * time.Second
	writeTimeout   = 2 * time.Minute
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
)

// Config holds what the API shows and changes.
type Config struct {
	Stats   *stats.Collector
	Metrics metrics.Handlers
	// Console serves the paths that are not the API's, without a login.
	Console http.Handler
	// Prepared is closed once the node has its first user and has imported its definitions.
	Prepared        <-chan struct{}
	MaxMessageBytes int64
	// CertificateExpiry, which is nil without TLS, tells when the server's certificate ends.
	CertificateExpiry func() time.Time
	Logger            *slog.Logger
}

// NewServer returns a server that is yet to be given a listener.
func NewServer(config Config) *http.Server {
	return &http.Server{
		Handler: &api{config}, MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: readTimeout, IdleTimeout: idleTimeout,
		ErrorLog: slog.NewLogLogger(config.Logger.Handler(), slog.LevelWarn),
	}
}

type api struct{ Config }

func (a *api) ServeHTTP(w http.ResponseWriter, incoming *http.Request) {
	r := &request{api: a, w: w, http: incoming, ctx: incoming.Context(), cluster: a.Stats.Cluster, broker: a.Stats.Broker, meta: a.Stats.Cluster.Meta()}
	w.Header().Set("X-Content-Type-Options", "nosniff")
	var err error
	switch root, _, _ := strings.Cut(strings.TrimPrefix(incoming.URL.Path, "/"), "/"); root {
	case "healthz":
		err = r.replyHealth(health{})
	case "readyz":
		err = r.checkReady()
	case "api", "metrics", "debug":
		err = r.dispatch()
	default:
		r.limitWriting()
		a.Console.ServeHTTP(w, incoming)
	}
	if err != nil {
		r.refuse(err)
	}
}

func (r *request) dispatch() error {
	r.w.Header().Set("Cache-Control", "no-store")
	if err := checkSameSite(*r.http); err != nil {
		return err
	}
	if err := r.login(); err != nil {
		return err
	}
	route, err := r.findRoute()
	if err != nil {
		return err
	}
	if !r.hasTag(route.tag) {
		return refusal(http.StatusUnauthorized, "user '%s' lacks the tag '%s'", r.user.Name, route.tag)
	}
	if vhost, named := r.path["vhost"]; named {
		if r.meta.Vhost(vhost) == nil {
			return errNoVhost
		}
		if !r.sees(vhost) {
			return refusal(http.StatusUnauthorized, "access to vhost '%s' refused for user '%s'", vhost, r.user.Name)
		}
	}
	return route.handle(r)
}

var crossOrigin = http.NewCrossOriginProtection()

// checkSameSite refuses what another site's page has made a browser send with the login that it remembers.
func checkSameSite(r http.Request) error {
	r.Method = http.MethodPost // The check lets GET through, but profiles and the aliveness test do work.
	if crossOrigin.Check(&r) != nil {
		return refusal(http.StatusForbidden, "cross-site requests are refused")
	}
	return nil
}

func (r *request) login() (err error) {
	name, password, given := r.http.BasicAuth()
	if !given {
		return refusal(http.StatusUnauthorized, "a login is needed")
	}
	if !r.meta.Seeded() {
		return errors.New("this node has yet to join its cluster")
	}
	remote, _ := netip.ParseAddrPort(r.http.RemoteAddr) // An unreadable address is not loopback.
	r.user, err = r.broker.Login(r.ctx, name, password, remote.Addr().IsLoopback())
	if busy, ok := errors.AsType[*wire.Error](err); ok && busy.Code == wire.ResourceError {
		return errors.New(busy.Detail)
	}
	return err
}

func (r *request) hasTag(tag auth.Tag) bool { return auth.HasTag(r.user, tag) }

// sees reports whether the user may look at what is in a vhost. Using it takes permissions.
func (r *request) sees(vhost string) bool {
	return r.hasTag(auth.Monitoring) || r.meta.Permission(vhost, r.user.Name) != nil
}

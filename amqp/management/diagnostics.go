package management

import (
	"net/http"
	"net/http/pprof"
	"strings"
)

// profile serves Go's profiles. It leaves out the command line, which has no place in an answer.
func (r *request) profile() error {
	switch name := r.path["name"]; {
	case name == "profile":
		pprof.Profile(r.w, r.http)
	case name == "trace":
		pprof.Trace(r.w, r.http)
	case name == "" && !strings.HasSuffix(r.http.URL.Path, "/"):
		http.Redirect(r.w, r.http, "pprof/", http.StatusFound) // The index has relative links.
	default:
		pprof.Index(r.w, r.http)
	}
	return nil
}

func (r *request) scrapeNode() error   { return r.scrape(r.Metrics.Node) }
func (r *request) scrapeQueues() error { return r.scrape(r.Metrics.Queues) }

func (r *request) scrape(handler http.Handler) error {
	r.limitWriting()
	handler.ServeHTTP(r.w, r.http)
	return nil
}

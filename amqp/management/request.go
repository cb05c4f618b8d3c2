package management

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/cluster/forward"
	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/proto/metapb"
)

// maxBodyBytes bounds a request that holds neither a message nor definitions.
const maxBodyBytes = 1 << 20

// request is one call of the API.
type request struct {
	*api
	cluster *cluster.Cluster
	broker  *broker.Broker
	meta    *meta.Machine

	w    http.ResponseWriter
	http *http.Request
	ctx  context.Context
	user *metapb.User
	// path holds the values of the route's wildcards.
	path map[string]string
}

// entered makes a handler act as the user in the path's vhost, so that the broker checks their permissions.
func entered(handle func(*request, *broker.Client) error) func(*request) error {
	return func(r *request) error {
		client, err := r.broker.Enter(r.user, r.path["vhost"])
		if err != nil {
			return err
		}
		return handle(r, client)
	}
}

func (r *request) admin() broker.Admin { return r.broker.Admin(r.user) }

func (r *request) query(name string) string { return r.http.URL.Query().Get(name) }

// queryNumber reads a parameter that must lie between low and high.
func (r *request) queryNumber(name string, fallback, low, high int) (int, error) {
	if r.query(name) == "" {
		return fallback, nil
	}
	n, err := strconv.Atoi(r.query(name))
	if err != nil || n < low || n > high {
		return 0, badRequest("'%s' must be a whole number from %d to %d", name, low, high)
	}
	return n, nil
}

func (r *request) body(maxBytes int64) ([]byte, error) {
	tooLarge := badRequest("the request's body is larger than %d bytes", maxBytes)
	if r.http.ContentLength > maxBytes {
		return nil, tooLarge
	}
	data, err := io.ReadAll(http.MaxBytesReader(r.w, r.http.Body, maxBytes))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge
	} else if err != nil {
		return nil, badRequest("cannot read the request's body: %v", err)
	}
	return data, nil
}

// readBody decodes a request's JSON. An empty body means {}.
func readBody[T any](r *request, maxBytes int64) (value T, err error) {
	data, err := r.body(maxBytes)
	if err == nil && len(bytes.TrimSpace(data)) > 0 {
		err = decodeJSON(data, &value)
	}
	return value, err
}

// required refuses a body that lacks a field.
func required(name string, present bool) error {
	if present {
		return nil
	}
	return badRequest("the field '%s' is missing", name)
}

func (r *request) limitWriting() {
	_ = http.NewResponseController(r.w).SetWriteDeadline(time.Now().Add(writeTimeout)) // It fails only on a closed connection.
}

func send[Body any](r *request, status int, body Body) error {
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	r.limitWriting()
	r.w.Header().Set("Content-Type", "application/json")
	r.w.WriteHeader(status)
	_, _ = r.w.Write(data) // It fails only when the client has gone.
	return nil
}

// reply answers with one object, or with the columns of it that were asked for.
func reply[Body any](r *request, body Body) error {
	if columns := r.columns(); columns != nil {
		return send(r, http.StatusOK, project(documentOf(body), columns))
	}
	return send(r, http.StatusOK, body)
}

// done answers a change that has nothing to tell.
func (r *request) done(err error) error {
	if err == nil {
		r.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// stored answers a PUT.
func (r *request) stored(existed bool, err error) error {
	if err != nil || existed {
		return r.done(err)
	}
	r.w.WriteHeader(http.StatusCreated)
	return nil
}

// deleted answers a DELETE.
func (r *request) deleted(existed bool, err error) error {
	if err == nil && !existed {
		return errNotFound
	}
	return r.done(err)
}

// Refusal is the body of an answer that reports an error.
type Refusal struct {
	Error  string `json:"error"`
	Reason string `json:"reason"`
}

// statusError is a refusal that the API itself has decided on.
type statusError struct {
	status int
	body   Refusal
}

func (e *statusError) Error() string { return e.body.Reason }

var (
	errNotFound = &statusError{http.StatusNotFound, Refusal{"Object Not Found", "Not Found"}}
	errNoVhost  = refusal(http.StatusNotFound, "vhost_not_found")
)

func refusal(status int, format string, args ...any) *statusError {
	name := strings.ReplaceAll(strings.ToLower(http.StatusText(status)), " ", "_")
	if status == http.StatusUnauthorized {
		name = "not_authorized"
	}
	return &statusError{status, Refusal{name, fmt.Sprintf(format, args...)}}
}

func badRequest(format string, args ...any) error {
	return refusal(http.StatusBadRequest, format, args...)
}

func refusalFor(err error) *statusError {
	if decided, ok := errors.AsType[*statusError](err); ok {
		return decided
	}
	mistake, isMistake := errors.AsType[*wire.Error](err)
	switch {
	case errors.Is(err, cluster.ErrUnknownNode):
		return errNotFound
	case errors.Is(err, cluster.ErrUnsafe):
		return refusal(http.StatusConflict, "%v", err)
	case errors.Is(err, cluster.ErrTooLarge):
		return refusal(http.StatusBadRequest, "%v", err)
	case !isMistake:
		return refusal(http.StatusServiceUnavailable, "%v", err)
	case errors.Is(err, forward.ErrUnavailable):
		return refusal(http.StatusServiceUnavailable, "%s", mistake.Detail)
	}
	switch mistake.Code {
	case wire.NotFound:
		return refusal(http.StatusNotFound, "%s", mistake.Detail)
	case wire.AccessRefused, wire.NotAllowed, wire.ConnectionForced:
		return refusal(http.StatusUnauthorized, "%s", mistake.Detail)
	case wire.InternalError:
		return refusal(http.StatusInternalServerError, "%s", mistake.Detail)
	}
	return refusal(http.StatusBadRequest, "%s", mistake.Detail)
}

// missingIsBad is for calls whose body or path refers to something that must exist already.
func missingIsBad(err error) error {
	if err != nil && refusalFor(err).status == http.StatusNotFound {
		return badRequest("%s", refusalFor(err).body.Reason)
	}
	return err
}

func (r *request) refuse(err error) {
	e := refusalFor(err)
	// A script that asks for the login itself does not want the browser's dialog.
	if e.status == http.StatusUnauthorized && r.http.Header.Get("X-Requested-With") == "" {
		r.w.Header().Set("WWW-Authenticate", `Basic realm="Warren", charset="UTF-8"`)
	}
	_ = send(r, e.status, e.body) // Strings always marshal.
}

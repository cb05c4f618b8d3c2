// Package client talks to a broker from outside: to the management API of Warren
// or RabbitMQ, and with the same login to its AMQP port.
package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/amqp/management"
)

const (
	// maxReplyBytes has room for a list of some 500,000 queues.
	maxReplyBytes = 1 << 30
	// readTimeout bounds a GET. A change, such as removing a node, takes as long as its work does.
	readTimeout = 2 * time.Minute
)

// ErrUnreachable marks a broker that gave no answer.
var ErrUnreachable = errors.New("cannot reach the broker")

// Refusal is an answer that reports an error.
type Refusal struct {
	Status int
	Reason string
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("%s (%d %s)", r.Reason, r.Status, http.StatusText(r.Status))
}

// Config says where a broker is and who logs in.
type Config struct {
	// API is the management address. AMQP, if nil, is asked of it. Neither holds a login.
	API, AMQP      *url.URL
	User, Password string
	// TLS is nil to trust the system's authorities.
	TLS *tls.Config
	// Notify hears of what the broker accepted but has no use for.
	Notify func(notice string)
}

// Client is safe for concurrent use.
type Client struct {
	Config
	http *http.Client
}

// New returns a client, which connects when it is first used.
func New(config Config) *Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = config.TLS.Clone()
	// Following a redirect would turn a change into a GET that succeeds.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{config, &http.Client{Transport: transport, CheckRedirect: stay}}
}

// ParseURL reads an address of the scheme or of its TLS form, and returns its login apart.
// An error does not quote the text, which may hold a password.
func ParseURL(text, scheme string) (*url.URL, *url.Userinfo, error) {
	address, err := url.Parse(strings.TrimSpace(text))
	// An @ beyond the host is the end of a password that was not escaped.
	if err != nil || !slices.Contains([]string{scheme, scheme + "s"}, address.Scheme) || address.Hostname() == "" ||
		strings.Contains(address.Path, "@") || address.RawQuery+address.Fragment != "" {
		return nil, nil, fmt.Errorf("expected %s://HOST:PORT or %[1]ss://HOST:PORT", scheme)
	}
	login := address.User
	address.User = nil
	return address, login, nil
}

// Path joins names into a path of the API.
func Path(names ...string) string {
	path := "/api"
	for _, name := range names {
		path += "/" + url.PathEscape(name)
	}
	return path
}

// Send makes a request with a body that is JSON already, and returns the answer's.
func (c *Client) Send(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.API.String(), "/")+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.SetBasicAuth(c.User, c.Password)
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%w at %s: %w", ErrUnreachable, c.API, errors.Unwrap(err))
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w at %s: %w", ErrUnreachable, c.API, err)
	case len(reply) > maxReplyBytes:
		return nil, fmt.Errorf("the answer is larger than %d bytes", maxReplyBytes)
	case response.StatusCode >= http.StatusMultipleChoices:
		var refusal management.Refusal
		_ = json.Unmarshal(reply, &refusal) // A proxy may answer in its own way, and then the status must do.
		if refusal.Reason == "" || refusal.Reason == http.StatusText(response.StatusCode) {
			refusal.Reason = method + " " + request.URL.Path
		}
		return nil, &Refusal{response.StatusCode, refusal.Reason}
	}
	if notice := response.Header.Get(management.NoticeHeader); notice != "" {
		c.Notify(notice)
	}
	return reply, nil
}

// Get reads an object or a list.
func Get[Reply any](ctx context.Context, c *Client, path string) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return decode[Reply](c.Send(ctx, http.MethodGet, path, nil))
}

// Post asks for something to be done, and reads the outcome.
func Post[Reply any](ctx context.Context, c *Client, path string, body Object) (Reply, error) {
	return decode[Reply](c.sendObject(ctx, http.MethodPost, path, body))
}

func decode[Reply any](data []byte, err error) (reply Reply, _ error) {
	if err == nil && len(data) > 0 {
		if err = json.Unmarshal(data, &reply); err != nil {
			err = fmt.Errorf("the answer is not that of a management API: %w", err)
		}
	}
	return reply, err
}

// Object is the body of a request.
type Object map[string]any

func (c *Client) sendObject(ctx context.Context, method, path string, body Object) ([]byte, error) {
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	return c.Send(ctx, method, path, data)
}

// Put creates or replaces an object.
func (c *Client) Put(ctx context.Context, path string, body Object) error {
	_, err := c.sendObject(ctx, http.MethodPut, path, body)
	return err
}

// Delete removes an object.
func (c *Client) Delete(ctx context.Context, path string) error {
	_, err := c.Send(ctx, http.MethodDelete, path, nil)
	return err
}

// ExchangeInPath returns the name by which a path knows an exchange.
func ExchangeInPath(name string) string { return cmp.Or(name, "amq.default") }

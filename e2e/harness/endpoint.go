package harness

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

// Endpoint is a node as its clients see it.
type Endpoint struct {
	Name     string
	AMQPAddr string
	HTTPAddr string
	// User, if set, logs in instead of guest, with its name as its password.
	User string
}

// QueueInfo says where a queue lives, by node name.
type QueueInfo struct {
	Leader  string   `json:"leader"`
	Members []string `json:"members"`
}

// Connections are not kept, because the node behind one may be killed at any time.
var httpClient = &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

func (e Endpoint) user() string { return cmp.Or(e.User, "guest") }

// URL returns the AMQP URL of the default virtual host.
func (e Endpoint) URL() string { return "amqp://" + e.user() + ":" + e.user() + "@" + e.AMQPAddr + "/" }

// Request calls the HTTP API, and returns the status and the body.
func (e Endpoint) Request(method, path string, body io.Reader) (int, []byte, error) {
	request, err := http.NewRequest(method, "http://"+e.HTTPAddr+path, body)
	if err != nil {
		return 0, nil, err
	}
	request.SetBasicAuth(e.user(), e.user())
	request.Header.Set("Content-Type", "application/json")
	response, err := httpClient.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	return response.StatusCode, reply, err
}

// Get returns the body at path, or an error unless the status is 200.
func (e Endpoint) Get(path string) ([]byte, error) {
	status, body, err := e.Request(http.MethodGet, path, nil)
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("%s: GET %s: %d %s", e.Name, path, status, body)
	}
	return body, err
}

// Ready returns nil if the node says that it can serve clients.
func (e Endpoint) Ready() error {
	_, err := e.Get("/readyz")
	return err
}

// Queue looks a queue up in the default virtual host.
func (e Endpoint) Queue(name string) (QueueInfo, error) {
	var info QueueInfo
	body, err := e.Get("/api/queues/%2F/" + url.PathEscape(name))
	if err == nil {
		err = json.Unmarshal(body, &info)
	}
	return info, err
}

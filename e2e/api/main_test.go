// Package api tests the HTTP API. A test that begins with newSite holds for RabbitMQ
// too: list its management URLs, with guest's login, in WARREN_TEST_HTTP_URLS, and
// the same nodes' AMQP URLs in WARREN_TEST_URLS.
package api

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/warrenmq/warren/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// password is that of every user whom a test makes.
const password = "open sesame"

// caller calls one node as one user.
type caller struct {
	t                   testing.TB
	url, user, password string
	header              http.Header
}

func guestAt(t testing.TB, node harness.Endpoint) caller {
	return caller{t: t, url: "http://" + node.HTTPAddr, user: "guest", password: "guest"}
}

func (c caller) as(user string) caller {
	c.user, c.password = user, password
	return c
}

func (c caller) with(name, value string) caller {
	c.header = http.Header{name: {value}}
	return c
}

type answer struct {
	status int
	header http.Header
	body   string
}

// call makes a request that is written as a method and a path.
func (c caller) call(line, body string) answer {
	c.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequest(method, c.url+path, strings.NewReader(body))
	harness.Check(c.t, err)
	request.Header.Set("Content-Type", "application/json")
	for name, values := range c.header {
		request.Header[name] = values
	}
	if c.user != "" {
		request.SetBasicAuth(c.user, c.password)
	}
	response, err := http.DefaultClient.Do(request)
	harness.Check(c.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	harness.Check(c.t, err)
	return answer{response.StatusCode, response.Header, string(text)}
}

func (c caller) expect(status int, line, body string) answer {
	c.t.Helper()
	got := c.call(line, body)
	if got.status != status {
		c.t.Fatalf("%s %.200s as %q: got %d %.500s, want %d", line, body, c.user, got.status, got.body, status)
	}
	return got
}

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	harness.Check(t, json.Unmarshal([]byte(text), &value))
	return value
}

func get[T any](c caller, path string) T {
	c.t.Helper()
	return decode[T](c.t, c.expect(http.StatusOK, "GET "+path, "").body)
}

// shows waits until the answer at path has all that the wanted JSON has. RabbitMQ's statistics take seconds.
func (c caller) shows(path, want string) {
	c.t.Helper()
	harness.Eventually(c.t, func() error {
		if got := c.call("GET "+path, ""); got.status != http.StatusOK || !includes(decode[any](c.t, got.body), decode[any](c.t, want)) {
			return fmt.Errorf("%s: got %d %s, want %s", path, got.status, got.body, want)
		}
		return nil
	})
}

// has requires that the answer has all that the wanted JSON has.
func (a answer) has(t testing.TB, want string) {
	t.Helper()
	if !includes(decode[any](t, a.body), decode[any](t, want)) {
		t.Fatalf("got %s, want %s", a.body, want)
	}
}

// includes lets objects have more fields, but lists no more items.
func includes(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		object, ok := got.(map[string]any)
		for name, value := range want {
			field, present := object[name]
			ok = ok && present && includes(field, value)
		}
		return ok
	case []any:
		list, ok := got.([]any)
		return ok && slices.EqualFunc(list, want, includes)
	}
	return reflect.DeepEqual(got, want)
}

// site is a vhost of a test's own, and the three nodes that serve it.
type site struct {
	caller
	vhost string
	nodes []caller
	amqp  []string
}

func newSite(t *testing.T) *site {
	t.Parallel()
	list := os.Getenv("WARREN_TEST_HTTP_URLS")
	if list == "" {
		return siteOn(t, harness.Shared(t))
	}
	s := &site{amqp: harness.URLs(t)}
	for _, address := range slices.Repeat(strings.Split(list, ","), len(s.amqp))[:len(s.amqp)] {
		s.nodes = append(s.nodes, caller{t: t, url: address, user: "guest", password: "guest"})
	}
	return s.open()
}

// warrenSite is for what only Warren does.
func warrenSite(t *testing.T) *site {
	if os.Getenv("WARREN_TEST_HTTP_URLS") != "" {
		t.Skip("only Warren does this")
	}
	return newSite(t)
}

func siteOn(t testing.TB, nodes []harness.Endpoint) *site {
	s := &site{}
	for _, node := range nodes {
		s.nodes, s.amqp = append(s.nodes, guestAt(t, node)), append(s.amqp, node.URL())
	}
	return s.open()
}

func (s *site) open() *site {
	s.caller = s.nodes[0]
	s.vhost = s.addVhost()
	return s
}

// newName returns a name that can stand in a path as it is.
func (s *site) newName() string { return strings.ReplaceAll(harness.Name(s.t), "/", ".") }

func (s *site) addVhost() string {
	name := s.newName()
	s.expect(http.StatusCreated, "PUT /api/vhosts/"+name, "{}")
	s.t.Cleanup(func() { s.call("DELETE /api/vhosts/"+name, "") })
	return name
}

// addUser makes a user whose three patterns in a vhost are the same.
func (s *site) addUser(tags, vhost, pattern string) string {
	name := s.newName()
	hash := rabbithole.Base64EncodedSaltedPasswordHashSHA256(password)
	s.expect(http.StatusCreated, "PUT /api/users/"+name, fmt.Sprintf(`{"tags":%q,"password_hash":%q}`, tags, hash))
	s.t.Cleanup(func() { s.call("DELETE /api/users/"+name, "") })
	s.expect(http.StatusCreated, "PUT /api/permissions/"+vhost+"/"+name, fmt.Sprintf(`{"configure":%q,"write":%[1]q,"read":%[1]q}`, pattern))
	return name
}

// in puts the site's vhost in place of each @.
func (s *site) in(text string) string { return strings.ReplaceAll(text, "@", s.vhost) }

func (s *site) hole(node int) *rabbithole.Client {
	client, err := rabbithole.NewClient(s.nodes[node].url, "guest", "guest")
	harness.Check(s.t, err)
	return client
}

func (s *site) connect(node int) *harness.Client { return s.connectAs(node, "guest", "guest") }

func (s *site) connectAs(node int, user, password string) *harness.Client {
	address, err := url.Parse(s.amqp[node])
	harness.Check(s.t, err)
	address.User, address.Path = url.UserPassword(user, password), "/"+s.vhost
	return harness.Connect(s.t, address.String())
}

// status returns a check for what one of rabbit-hole's changes returns.
func (s *site) status(want int) func(*http.Response, error) {
	return func(response *http.Response, err error) {
		s.t.Helper()
		harness.Check(s.t, err)
		defer response.Body.Close()
		harness.Equal(s.t, "the status of "+response.Request.Method+" "+response.Request.URL.Path, response.StatusCode, want)
	}
}

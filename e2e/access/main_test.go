// Package access tests logins, permissions, secrets and the limits that keep clients from harming each other.
package access

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// object is a request's JSON body.
type object map[string]any

// call makes a request that must succeed.
func call(t *testing.T, node harness.Endpoint, method, path string, body object) {
	t.Helper()
	data, err := json.Marshal(body)
	harness.Check(t, err)
	status, reply, err := node.Request(method, "/api/"+path, bytes.NewReader(data))
	harness.Check(t, err)
	if status >= http.StatusMultipleChoices {
		t.Fatalf("%s %s: %d %s", method, path, status, reply)
	}
}

// tenant is a vhost and a user of the same name, which is also the password.
// It is managed through one node of the shared cluster and used through another.
type tenant struct {
	t     *testing.T
	name  string
	nodes []harness.Endpoint
}

func newTenant(t *testing.T) tenant {
	t.Helper()
	x := tenant{t, rand.Text(), harness.Shared(t)}
	x.put("vhosts/"+x.name, object{})
	const salt = "salt" // A quick hash keeps many tenants cheap.
	digest := sha256.Sum256([]byte(salt + x.name))
	x.put("users/"+x.name, object{"tags": "", "password_hash": slices.Concat([]byte(salt), digest[:])})
	x.grant(".*", ".*", ".*")
	return x
}

func (x tenant) put(path string, body object) {
	x.t.Helper()
	call(x.t, x.nodes[0], http.MethodPut, path, body)
}

func (x tenant) delete(path string) {
	x.t.Helper()
	call(x.t, x.nodes[0], http.MethodDelete, path, nil)
}

func (x tenant) grant(configure, write, read string) {
	x.t.Helper()
	x.put("permissions/"+x.name+"/"+x.name, object{"configure": configure, "write": write, "read": read})
}

func (x tenant) url(node int) string { return loginURL(x.nodes[node], x.name, x.name, x.name) }

func (x tenant) connect(node int) *harness.Client {
	x.t.Helper()
	return harness.Connect(x.t, x.url(node))
}

// administer connects as guest, who made the vhost and so may do all in it.
func (x tenant) administer() *harness.Client {
	x.t.Helper()
	return harness.Connect(x.t, loginURL(x.nodes[0], "guest", "guest", x.name))
}

func loginURL(node harness.Endpoint, user, password, vhost string) string {
	return fmt.Sprintf("amqp://%s@%s/%s", url.UserPassword(user, password), node.AMQPAddr, url.PathEscape(vhost))
}

// tryLogin connects and leaves again.
func tryLogin(url string) error {
	conn, err := amqp.Dial(url)
	if err != nil {
		return err
	}
	return conn.Close()
}

func textFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	harness.Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func awaitLog(t *testing.T, node *harness.Node, text string) {
	t.Helper()
	harness.WaitFor(t, fmt.Sprintf("%s to log %q", node.Name, text), func() bool { return strings.Contains(node.Log(), text) })
}

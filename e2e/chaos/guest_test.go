//go:build chaos

package chaos

import (
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/chaos/lab"
	"github.com/warrenmq/warren/e2e/harness"
)

// Only in a lab does a client have an address other than loopback.
func TestGuestIsRefusedOverTheNetwork(t *testing.T) {
	node := harness.Start(t, 1, lab.New(t).Host).Nodes[0]
	status, _, err := node.Request(http.MethodPost, "/api/definitions", strings.NewReader(`{
		"users": [{"name": "guest", "password": "guest", "tags": "administrator"}],
		"permissions": [{"user": "guest", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}]}`))
	harness.Check(t, err)
	harness.Equal(t, "status of the import", status, http.StatusNoContent)

	guest := node.Endpoint
	guest.User = "guest"
	_, err = amqp.Dial(guest.URL())
	harness.Refused(t, err, amqp.AccessRefused)
	harness.Contains(t, node.Log(), "can only connect via localhost")
	status, reply, err := guest.Request(http.MethodGet, "/api/whoami", nil)
	harness.Check(t, err)
	harness.Equal(t, "status", status, http.StatusUnauthorized)
	harness.Contains(t, string(reply), "can only connect via localhost")
}

package access

import (
	"crypto/md5"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"hash"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
)

func TestImportedHashesLogIn(t *testing.T) {
	t.Parallel()
	const salt, password = "\x90\x8d\xc6\x0a", "pässword"
	x := newTenant(t)
	for algorithm, digest := range map[string]hash.Hash{"sha256": sha256.New(), "sha512": sha512.New(), "md5": md5.New()} {
		digest.Write([]byte(salt + password))
		call(t, x.nodes[0], http.MethodPost, "definitions", object{"users": []object{{
			"name": x.name, "tags": []string{}, "hashing_algorithm": "rabbit_password_hashing_" + algorithm, "password_hash": digest.Sum([]byte(salt)),
		}}})
		harness.Check(t, tryLogin(loginURL(x.nodes[1], x.name, password, x.name)))
		harness.Refused(t, tryLogin(x.url(1)), amqp.AccessRefused)
	}
}

func TestANewPasswordIsHashedSlowlyAndReplacesTheOldAtOnce(t *testing.T) {
	t.Parallel()
	x := newTenant(t)
	old := x.url(1)
	for _, password := range []string{"first", "second"} {
		x.put("users/"+x.name, object{"tags": "", "password": password})
		harness.Refused(t, tryLogin(old), amqp.AccessRefused)
		old = loginURL(x.nodes[1], x.name, password, x.name)
		harness.Check(t, tryLogin(old))
	}
	shown, err := x.nodes[2].Get("/api/users/" + x.name)
	harness.Check(t, err)
	harness.Contains(t, string(shown), "argon2id")
}

func TestAStormOfWrongPasswordsSparesOtherClients(t *testing.T) {
	t.Parallel()
	const guessers, mostGuesses = 64, 500
	node := harness.Start(t, 1).Nodes[0]
	for _, user := range []string{"target", "newcomer"} {
		call(t, node.Endpoint, http.MethodPut, "users/"+user, object{"tags": "", "password": user})
		call(t, node.Endpoint, http.MethodPut, "permissions/%2F/"+user, object{"configure": ".*", "write": ".*", "read": ".*"})
	}
	node.Restart() // It has now seen neither password.
	target := loginURL(node.Endpoint, "target", "target", "/")
	bystander := harness.Connect(t, target)
	bystander.DeclareQueue("q", nil)

	var storm sync.WaitGroup
	var over atomic.Bool
	defer storm.Wait()
	defer node.Kill()
	defer over.Store(true)
	for range guessers {
		storm.Go(func() {
			for n := 0; n < mostGuesses && !over.Load(); n++ {
				if tryLogin(loginURL(node.Endpoint, "target", rand.Text(), "/")) == nil {
					t.Error("a wrong password logged in")
				}
			}
		})
	}
	awaitLog(t, node, "too many logins")
	harness.Check(t, tryLogin(loginURL(node.Endpoint, "newcomer", "newcomer", "/")))
	for range 10 {
		harness.Check(t, tryLogin(target))
		bystander.Put("q", "fine")
		bystander.Drain("q", "fine")
	}
}

func TestTheFirstAdministratorComesFromVariablesOnce(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, 1, harness.Env("WARREN_DEFAULT_USER=admin", "WARREN_DEFAULT_PASS_FILE="+textFile(t, "\ufeffadmin\r\n"))).Nodes[0]
	harness.Refused(t, tryLogin(node.URL()), amqp.AccessRefused)
	node.User = "admin"
	users, err := node.Get("/api/users")
	harness.Check(t, err)
	harness.Equal(t, fmt.Sprintf("users in %s", users), strings.Count(string(users), `"name"`), 1)

	node.Env = []string{"WARREN_DEFAULT_USER=admin", "WARREN_DEFAULT_PASS_FILE=" + textFile(t, "another")}
	node.Restart()
	harness.Check(t, tryLogin(node.URL()))
}

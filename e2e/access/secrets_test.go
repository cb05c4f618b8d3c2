package access

import (
	"encoding/base64"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
)

// Every secret here holds the marker, so that one search finds any of them.
const marker = "hush7Qx"

func TestSecretsStayOutOfLogsErrorsMetricsAndFiles(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, 1, harness.Flags("--log-level=debug",
		"--cluster-secret-file", textFile(t, marker+" for the cluster"),
		"--default-user", "admin", "--default-pass-file", textFile(t, marker+"-first"),
		"--definitions", textFile(t, `{"users":[{"name":"guest","password":"guest","tags":"administrator"},{"name":"filed","password":"`+marker+`","tags":""}]}`),
	), func(n *harness.Node) { n.Prefix = []string{"sh", "-c", `umask 0 && exec "$@"`, "sh"} }).Nodes[0]
	shown := map[string]string{}

	c := harness.Connect(t, loginURL(node.Endpoint, "admin", marker+"-first", "/"))
	c.DeclareQueue("q", nil)
	c.Put("q", "stored")
	harness.Check(t, c.Conn.UpdateSecret(marker, "renewal"))
	for _, user := range []string{"admin", "nobody"} {
		harness.Refused(t, tryLogin(loginURL(node.Endpoint, user, marker+"-wrong", "/")), amqp.AccessRefused)
	}
	call(t, node.Endpoint, http.MethodPut, "users/put", object{"tags": "", "password": marker})
	for _, user := range []string{
		`{"name":"u","tags":"","password":["` + marker + `"]}`,
		`{"name":"u","tags":"","password":"` + marker + `"`,
		`{"name":"u","tags":"","password":` + marker + `}`,
		`{"name":"u","tags":7,"password":"` + marker + `"}`,
		`{"name":"u","tags":"","password_hash":"` + marker + `!"}`,
		`{"name":"u","tags":"","password_hash":"` + marker + `A"}`,
	} {
		for _, r := range [][3]string{{http.MethodPut, "/api/users/u", user}, {http.MethodPost, "/api/definitions", `{"users":[` + user + `]}`}} {
			status, reply, err := node.Request(r[0], r[1], strings.NewReader(r[2]))
			harness.Check(t, err)
			harness.Equal(t, "status for "+r[2], status, http.StatusBadRequest)
			shown[r[2]] = string(reply)
		}
	}
	for _, path := range []string{"/metrics", "/api/overview", "/api/nodes", "/api/connections", "/api/users", "/api/definitions", "/debug/pprof/cmdline"} {
		_, reply, err := node.Request(http.MethodGet, path, nil)
		harness.Check(t, err)
		shown[path] = string(reply)
	}
	node.Stop()
	shown["the log"] = node.Log()
	harness.Contains(t, node.Log(), "wrong username or password", "nobody")

	harness.Check(t, filepath.Walk(node.DataDir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		if !info.IsDir() {
			data, err := os.ReadFile(path)
			shown[path] = string(data)
			return err
		}
		return nil
	}))
	for place, text := range shown {
		if strings.Contains(text, marker) || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte("guest:guest"))) {
			t.Errorf("%s shows a secret: %.300q", place, text)
		}
	}
}

func TestUnsafeFlagsAreRefusedWithTheFix(t *testing.T) {
	t.Parallel()
	node := harness.New(t, 1).Nodes[0]
	_, port, err := net.SplitHostPort(node.ClusterAddr)
	harness.Check(t, err)
	for _, c := range []struct {
		flags []string
		fix   string
	}{
		{[]string{"--cluster-addr", "0.0.0.0:" + port}, "needs --cluster-secret-file"},
		{[]string{"--gossip-addr", ":" + port}, "needs --cluster-secret-file"},
		{[]string{"--cluster-secret-file", textFile(t, marker)}, "at least 16 characters"},
		{[]string{"--default-user", "admin"}, "--default-pass-file"},
		{[]string{"--default-user", "admin", "--default-pass-file", textFile(t, "\r\n")}, "is empty"},
		{[]string{"--http-tls", "--tls-cert-file", textFile(t, marker), "--tls-key-file", textFile(t, marker)}, "PEM"},
		{[]string{"--definitions", textFile(t, `{"users":[{"name":"u","password":["`+marker+`"]}]}`)}, "password"},
	} {
		p := harness.Spawn(t, harness.Command(t, append(node.Args(), c.flags...)...))
		harness.Equal(t, "exit code", p.Wait(), 1)
		harness.Contains(t, p.Output(), c.fix)
		harness.Equal(t, "a secret in "+p.Output(), strings.Contains(p.Output(), marker), false)
	}
}

func TestStrangersGetNowhereAndBothSidesSayWhy(t *testing.T) {
	t.Parallel()
	secret := func(t *testing.T, text string) []string {
		if text == "" {
			return nil
		}
		return []string{"--cluster-secret-file", textFile(t, text)}
	}
	const right, wrong = "the right secret of a cluster", "the wrong secret of a cluster"
	for name, c := range map[string]struct {
		ours, theirs, why string
		founded           bool
	}{
		"wrong secret":    {right, wrong, "different cluster secret", false},
		"no secret":       {right, "", "different cluster secret", false},
		"needless secret": {"", wrong, "different cluster secret", false},
		"other cluster":   {right, right, "belongs to another cluster", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			member := harness.Start(t, 1, harness.Flags(secret(t, c.ours)...)).Nodes[0]
			stranger := harness.New(t, 1, harness.Flags(secret(t, c.theirs)...)).Nodes[0]
			stranger.Name = "stranger"
			if c.founded {
				stranger.Restart()
				stranger.Stop()
			}
			stranger.Peers = []string{member.GossipAddr}
			stranger.Start()
			awaitLog(t, member, c.why)
			awaitLog(t, stranger, c.why)
			if c.founded {
				harness.Equal(t, "exit code", stranger.WaitExit(), 1)
			}
			harness.Equal(t, "the stranger is ready", stranger.Ready() == nil, false)
			nodes, err := member.Get("/api/nodes")
			harness.Check(t, err)
			harness.Equal(t, "the stranger is a member", strings.Contains(string(nodes), stranger.Name), false)
		})
	}
}

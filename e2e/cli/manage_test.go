package cli

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warrenmq/warren/e2e/harness"
)

func TestTopology(t *testing.T) {
	t.Parallel()
	sh, _ := inOwnVhost(t)
	const queue, shown = "a/b %?#\x1b[2J\u009b", `a/b %?#\x1b[2J\u009b`
	sh.run(ok, "queue", "declare", queue, "--type", "quorum", "--arg", "x-max-length=5")
	harness.Contains(t, sh.run(failed, "queue", "declare", queue, "--type", "quorum"), "x-max-length", shown)
	sh.run(ok, "policy", "declare", "cap", "^a", "--set", "message-ttl=60000", "--apply-to", "queues")
	harness.Contains(t, sh.table("queue", "list"), shown+" quorum 0 0 0", "running cap")
	harness.Equal(t, "name", parse[[]struct{ Name string }](t, sh.run(ok, "queue", "list", "--json"))[0].Name, queue)
	harness.Contains(t, sh.table("policy", "list"), `cap ^a queues 0 {"message-ttl":60000}`)
	sh.run(notFound, "policy", "delete", "cap", "--operator")
	sh.run(ok, "policy", "delete", "cap")

	sh.run(ok, "exchange", "declare", "by-header", "--type", "headers")
	harness.Contains(t, sh.table("exchange", "list"), "by-header headers true false")
	sh.run(ok, "binding", "declare", "amq.topic", "by-header", "eu.#", "--to-exchange")
	sh.run(ok, "binding", "declare", "by-header", queue, "--arg", "tier=2")
	sh.run(ok, "binding", "declare", "by-header", queue, "--arg", `tier="3"`)
	harness.Contains(t, sh.table("binding", "list"), "amq.topic by-header exchange eu.#")
	harness.Equal(t, "route", sh.run(ok, "route", "-e", "amq.topic", "eu.x", "-H", "tier=2"), shown+"\n")
	sh.run(notFound, "binding", "delete", "by-header", queue, "--arg", "tier=3")
	sh.run(ok, "binding", "delete", "by-header", queue, "--arg", "tier=2")
	sh.run(incomplete, "route", "-e", "by-header", "", "-H", "tier=2")
	sh.run(ok, "publish", "-e", "by-header", "", "body", "-H", `tier="3"`)
	sh.run(ok, "binding", "delete", "amq.topic", "by-header", "eu.#", "--to-exchange")

	sh.run(failed, "exchange", "delete", "by-header", "--if-unused")
	sh.run(ok, "exchange", "delete", "by-header")
	sh.run(failed, "queue", "delete", queue, "--if-empty")
	sh.run(ok, "queue", "purge", queue)
	sh.run(ok, "queue", "delete", queue, "--if-empty")
	sh.run(notFound, "queue", "delete", queue)
}

func TestUsersAndPasswords(t *testing.T) {
	t.Parallel()
	sh, _ := inOwnVhost(t)
	name := harness.Name(t)
	harness.Contains(t, sh.run(usage, "user", "declare", name), "--password-file")
	sh.run(ok, "user", "declare", name, "--tags", "management,monitoring", "--password-file", file(t, "\ufeffp@ss wörd\r\n"))
	sh.run(ok, "permission", "declare", name, "--configure", "^mine")
	harness.Contains(t, sh.table("user", "list"), name+" management,monitoring")
	lacks(t, sh.run(ok, "user", "list", "--json"), "password")
	harness.Contains(t, sh.table("permission", "list"), name+" ^mine - -")

	user := sh.with("WARREN_API_USER="+name, "WARREN_API_PASS_FILE="+file(t, "p@ss wörd"))
	user.run(ok, "queue", "declare", "mine")
	user.run(denied, "queue", "declare", "theirs")
	user.run(denied, "consume", "mine")
	sh.run(ok, "permission", "delete", name)
	user.run(denied, "queue", "declare", "mine")
	sh.run(ok, "user", "delete", name)
	user.run(denied, "status")

	live, dead := harness.Shared(t)[0].HTTPAddr, harness.FreeAddrs(t, 1)[0]
	lacks(t, sh.run(denied, "status", "--api-url", "http://me:s3cret@"+live), "s3cret")
	lacks(t, sh.run(unavailable, "status", "--api-url", "http://me:s3cret@"+dead), "s3cret")
	lacks(t, sh.run(usage, "status", "--api-url", "http://me:s3cret/%@"+dead), "s3cret")
	lacks(t, sh.run(usage, "migrate", "--from", "amqp://me:s3cret@"+dead), "s3cret")
	lacks(t, sh.run(usage, "status", "http://me:s3cret@"+dead), "s3cret")
}

func TestDefinitions(t *testing.T) {
	t.Parallel()
	sh, _ := inOwnVhost(t)
	sh.run(ok, "queue", "declare", "München")
	path, other := filepath.Join(t.TempDir(), "export.json"), harness.Name(t)
	sh.run(ok, "definitions", "export", path)
	info, err := os.Stat(path)
	harness.Check(t, err)
	harness.Equal(t, "mode", info.Mode(), 0o600)

	sh.run(ok, "vhost", "declare", other, "--description", "a copy")
	sh.run(ok, "definitions", "import", path, "-V", other)
	fromWindows := "\ufeff" + strings.NewReplacer("\n", "\r\n", "München", "Köln").Replace(sh.run(ok, "definitions", "export"))
	sh.reading(fromWindows).run(ok, "definitions", "import", "-", "-V", other)
	harness.Contains(t, sh.table("queue", "list", "-V", other), "München", "Köln")
	harness.Contains(t, sh.run(failed, "definitions", "import", file(t, "{\n\"queues\": [,]}")), "line 2")
	harness.Contains(t, sh.table("vhost", "list"), other+" classic 0 - a copy")
	sh.run(ok, "vhost", "delete", other)
	sh.run(notFound, "queue", "list", "-V", other)
}

func TestStatusNamesADeadNode(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, 3)
	sh := at(t, c.Nodes[0].Endpoint)
	harness.Eventually(t, func() error { return sh.command("status").Run() })
	harness.Contains(t, sh.table("status"), "Queues: 0", "n3 - true")
	c.Nodes[2].Kill()
	harness.WaitFor(t, "the status to name n3", func() bool {
		cmd := sh.command("status", "--json")
		out, _ := cmd.Output()
		return cmd.ProcessState.ExitCode() == incomplete && strings.Contains(string(out), "n3 is down")
	})
}

func TestTLS(t *testing.T) {
	t.Parallel()
	lender := httptest.NewTLSServer(nil) // of a certificate for loopback
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	harness.Check(t, err)
	pemFile := func(kind string, der []byte) string {
		return file(t, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	cert := pemFile("CERTIFICATE", lender.Certificate().Raw)
	n := harness.New(t, 1, harness.Flags("--http-tls", "--amqps-addr", harness.FreeAddrs(t, 1)[0], "--amqp-addr=",
		"--tls-cert-file", cert, "--tls-key-file", pemFile("PRIVATE KEY", key))).Nodes[0]
	n.Start()
	wary := shell{t: t}.with("WARREN_API_URL=https://" + n.HTTPAddr)
	sh := wary.with("WARREN_API_CA_FILE=" + cert)
	harness.Eventually(t, func() error { return sh.command("queue", "declare", "q").Run() })
	sh.run(ok, "publish", "q", "secure")
	harness.Equal(t, "body", sh.run(ok, "consume", "q"), "secure\n")
	harness.Contains(t, wary.run(unavailable, "status"), "certificate")
}

func TestCompletion(t *testing.T) {
	t.Parallel()
	sh := shell{t: t}
	harness.Equal(t, "commands", sh.with("COMP_LINE=warren queue pu").run(ok), "purge\n")
	harness.Equal(t, "flags", sh.with("COMP_LINE=warren queue delete --if-e").run(ok), "--if-empty\n")
}

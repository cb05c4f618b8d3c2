package bench

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
	"github.com/warrenmq/warren/e2e/rig"
)

// define imports definitions of one kind, which is far quicker than declaring each.
func (s *site) define(kind string, definitions []string) {
	const perRequest = 25_000
	for part := range slices.Chunk(definitions, perRequest) {
		s.request(http.MethodPost, "/api/definitions/%2F", fmt.Sprintf(`{%q:[%s]}`, kind, strings.Join(part, ",")))
	}
}

func (s *site) defineQueues(count int) []string {
	var definitions []string
	for range count {
		name := harness.Name(s.b)
		s.queues = append(s.queues, name)
		definitions = append(definitions, fmt.Sprintf(`{"name":%q,"durable":true,"auto_delete":false,"arguments":{"x-queue-type":"quorum"}}`, name))
	}
	s.define("queues", definitions)
	return s.queues[len(s.queues)-count:]
}

func bindingDefinition(queue, exchange, key string) string {
	return fmt.Sprintf(`{"source":%q,"destination":%q,"destination_type":"queue","routing_key":%q,"arguments":{}}`, exchange, queue, key)
}

func importDefinitions(s *site, count int) round {
	exchange := s.exchange("direct", nil)
	return func() int {
		queues, bindings := s.defineQueues(count), []string{}
		for _, queue := range queues {
			bindings = append(bindings, bindingDefinition(queue, exchange, queue))
		}
		s.define("bindings", bindings)
		s.publisher.Send(exchange, queues[count-1], persistent(body))
		s.purge(queues[count-1], 1)
		return count
	}
}

func (s *site) file(text string) string {
	path := filepath.Join(s.b.TempDir(), "file")
	harness.Check(s.b, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// againstPlain leaves the other broker without encryption, which can only flatter it.
func againstPlain(encrypted func(*site, int) round) func(*site, int) round {
	return func(s *site, count int) round {
		if _, ours := s.Broker.(rig.Warren); ours {
			return encrypted(s, count)
		}
		return plain(s, count)
	}
}

func plainWithSecret(s *site, count int) round {
	return plain(newSite(s.b, startWarren(s.b, harness.Flags("--cluster-secret-file", s.file(rand.Text()+rand.Text())))), count)
}

func plainOverTLS(s *site, count int) round {
	lender := httptest.NewTLSServer(nil) // It has a certificate for loopback.
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	harness.Check(s.b, err)
	pemFile := func(kind string, der []byte) string {
		return s.file(string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	addrs, trusted := map[string]string{}, x509.NewCertPool()
	trusted.AddCert(lender.Certificate())
	secure := newSite(s.b, startWarren(s.b, func(n *harness.Node) {
		addrs[n.Name] = harness.FreeAddrs(s.b, 1)[0]
		n.Flags = append(n.Flags, "--amqps-addr", addrs[n.Name], "--tls-cert-file", pemFile("CERTIFICATE", lender.Certificate().Raw), "--tls-key-file", pemFile("PRIVATE KEY", key))
	}))
	connect := func(node string) *harness.Client {
		conn, err := amqp.DialTLS("amqps://guest:guest@"+addrs[node], &tls.Config{RootCAs: trusted})
		harness.Check(s.b, err)
		return harness.Open(s.b, conn)
	}
	secure.publisher, secure.consumer = connect("n1"), connect("n2")
	harness.Check(s.b, secure.consumer.Qos(prefetch, 0, false))
	return plain(secure, count)
}

// catchUp times a node from its launch until it holds what it missed.
func catchUp(s *site, count int) round {
	s.once = true
	queue := s.queue(nil)
	kill := func(node int) {
		harness.Check(s.b, syscall.Kill(s.Pid(node), syscall.SIGKILL))
		s.AwaitExit(node)
	}
	start := func(node int) {
		s.Start(node)
		s.AwaitReady(node)
	}
	kill(2)
	s.fill(queue, count, len(body))
	return func() int {
		start(2)
		kill(1) // A confirm now needs the whole log on the node that returned.
		s.restore = func() { start(1) }
		s.publisher.Put(queue, "last")
		harness.Equal(s.b, "messages", s.publisher.Inspect(queue).Messages, count+1)
		return count
	}
}

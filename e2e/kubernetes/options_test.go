//go:build deploy

package kubernetes

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
)

// certificate names the files of a certificate that is its own authority.
type certificate struct{ cert, key string }

func newCertificate(t *testing.T, names string) certificate {
	t.Helper()
	c := certificate{writeFile(t, "tls.crt", ""), writeFile(t, "tls.key", "")}
	harness.Run(t, "openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", "-days", "1", "-subj", "/CN=test",
		"-addext", "subjectAltName="+names, "-out", c.cert, "-keyout", c.key)
	return c
}

func TestPodsServeWithAllOptions(t *testing.T) {
	t.Parallel()
	const service = "warren." + namespace + ".svc"
	s := install(t, allOptions)
	s.clusterDomain, s.zones = "cluster.example", map[int]string{0: "zone-a", 1: "zone-b", 2: "zone-c"}
	files := newCertificate(t, "DNS:"+service+",DNS:*.warren-nodes."+namespace+".svc."+s.clusterDomain)
	cert, err := os.ReadFile(files.cert)
	harness.Check(t, err)
	key, err := os.ReadFile(files.key)
	harness.Check(t, err)
	s.secrets["own-tls"] = map[string][]byte{"tls.crt": cert, "tls.key": key, "ca.crt": cert}
	s.secrets["own-auth"] = map[string][]byte{"cluster-secret": []byte("a secret of our own choice"), "password": []byte("chosen")}
	s.reconcile()
	p := s.pods[0]
	harness.Contains(t, p.exec("warren", "node", "list"), "zone-a", "zone-b", "zone-c")

	url, config := "amqps://operator:chosen@"+p.port("amqps"), &tls.Config{ServerName: service, RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(cert)
	if _, err := amqp.DialTLS(url, config.Clone()); err == nil {
		t.Error("a client without a certificate got in")
	}
	if _, err := amqp.Dial("amqp://operator:chosen@" + p.endpoint().AMQPAddr); err == nil {
		t.Error("the plain port is open")
	}
	pair, err := tls.X509KeyPair(cert, key)
	harness.Check(t, err)
	config.Certificates = []tls.Certificate{pair}
	conn, err := amqp.DialTLS(url, config)
	harness.Check(t, err)
	defer conn.Close()
	client := harness.Open(t, conn)
	client.Put("defined", "over TLS")
	client.Drain("defined", "over TLS")
}

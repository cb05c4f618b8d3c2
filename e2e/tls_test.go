package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/http"
	"os"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/e2e/harness"
)

// selfSigned is a certificate for loopback that is its own authority.
type selfSigned struct {
	certPEM, keyPEM string
	pair            tls.Certificate
	pool            *x509.CertPool
}

func newSelfSigned(t *testing.T, name string) selfSigned {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	harness.Check(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour),
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	harness.Check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	harness.Check(t, err)
	s := selfSigned{
		certPEM: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})),
		keyPEM:  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		pair:    tls.Certificate{Certificate: [][]byte{cert}, PrivateKey: private},
		pool:    x509.NewCertPool(),
	}
	s.pool.AppendCertsFromPEM([]byte(s.certPEM))
	return s
}

func TestTLSWithClientCertificatesAndRenewal(t *testing.T) {
	t.Parallel()
	server, renewed, client := newSelfSigned(t, "old"), newSelfSigned(t, "new"), newSelfSigned(t, "guest")
	addr, certFile, keyFile := harness.FreeAddrs(t, 1)[0], textFile(t, "\ufeff"+server.certPEM), textFile(t, server.keyPEM)
	n := harness.New(t, 1, harness.Flags("--amqps-addr", addr, "--http-tls", "--tls-cert-file", certFile, "--tls-key-file", keyFile,
		"--tls-client-ca-file", textFile(t, client.certPEM), "--tls-require-client-cert")).Nodes[0]
	n.Start()
	probe := func(trusted selfSigned) error {
		https := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted.pool}, DisableKeepAlives: true}}
		response, err := https.Get("https://" + n.HTTPAddr + "/healthz")
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	login := func(trusted selfSigned, shown ...tls.Certificate) error {
		conn, err := amqp.DialTLS_ExternalAuth("amqps://"+addr+"/", &tls.Config{RootCAs: trusted.pool, Certificates: shown})
		if err != nil {
			return err
		}
		return conn.Close()
	}
	harness.Eventually(t, func() error { return login(server, client.pair) })
	harness.Check(t, probe(server))
	if login(server, newSelfSigned(t, "guest").pair) == nil {
		t.Error("a certificate from an unknown authority logged in")
	}
	if conn, err := amqp.DialTLS("amqps://guest:guest@"+addr+"/", &tls.Config{RootCAs: server.pool}); err == nil {
		conn.Close()
		t.Error("a client without a certificate logged in")
	}

	harness.Check(t, os.WriteFile(certFile, []byte(renewed.certPEM), 0o600))
	harness.Check(t, login(server, client.pair)) // The key does not match yet.
	harness.Check(t, os.WriteFile(keyFile, []byte(renewed.keyPEM), 0o600))
	harness.Check(t, login(renewed, client.pair))
	harness.Check(t, probe(renewed))
}

func TestClientCertificatesAreOptionalAndNameAUser(t *testing.T) {
	t.Parallel()
	server, known, unknown := newSelfSigned(t, "server"), newSelfSigned(t, "guest"), newSelfSigned(t, "nobody")
	addr := harness.FreeAddrs(t, 1)[0]
	n := harness.Start(t, 1, harness.Flags("--amqps-addr", addr, "--handshake-timeout=3s", "--tls-cert-file", textFile(t, server.certPEM),
		"--tls-key-file", textFile(t, server.keyPEM), "--tls-client-ca-file", textFile(t, known.certPEM+unknown.certPEM))).Nodes[0]
	silent := dialRaw(t, addr)
	external := func(shown ...tls.Certificate) (*amqp.Connection, error) {
		return amqp.DialTLS_ExternalAuth("amqps://"+addr+"/", &tls.Config{RootCAs: server.pool, Certificates: shown})
	}
	_, err := external(unknown.pair)
	harness.Refused(t, err, amqp.AccessRefused)
	_, err = external()
	harness.Equal(t, "EXTERNAL without a certificate", err, error(amqp.ErrSASL))
	plain := dialRaw(t, n.AMQPAddr)
	plain.write(handshake(&wire.ConnectionStartOk{Mechanism: "EXTERNAL", Response: "guest"}, wire.Tuning{}, "/"))
	plain.refused(wire.AccessRefused)

	byCertificate, err := external(known.pair)
	harness.Check(t, err)
	byPassword, err := amqp.DialTLS("amqps://guest:guest@"+addr+"/", &tls.Config{RootCAs: server.pool})
	harness.Check(t, err)
	clients := []*harness.Client{harness.Open(t, byCertificate), harness.Open(t, byPassword)}
	_, _, err = n.Request(http.MethodDelete, "/api/users/guest", nil)
	harness.Check(t, err)
	for _, c := range clients {
		harness.Refused(t, c.Closed(), amqp.ConnectionForced)
	}
	silent.dropped()
}
